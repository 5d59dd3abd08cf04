"""The real command in a pseudo-terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time

import pytest

from support import COMMAND, assert_sound, column, orders, run


class Session:
    def __init__(self, workspace, *options):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self.sent = b""
        self.process = subprocess.Popen(
            [*COMMAND, "-w", workspace.path, *options],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)

    def type(self, keys, until):
        os.write(self.master, keys)
        deadline = time.monotonic() + 90
        while until not in self.sent:
            assert time.monotonic() < deadline, self.sent[-3000:]
            if select.select([self.master], [], [], 0.1)[0]:
                self.sent += os.read(self.master, 1 << 16)


@pytest.fixture
def session(workspace, deliver):
    deliver(orders(1, 20, currency={3: "CAD"}))
    started = Session(workspace, "--ascii", "--incident", "i-000001")
    yield started
    started.process.kill()
    started.process.wait()


def test_a_hang_up_in_mid_action_completes_it(workspace, session):
    session.type(b"", until=b"new value")
    session.type(b"f", until=b"confirm")
    with (workspace.path / "warehouse.lock").open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # So that the action cannot finish first.
        session.type(b"y", until=b"Committing")
        os.close(session.master)
    assert session.process.wait(90) == 129
    assert column(workspace, "SELECT id FROM landing.orders WHERE currency = 'CAD'") == [3]
    assert_sound(workspace)
    assert session.sent.isascii()
    assert not re.search(rb"[\[;][34]8;[25];", session.sent), "only the 16 colours"


def test_without_a_terminal_it_says_what_to_use(workspace):
    result = run("tui", workspace=workspace, stdin=subprocess.DEVNULL)
    assert (result.returncode, result.stdout) == (2, "")
    assert "driftdesk status" in result.stderr
