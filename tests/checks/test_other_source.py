"""A check meets the other source as it was for the batch's period, and waits where it is late."""

from datetime import UTC, datetime, timedelta
from random import Random

import duckdb
import pytest

from support import assert_sound, write_jsonl

SNAPSHOTS = "key: id\nsnapshot: true\nfields: {id: {type: integer}, x: {type: integer}}\n"
EVENTS = """
event_time: at
drift: {timezone: America/New_York}
fields: {id: {type: integer}, x: {type: integer}, at: {type: timestamp}}
"""
EVERY_KIND = """
references: {known: {source: other, match: id}}
agreements: {same: {source: other, match: id, compare: x}}
reconcile: {total: {source: other, total: sum(x)}}
"""


def morning(day):
    return datetime(2020, 1, 1, 11, tzinfo=UTC) + timedelta(days=day - 1)


def of_day(day):
    """Rows that no other day has. In UTC, their evening is already the next day."""
    at = f"2020-01-{day:02}T22:00:00-05:00"
    return [{"id": n, "x": day, "at": at} for n in (0, day)]


def failed(report):
    return {finding.check for finding in report.findings if finding.check and finding.alarming}


@pytest.mark.parametrize("named", [True, False], ids=["dated names", "dated by arrival"])
def test_each_check_sees_the_snapshot_of_the_period(workspace, declare, tmp_path, named):
    declare("other", SNAPSHOTS)
    declare("own", EVENTS + EVERY_KIND)
    days = [3, 7, 8, 12]
    for day in Random(1).sample(days, len(days)):
        rows = [{"id": row["id"], "x": row["x"]} for row in of_day(day)]
        file = write_jsonl(tmp_path / f"other-{'2020-01-' * named}{day:02}.jsonl", rows)
        report = workspace.ingest("other", file, morning(day))
        if report.status == "held":
            workspace.accept(report.batch)

    def check(day, like):
        rows = [row | {"at": of_day(day)[0]["at"]} for row in of_day(like)]
        name = f"own-2020-01-{day:02}.jsonl" if day % 2 else "own.jsonl"
        return failed(workspace.check("own", write_jsonl(tmp_path / name, rows), morning(20)))

    for day in (5, 7, 10, 19):
        current = max(other for other in days if other <= day)
        assert check(day, like=current) == set()
    assert check(7, like=8) == check(10, like=7) == {"known", "same", "total"}


def test_a_month_meets_the_snapshot_of_its_end(workspace, declare, tmp_path):
    declare("other", SNAPSHOTS)
    declare("own", EVENTS + "references: {known: {source: other, match: id}}")
    for day, ids in {"01-01": [0], "01-31": [0, 15, 31], "02-09": [0, 15]}.items():
        file = write_jsonl(tmp_path / f"other-2020-{day}.jsonl", [{"id": n, "x": 1} for n in ids])
        workspace.ingest("other", file)
    month = write_jsonl(tmp_path / "own-2020-01.jsonl", of_day(15) + of_day(31))
    assert failed(workspace.check("own", month)) == set()


@pytest.mark.parametrize("on_fail", ["hold", "warn"])
@pytest.mark.parametrize(
    "check",
    [
        "reconcile: {c: {source: other, total: sum(x), on_fail: ?}}",
        "reconcile: {c: {source: other, total: sum(x), period: 1d, on_fail: ?}}",
        "reconcile: {c: {source: other, match: x, on_fail: ?}}",
        "agreements: {c: {source: other, match: id, compare: x, on_fail: ?}}",
        "references: {c: {source: other, match: x, cardinality: many, on_fail: ?}}",
    ],
    ids=["batch", "period", "keys", "agreement", "reference"],
)
def test_a_check_clears_by_itself_when_the_other_source_comes(
    workspace, declare, send, check, on_fail
):
    declare("other", EVENTS)
    declare("own", EVENTS + check.replace("?", on_fail))
    send("other", of_day(1), at=morning(2))
    waiting = send("own", of_day(2), at=morning(3))
    assert failed(waiting) == {"c"}

    send("other", of_day(2), at=morning(3) + timedelta(minutes=40))

    report = workspace.report(waiting.batch)
    assert (report.status, report.rows.landed, failed(report)) == ("landed", 2, set())
    assert [each for each in workspace.incidents() if each.finding.check == "c"] == []


def test_a_real_difference_outlasts_the_next_delivery(workspace, declare, send):
    declare("other", EVENTS)
    declare("own", EVENTS + "reconcile: {c: {source: other}}")
    send("other", of_day(1) * 2, at=morning(2))
    short = send("own", of_day(1), at=morning(2) + timedelta(hours=1))

    send("other", of_day(2), at=morning(3))

    assert failed(workspace.report(short.batch)) == {"c"}
    assert_sound(workspace)


def test_a_total_waits_for_its_own_day_though_later_days_agree(workspace, declare, send):
    def waiting():
        return [each.batches for each in workspace.incidents() if each.finding.check == "c"]

    declare("other", EVENTS)
    declare("own", EVENTS + "reconcile: {c: {source: other, period: 1d}}")
    send("other", of_day(2), at=morning(2))
    alone = send("own", of_day(1), at=morning(2))
    assert failed(send("own", of_day(2), at=morning(3))) == set()
    assert waiting() == [[alone.batch]]
    send("other", of_day(1), at=morning(4))
    assert waiting() == []


def test_an_incident_follows_the_rows_that_the_other_source_loses(workspace, declare, send):
    def raised():
        return [(each.incident, each.finding.kind) for each in workspace.incidents("own")]

    declare("other", EVENTS)
    declare("own", EVENTS + "references: {c: {source: other, match: id}}")
    send("other", of_day(1))
    send("own", of_day(2))
    late = send("other", of_day(2))
    assert [kind for _, kind in raised()] == ["fan_out"]
    workspace.retract(late.batch, why="it repeats a key")
    assert raised() == [("i-000001", "broken_reference")]


def test_a_monitored_table_is_checked_again_when_the_other_source_comes(
    workspace, declare, send, tmp_path
):
    declare("other", EVENTS)
    check = "references: {c: {source: other, match: id, on_fail: hold}}"
    declare("own", "fields: {id: {type: integer}}\n" + check)
    with duckdb.connect(tmp_path / "shop.duckdb") as db:
        db.execute("CREATE TABLE t AS SELECT 2 AS id")
    send("other", of_day(1))
    assert failed(*workspace.monitor("own", tmp_path / "shop.duckdb", table="t")) == {"c"}
    send("other", of_day(2))
    assert workspace.incidents("own") == []


def test_a_few_rows_do_not_end_an_incident_of_skew(workspace, declare, send):
    def skewed(ids, shift):
        send("own", [{"id": n, "x": n % 40 + shift} for n in ids])
        return "skew" in [each.finding.kind for each in workspace.incidents("own")]

    fields = "fields: {id: {type: integer}, x: {type: integer}}\n"
    declare("other", fields)
    declare("own", fields + "agreements: {c: {source: other, compare: x, max_skew: 10%}}")
    send("other", [{"id": n, "x": n} for n in range(40)])
    assert skewed(range(40), 40)
    assert skewed(range(40, 42), 40)
    assert not skewed(range(80, 120), 0)
