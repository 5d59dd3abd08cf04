import asyncio
import subprocess
import sys
import time
from contextlib import closing

import pytest

from driftdesk import Report, WorkspaceBusy
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.model.actions import Retract
from driftdesk.engine.ops.watch import backlog
from driftdesk.engine.views import lookup
from driftdesk.tui.app import Console
from driftdesk.tui.backend import Backend
from support import COMMAND, CONTRACT, assert_sound, orders, write_contract, write_csv

INBOX = '[inboxes]\norders = "inbox/*"\n[watch]\npoll = "0.05s"\nsettle = "0s"\n'


@pytest.fixture
def inbox(workspace, configure):
    configure(INBOX + "[routes.pager]\n<pagerduty>")
    (workspace.path / "inbox").mkdir()
    return workspace.path / "inbox"


def once(workspace):
    """One start of the watcher: the names of the files it loaded, and its complaints."""
    results = Workspace(workspace.path).watch(lambda: False, once=True)
    told = [each.file if isinstance(each, Report) else str(each) for each in results]
    return [text.removeprefix("inbox/") for text in told]


def drop(inbox, name, rows):
    write_csv(inbox / f".{name}", rows).rename(inbox / name)


def test_files_load_once_and_in_order(workspace, inbox):
    for day in (3, 1, 2):
        drop(inbox, f"2025-03-0{day}.csv", orders(day * 10, 10))
    for name in ("a.csv.part", ".hidden.csv", "2025-03-01.csv.control.json", "_SUCCESS"):
        (inbox / name).write_text("{}")
    in_order = ["2025-03-01.csv", "2025-03-02.csv", "2025-03-03.csv"]
    workspace = Workspace(workspace.path)
    assert workspace.view(backlog) == [("orders", f"inbox/{name}") for name in in_order]
    assert once(workspace) == in_order
    assert [batch.name for batch in workspace.view(lookup.batches_of, "orders")] == [
        f"inbox/{name}" for name in in_order
    ]
    workspace.perform(Retract(batch="1"), "wrong day")
    (inbox / "2025-03-01.csv").touch()
    assert once(workspace) == []
    drop(inbox, "2025-03-01.csv", orders(90, 10))
    assert once(workspace) == ["2025-03-01.csv"]


