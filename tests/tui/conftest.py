"""Driving the real console: `async with console() as ui`, in a test that is a coroutine."""

import asyncio
import inspect
import shutil
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from textual import events

from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.tui.app import Console
from driftdesk.tui.backend import Backend
from support import write_contract, write_csv

PATIENCE = 60
PAYMENTS = """\
source: payments
owner: {team: billing, runbook: "https://wiki.example.com/payments"}
key: [id]
fields:
  id: {type: integer, required: true}
  amount: {type: number, required: true, unit: cents}
  method: {type: string, required: true}
  note: {type: string}
metrics:
  revenue: sum(amount) / 100
consumers:
  ledger: [amount]
"""


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    asyncio.run(
        test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters})
    )
    return True


class Person:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def segments(self):
        compositor = self.app.screen._compositor
        return [segment for strip in compositor.render_strips() for segment in strip]

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        """The screen, with each run of spaces as one."""
        return "\n".join(" ".join(line.split()) for line in self.lines)

    @property
    def prose(self):
        """The screen as one line, since where a sentence wraps can depend on a temporary path."""
        return " ".join(self.text.replace("┃", " ").replace("│", " ").split())

    async def settle(self):
        quiet, deadline = 0, time.monotonic() + PATIENCE
        while quiet < 3 and not self.app.crash:
            assert time.monotonic() < deadline, self.text
            await self.pilot.pause(0.005)
            quiet = 0 if self.app.working else quiet + 1

    def strike(self, key):
        """Without waiting for what it starts."""
        names = {
            " ": "space",
            "/": "slash",
            "?": "question_mark",
            ":": "colon",
            "=": "equals_sign",
            "]": "right_square_bracket",
            "[": "left_square_bracket",
        }
        event = events.Key(names.get(key, key), key if len(key) == 1 else None)
        event.set_sender(self.app)
        self.app.post_message(event)

    async def press(self, *keys):
        for key in keys:
            self.strike(key)
            await self.settle()

    async def answer(self, text):
        self.app.post_message(events.Paste(text))
        await self.settle()
        await self.press("enter")

    async def sees(self, *texts):
        deadline = time.monotonic() + PATIENCE
        while missing := [text for text in texts if text not in self.text + self.prose]:
            assert self.app.crash is None
            if self.app.failures and "Internal error" not in texts[0]:
                raise self.app.failures[0]
            assert time.monotonic() < deadline, f"{missing} not in\n{self.text}"
            await self.pilot.pause(0.02)

    async def confirm(self, *previewed):
        await self.sees("y confirm", *previewed)
        await self.press("y")
        await self.sees("● ")
        assert "Preview" not in self.text


@pytest.fixture(autouse=True)
def own_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def console(workspace):
    @asynccontextmanager
    async def console(on=workspace, size=(80, 24), read_only=False, **options):
        app = Console(Backend(on.path, read_only=read_only), **options)
        async with app.run_test(size=size) as pilot:
            person = Person(pilot)
            await person.settle()
            yield person
            await person.settle()
            if app.failures:
                raise app.failures[0]

    return console


class Payments:
    """A daily feed whose last ordinary batch came four days ago."""

    def __init__(self, root):
        self.workspace, self.folder = Workspace.create(root / "payments"), root

    def send(self, day, size=200, **changes):
        """`changes` are functions from a row to a field's value."""
        random, rows = Random(day), []
        for number in range(size):
            row = {
                "id": day * 10_000 + number,
                "amount": round(random.lognormvariate(8, 0.5)),
                "method": random.choice(["card", "card", "wallet", "transfer"]),
                "note": random.choice(["gift", "repeat", "first"]),
            }
            rows.append(row | {field: change(row) for field, change in changes.items()})
        at = datetime.now(UTC) - timedelta(days=11 - day)
        return self.workspace.ingest("payments", write_csv(self.folder / f"{day}.csv", rows), at)


@pytest.fixture(scope="session")
def payments_history(tmp_path_factory):
    feed = Payments(tmp_path_factory.mktemp("history"))
    write_contract(feed.workspace, PAYMENTS, "payments")
    for day in range(8):
        feed.send(day)
    return feed.workspace.path


@pytest.fixture
def payments(payments_history, tmp_path):
    shutil.copytree(payments_history, tmp_path / "payments")
    return Payments(tmp_path)
