"""An incident's write-up, what its rows share, and the bands that are drawn."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.views.bands import expected_bands
from driftdesk.engine.views.rows import Record
from driftdesk.engine.views.traits import traits_of
from support import CONTRACT, orders, run, write_contract


def test_the_write_up_outlives_the_fix_and_instructs_nobody(workspace, deliver):
    deliver(orders(1, 20))
    for first in (21, 41):
        deliver([{"cost": row.pop("amount")} | row for row in orders(first, 20)])
    (incident,) = (each for each in workspace.incidents() if each.severity == "critical")
    workspace.fix(incident.incident, why="checkout renamed it")
    text = run("incident", incident.incident, "--markdown", workspace=workspace).stdout
    for part in (
        "amount now arrives as cost",
        "- Batches: 2, of which 2 held",
        "- Rows affected: 40",
        "- Consumers affected: finance",
        "| renamed | amount | arrives as cost |",
        "| held | landed |",
        "checkout renamed it",
    ):
        assert part in text
    assert incident.finding.action not in text
    assert "driftdesk " not in text


def records(rows, first=0):
    return [
        Record(batch="b", row=first + 2 * n, payload="", cells={k: str(v) for k, v in row.items()})
        for n, row in enumerate(rows)
    ]


def test_rows_that_are_picked_at_random_share_nothing():
    random, said = Random(1), []
    for _ in range(200):
        rows = [
            {
                "net": random.choice("aaaabbc"),
                "depth": random.random(),
                "flag": random.random() < 0.1,
            }
            for _ in range(200)
        ]
        every = records(rows)
        random.shuffle(every)
        bad = random.randint(2, 30)
        said += traits_of(every[:bad], every[bad:], set())
    assert len(said) <= 2


def test_a_range_is_a_trait_and_a_masked_field_is_not():
    good = records({"depth": n, "mail": "***"} for n in range(100))
    bad = records(({"depth": 500 + n} for n in range(100)), 1)
    assert [each.describe() for each in traits_of(bad, good, set())] == [
        "all 100 have depth from 500 to 599, against none of the rest"
    ]


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    workspace = Workspace.create(tmp_path_factory.mktemp("steady"))
    write_contract(workspace, CONTRACT)
    for day in range(9):
        workspace.ingest("orders", batch(day, 300 + day % 3 * 4, 15), at(day))
    return workspace


def at(day):
    return datetime(2025, 3, 4, tzinfo=UTC) + timedelta(days=day)


def batch(day, size, nulls):
    first = day * 1000
    return orders(first, size, note={first + n * size // nulls: None for n in range(nulls)})


def test_a_band_ends_where_its_detector_starts_to_warn(steady):
    steady.retract(steady.ingest("orders", batch(9, 304, 15), at(9)).batch, why="only its band")
    bands = steady.view(expected_bands, "orders", "note")
    fewest, most_nulls = (
        bands["rows"]["b-000010"][0],
        round(bands["null rate"]["b-000010"][1] * 304),
    )

    def warned(kind, size, nulls):
        report = steady.check("orders", batch(10, size, nulls), at(9))
        return any(each.kind == kind and each.alarming for each in report.findings)

    assert [warned("volume", size, 10) for size in (fewest - 1, fewest)] == [True, False]
    assert [warned("null_rate", 304, n) for n in (most_nulls, most_nulls + 1)] == [False, True]
