"""Work that is shared across batches gives just what one batch at a time does."""

import os
from itertools import islice

import pytest

from driftdesk import InputError
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.pipeline import load
from driftdesk.engine.pipeline.executor import LocalExecutor
from support import CONTRACT, assert_sound, orders, query, write_contract, write_csv, write_jsonl

STORED = [
    "SELECT * FROM landing.orders",
    "SELECT * FROM quarantine.orders",
    "SELECT commit, batch, report FROM ledger.reports",
    "SELECT * FROM ledger.profiles",
    "SELECT * FROM ledger.evidence",
    "SELECT * FROM ledger.moves",
    "SELECT incident, state, finding FROM ledger.incidents",
]


def stored(workspace):
    return [query(workspace, f"{each} ORDER BY ALL") for each in STORED]


@pytest.fixture(params=[write_csv, write_jsonl])
def files(request, tmp_path):
    days = [orders(day * 30, 30, currency={day * 30 + 1: "CAD"}) for day in range(1, 8)]
    days[2] = [row | {"coupon": "x"} for row in days[2]]
    days[3] = [row | {"amount": "free"} for row in days[3]]
    days[5][2:4] = [days[4][2] | {"amount": 1}, days[4][1]]
    paths = [request.param(tmp_path / f"2025-03-0{n + 1}", rows) for n, rows in enumerate(days)]
    paths[1].write_bytes(b"%PDF-1.7")
    return paths


def test_a_backfill_and_its_replay_equal_one_file_at_a_time(workspace, files, tmp_path):
    alone = Workspace.create(tmp_path / "alone")
    write_contract(alone, CONTRACT)
    results = list(workspace.load("orders", files, backfill=True))
    assert isinstance(results.pop(1), InputError)
    assert results == [
        alone.ingest("orders", file, backfill=True) for file in files[:1] + files[2:]
    ]
    assert stored(workspace) == stored(alone)

    together = workspace.edit("orders", approve=("currency", "CAD"), replay=True)
    alone.approve("orders", "currency", ["CAD"])
    assert together.reports == [alone.replay("orders", each.batch)[0] for each in results]
    rows = "SELECT * EXCLUDE (_commit) FROM landing.orders ORDER BY ALL"
    assert query(workspace, rows) == query(alone, rows)
    assert_sound(workspace)


@pytest.mark.parametrize("killed", [False, True])
def test_a_second_process_changes_no_result(workspace, tmp_path, monkeypatch, killed):
    extras = {"tags": ["a"], "more": {"n": 1.50}, "price": 1.25, "at": "2025-03-01T10:00:00Z"}
    days = [orders(day * 60, 60, currency={day * 60 + 1: "CAD"}) for day in range(1, 17)]
    days[9] = [row | {"amount": row["amount"] / 100} for row in days[9]]
    days[11] = [row | {"amount": 7} for row in days[11]]
    files = [
        write_jsonl(tmp_path / f"2025-03-{n:02}", [row | extras for row in rows])
        for n, rows in enumerate(days, 1)
    ]
    files.insert(6, files[5])
    alone = Workspace.create(tmp_path / "alone")
    fields = """  tags: {type: list}
  more: {type: json}
  price: {type: decimal, scale: 2}
  at: {type: timestamp}
metrics:
  unreadable: sum(note::INTEGER)
consumers"""
    for each in (workspace, alone):
        write_contract(each, CONTRACT.replace("consumers", fields))
    expected = [alone.ingest("orders", file, backfill=True) for file in files[:-1]]
    assert {each.status for each in expected} == {"landed", "held", "skipped"}

    here, validate = [], LocalExecutor.validate

    def counted(executor, store, db, jobs):
        here.append(int(jobs[0].parts[0].name[-2:]))
        if killed and here[-1] == 2:
            executor._process.kill()
        return validate(executor, store, db, jobs)

    monkeypatch.setattr(LocalExecutor, "validate", counted)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(load, "_TURN_SECONDS", 0)
    loading = workspace.load("orders", files, backfill=True)
    assert list(islice(loading, len(expected))) == expected
    write_jsonl(files[-1], orders(5000, 7))  # The second process has read it by now.
    assert [report.rows.read for report in loading] == [7]
    assert here == (list(range(1, 17)) if killed else [1, 2, 3, 4, 16])
    alone.ingest("orders", files[-1], backfill=True)
    assert stored(workspace) == stored(alone)


def test_a_file_or_a_contract_that_changes_is_read_at_its_turn(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(load, "_TURN_SECONDS", 0)
    files = [write_csv(tmp_path / f"2025-03-0{n}", orders(n * 100, 30)) for n in (1, 2, 3)]
    loading = workspace.load("orders", files, backfill=True)
    assert next(loading).rows.landed == 30
    write_csv(files[1], orders(200, 40))
    assert next(loading).rows.landed == 40
    write_contract(
        workspace, CONTRACT.replace("id: {type: integer", "id: {max: 324, type: integer")
    )
    assert [each.rows.quarantined for each in loading] == [5]