def test_a_folder_waits_for_its_marker(workspace, inbox):
    (inbox / "run").mkdir()
    write_csv(inbox / "run" / "part-0.csv", orders(1, 10))
    assert once(workspace) == []
    (inbox / "run" / "_SUCCESS").touch()
    assert once(workspace) == ["run"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not say who has a file open")
def test_a_file_being_written_keeps_its_place(workspace, inbox):
    drop(inbox, "2025-03-02.csv", orders(11, 10))
    with write_csv(inbox / "2025-03-01.csv", orders(1, 10)).open("a"):
        assert once(workspace) == []
    assert once(workspace) == ["2025-03-01.csv", "2025-03-02.csv"]


def test_a_file_that_grows_while_it_settles_is_left(workspace, inbox):
    (workspace.path / "driftdesk.toml").write_text(INBOX.replace('"0s"', '"0.01s"'))
    drop(inbox, "a.csv", orders(1, 10))

    def grow():
        with (inbox / "a.csv").open("a") as file:
            file.write("1")

    assert list(Workspace(workspace.path).watch(grow, once=True)) == []


def test_a_bad_file_pages_and_stops_nothing(workspace, inbox, service):
    (inbox / "2025-03-01.csv").write_bytes(b"PK\x03\x04")
    drop(inbox, "2025-03-02.csv", orders(1, 10))
    complaint, loaded = once(workspace)
    assert ("2025-03-01.csv was not loaded" in complaint, loaded) == (True, "2025-03-02.csv")
    assert once(workspace) == [complaint]
    assert service.events == ["trigger"]
    (inbox / "2025-03-01.csv").unlink()
    assert once(workspace) == []
    assert service.events == ["trigger", "resolve"]


def test_files_wait_for_a_broken_contract(workspace, inbox, service):
    write_contract(workspace, "fields: [")
    drop(inbox, "1.csv", orders(1, 10))
    drop(inbox, "2.csv", orders(11, 10))
    (complaint,) = once(workspace)
    assert "orders.yaml" in complaint
    write_contract(workspace, CONTRACT)
    assert once(workspace) == ["1.csv", "2.csv"]
    assert service.events == ["trigger", "resolve"]


def test_it_outlives_a_mistake_in_its_settings_and_takes_new_ones(workspace, inbox):
    settings = workspace.path / "driftdesk.toml"
    drop(inbox, "1.csv", orders(1, 10))
    write_csv(workspace.path / "2.csv", orders(11, 10))
    with closing(Workspace(workspace.path).watch(lambda: False)) as results:
        assert next(results).file == "inbox/1.csv"
        settings.write_text("[inboxes")
        assert "not valid TOML" in str(next(results))
        settings.write_text(INBOX.replace("inbox/*", "*.csv"))
        assert next(results).file == "2.csv"


def test_it_raises_an_overdue_source(workspace, inbox, service, deliver):
    write_contract(workspace, CONTRACT + "cadence: 1h\n")
    deliver(orders(1, 10), at="2025-03-04")
    assert once(workspace) == []
    drop(inbox, "1.csv", orders(11, 10))
    assert once(workspace) == ["1.csv"]
    assert service.accepted[0]["payload"]["class"] == "overdue"
    assert service.events[:2] == ["trigger", "resolve"]


def test_a_second_watcher_is_refused(workspace, inbox):
    drop(inbox, "1.csv", orders(1, 10))
    first = Workspace(workspace.path).watch(lambda: False)
    assert next(first).file == "inbox/1.csv"
    with pytest.raises(WorkspaceBusy, match="Another `driftdesk watch`"):
        once(workspace)
    first.close()  # As if killed between the batch's commit and remembering its file.
    once(workspace)
    assert len(Workspace(workspace.path).view(lookup.batches_of, "orders")) == 1


def screen_text(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


async def until_shown(pilot, words):
    deadline = time.monotonic() + 90
    while words not in screen_text(pilot.app) or pilot.app.working:
        assert time.monotonic() < deadline, screen_text(pilot.app)
        await pilot.pause(0.05)


def test_undelivered_alerts_show_in_the_console(workspace, inbox, service, deliver):
    service.answers = [400]
    deliver(orders(1, 10, currency=dict.fromkeys(range(1, 7), "CAD")))

    async def look():
        async with Console(Backend(workspace.path)).run_test(size=(100, 30)) as pilot:
            await until_shown(pilot, "undelivered")
            return screen_text(pilot.app)

    assert "1 alert undelivered. pager: HTTP 400" in asyncio.run(look())


def test_a_rename_pages_once_and_the_console_resolves_it(workspace, inbox, service, eventually):
    def renamed(first):
        rows = orders(first, 50)
        return [{"total" if k == "amount" else k: v for k, v in row.items()} for row in rows]

    async def alias():
        app = Console(Backend(workspace.path), incident="i-000001")
        async with app.run_test(size=(120, 40)) as pilot:
            await until_shown(pilot, "total")
            await pilot.press("f")
            await until_shown(pilot, "aliases")
            await pilot.press("y")
            await until_shown(pilot, "Resolved i-000001")

    workspace, service.answers = Workspace(workspace.path), [500, 429]
    drop(inbox, "0.csv", orders(1, 50))
    watcher = subprocess.Popen([*COMMAND, "watch", "-w", workspace.path], stdout=subprocess.PIPE)
    try:
        eventually(lambda: workspace.view(lookup.batches_of, "orders"))
        drop(inbox, "1.csv", renamed(51))
        eventually(lambda: service.accepted)
        drop(inbox, "2.csv", renamed(101))
        drop(inbox, "3.csv", renamed(151))
        eventually(lambda: workspace.status()[0].held_batches == 3)
        assert (len(service.requests), service.events) == (3, ["trigger"])
        asyncio.run(alias())
        eventually(lambda: len(service.accepted) > 1)
    finally:
        watcher.terminate()
        printed, _ = watcher.communicate()
    assert (watcher.returncode, printed.count(b"  held  ")) == (0, 3)
    assert service.events == ["trigger", "resolve"]
    assert len({body["dedup_key"] for body in service.requests}) == 1
    assert [batch.rows.landed for batch in workspace.view(lookup.batches_of, "orders")] == [50] * 4
    assert_sound(workspace)
