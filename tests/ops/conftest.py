import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from driftdesk import Workspace
from support import CONTRACT, write_contract

OWNER = 'owner: {team: checkout, runbook: "https://wiki.example.com/orders"}\n'


class Service(ThreadingHTTPServer):
    """Stands in for any service. It gives the `answers` in turn, and then accepts everything."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.requests, self.accepted, self.headers = [], [], [], []
        self.on_request, self.reason = lambda: None, ""

    @property
    def events(self):
        return [body.get("event_action") or body["event"] for body in self.accepted]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        service = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        service.on_request()
        answer = service.answers.pop(0) if service.answers else 200
        code, headers = answer if isinstance(answer, tuple) else (answer, {})
        service.requests.append(body)
        service.headers.append(self.headers)
        if code < 300:
            service.accepted.append(body)
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        # As careless servers do, secrets and all.
        self.wfile.write(f"{service.reason} {self.path} {body}".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def service(monkeypatch):
    with Service() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("PAGER_KEY", "s3cret-key")
        monkeypatch.setenv("HOOK_URL", f"{server.url}/s3cret-path")
        monkeypatch.setattr("driftdesk.engine.alerts.send._FIRST_BACKOFF", 0.001)
        yield server
        server.shutdown()


@pytest.fixture
def configure(workspace, service):
    """Write the settings, and reopen the workspace. <pagerduty> and <webhook> go to the mock."""
    write_contract(workspace, CONTRACT + OWNER)

    def configure(text):
        pager = f'type = "pagerduty"\nkey_env = "PAGER_KEY"\nurl = "{service.url}"'
        text = text.replace("<pagerduty>", pager)
        text = text.replace("<webhook>", 'type = "webhook"\nurl_env = "HOOK_URL"')
        (workspace.path / "driftdesk.toml").write_text(text)
        Workspace.__init__(workspace, workspace.path)

    return configure


@pytest.fixture
def eventually():
    def eventually(condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.05)

    return eventually
