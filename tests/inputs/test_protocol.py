"""A new kind of input needs only its own class: here, a queue that is read by offset."""

from dataclasses import dataclass, replace

import pytest

from driftdesk import InputError
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.inputs.protocol import Bookmark, Checkpoint, Delivery
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ops import watch
from driftdesk.engine.ops.run import run_input
from driftdesk.engine.pipeline.receive import Arrival
from support import assert_sound, column, orders


@dataclass
class Queue:
    messages: list

    def poll(self, position):
        stored = position("queue").get("offset")
        last = stored.value if stored else ""
        for start in range(int(last or 0), len(self.messages), 5):
            window = self.messages[start : start + 5]
            end = str(start + len(window))
            bookmark = Bookmark("queue", "offset", end, moves_on_from=last)
            try:
                data = 42 if None in window else window
                yield Delivery(data, name=f"queue {start}", bookmarks=[bookmark])
            except InputError as error:
                yield Checkpoint([replace(bookmark, batch=None)], error)
            last = end


def drain(workspace, queue):
    return list(workspace.view(run_input, "orders", queue, Arrival()))


def landed(workspace):
    return column(workspace, "SELECT id FROM landing.orders ORDER BY id")


def test_the_position_is_committed_with_its_batch_or_not_at_all(workspace, monkeypatch):
    queue, finish = Queue(orders(1, 12)), Commit.finish

    def failing(commit, action, summary, *more, **options):
        if "queue 5" in summary:
            raise RuntimeError("the process dies here")
        finish(commit, action, summary, *more, **options)

    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(Commit, "finish", failing)
        drain(workspace, queue)
    assert [report.rows.read for report in drain(workspace, queue)] == [5, 2]
    assert drain(workspace, queue) == []
    queue.messages += orders(13, 3)
    [report] = drain(workspace, queue)
    workspace.retract(report.batch, why="to read it again")
    assert len(drain(workspace, queue)) == 1
    assert landed(workspace) == list(range(1, 16))
    assert_sound(workspace)


def test_an_input_can_go_on_after_a_delivery_that_cannot_be_read(workspace):
    queue = Queue([*orders(1, 4), None, *orders(6, 5)])
    error, report = drain(workspace, queue)
    assert (type(error), report.rows.landed, drain(workspace, queue)) == (InputError, 5, [])


def test_watch_polls_any_input_and_one_that_fails_stops_no_other(workspace, monkeypatch):
    inputs = [("orders", Queue(None), "1m"), ("orders", Queue(orders(1, 7)), "0s")]
    monkeypatch.setattr(watch, "timed_inputs", lambda store: inputs)
    error, *reports = Workspace(workspace.path).watch(once=True)
    assert "internal error" in str(error) and [r.rows.landed for r in reports] == [5, 2]
