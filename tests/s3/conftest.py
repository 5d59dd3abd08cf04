"""SeaweedFS on loopback, behind a relay that can drop connections, or answer with an error."""

import json
import os
import re
import select
import shutil
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from itertools import count
from urllib.parse import unquote

import fsspec
import pytest

from servers import PASSWORD, free_port

_buckets = count(1)


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Passing)
        self.target, self.cuts = target, lambda data: False
        """Given each piece of traffic, says whether to drop the connection instead."""
        self.refuses = lambda method, target: None
        """Given each request, returns a status to answer with in the server's place."""


class _Passing(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as far:
            other = {self.request: far, far: self.request}
            for each in other:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                ready = select.select(list(other), [], [])[0][0]
                if not (data := ready.recv(2**16)) or self.server.cuts(data):
                    return
                line = re.match(rb"([A-Z]+) (\S+) HTTP/1", data)
                if line and (status := self.server.refuses(line[1].decode(), unquote(line[2]))):
                    answer = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: 0\r\n"
                    self.request.sendall(f"{answer}Connection: close\r\n\r\n".encode())
                    return
                other[ready].sendall(data)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    assert shutil.which("weed"), "These tests need SeaweedFS: run them with make test-s3"
    folder = tmp_path_factory.mktemp("seaweedfs")
    keys = [{"accessKey": "tester", "secretKey": PASSWORD}]
    identity = {"name": "tester", "credentials": keys, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    command = [
        *"weed server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false".split(),
        *"-s3 -s3.config=s3.json -s3.port.iceberg=0 -master.peers=none".split(),
        *"-volume.max=500 -volume.minFreeSpace=0 -master.volumeSizeLimitMB=64".split(),
        *"-s3.localSocket=s3.sock -filer.localSocket=filer.sock".split(),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
        Relay(ports["s3.port"]) as relay,
        pytest.MonkeyPatch.context() as patch,
    ):
        # All that a client needs, so that none looks for credentials or a region elsewhere.
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{relay.server_address[1]}",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_ALLOW_HTTP": "true",
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        relay.filer = ports["filer.port"]
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            _wait_for(relay.target, server)
            yield relay
        finally:
            relay.shutdown()
            server.kill()


def _wait_for(port, server):
    deadline = time.monotonic() + 90
    while True:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        assert server.poll() is None and time.monotonic() < deadline, "SeaweedFS did not start"
        time.sleep(0.1)


class Bucket:
    def __init__(self, relay):
        self.relay, self.url = relay, f"s3://bucket-{next(_buckets)}"
        self.files = fsspec.filesystem("s3", use_listings_cache=False)
        self.files.mkdir(self.url)

    def touch(self, keys):
        """Through the server's own door, which is quicker than signing each request."""
        with closing(HTTPConnection("127.0.0.1", self.relay.filer)) as filer:
            for key in keys:
                filer.request("PUT", f"/buckets/{self.url.removeprefix('s3://')}/{key}", b"")
                filer.getresponse().read()

    def put(self, key, content):
        self.files.pipe_file(f"{self.url}/{key}", content)
        return f"{self.url}/{key}"


@pytest.fixture
def bucket(s3_server):
    """An empty one."""
    yield Bucket(s3_server)
    s3_server.cuts = lambda data: False
    s3_server.refuses = lambda method, target: None
