from collections import Counter
from datetime import UTC, datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import pytest

from driftdesk.engine.model.errors import InputError
from support import run, write_jsonl

FIELDS = """
event_time: day
fields:
  id: {type: integer}
  day: {type: date}
  amount: {type: decimal, scale: 2}
  note: {type: string}
"""
CONTROLLED = (
    FIELDS
    + """
reconcile:
  rows: {on_fail: hold}
  revenue: {total: sum(amount), tolerance: 0.1%}
"""
)


def paid(ids, day="2030-01-01"):
    return [{"id": n, "day": day, "amount": 10.10, "note": "x"} for n in ids]


def test_a_file_that_is_cut_short_misses_its_control_totals(declare, send, of_check):
    declare("sales", CONTROLLED)
    control = {"rows": 100, "revenue": "1011.00"}
    whole = send("sales", paid(range(100)), check=True, control=control)
    assert of_check(whole, "rows") + of_check(whole, "revenue") == []

    short = send("sales", paid(range(98)), control=control)

    assert (short.status, short.violations) == ("held", [])
    assert of_check(short, "rows")[0].message == (
        "rows does not reconcile. count(*) is 98 and the control total is 100: 2 (2%) too little."
    )
    (revenue,) = of_check(short, "revenue")
    assert (revenue.expected, revenue.observed) == ("1,011, within 1.011", "989.8")


def test_a_replay_remembers_the_sidecar(workspace, declare, of_check, tmp_path):
    declare("sales", CONTROLLED)
    file = write_jsonl(tmp_path / "day.jsonl", paid(range(9)))
    sidecar = tmp_path / "day.jsonl.control.json"
    sidecar.write_text('{"rows": 10, "revenue": 90.90, "written_by": "export job"}')
    assert workspace.ingest("sales", file).status == "held"
    sidecar.unlink()

    (again,) = workspace.replay("sales")

    assert [finding.expected for finding in of_check(again, "rows")] == ["10"]
    assert of_check(again, "revenue") == []


def test_the_command_takes_totals_and_skips_sidecars(workspace, declare, tmp_path):
    declare("sales", CONTROLLED)
    file = write_jsonl(tmp_path / "day.jsonl", paid(range(9)))
    sidecar = tmp_path / "day.jsonl.control.json"
    sidecar.write_text('{"rows": 10, "revenue": 90.90}')
    done = run("ingest", "sales", file, sidecar, "--control", "rows=9", workspace=workspace)
    assert (done.returncode, done.stdout.count("b-00000")) == (0, 1), done.stderr


def test_a_missing_total_is_never_a_pass(declare, send, of_check):
    declare("sales", CONTROLLED)
    report = send("sales", paid([1]), check=True)
    assert (report.status, of_check(report, "rows")[0].kind) == ("held", "unevaluated")


@pytest.mark.parametrize(
    ("control", "message"),
    [
        ({"row": 1}, "Did you mean 'rows'"),
        ({"rows": "1,000"}, "like 1234"),
        ({"rows": "nan"}, "like"),
    ],
)
def test_a_bad_total_is_refused(declare, send, control, message):
    declare("sales", CONTROLLED)
    with pytest.raises(InputError, match=message):
        send("sales", paid([1]), control=control)


def test_totals_against_another_source(declare, send, of_check):
    declare("payments", FIELDS)
    checks = """
reconcile:
  latest: {source: payments}
  by_id: {source: payments, total: sum(amount), match: id}
  by_day: {source: payments, period: 1d}
  no_field: {source: payments, against: sum(fee)}
  raises: {source: payments, against: "sum(note::integer)"}
"""
    declare("sales", FIELDS + checks)
    send("payments", paid(range(8)))
    send("payments", paid(range(8, 11), "2030-01-02"))

    report = send("sales", paid(range(10)))

    found = {name: of_check(report, name) for name in ("latest", "by_id", "by_day")}
    assert {n: [f.expected for f in each] for n, each in found.items()} == {
        "latest": ["3"],
        "by_id": [],
        "by_day": ["8"],
    }
    assert [of_check(report, n)[0].kind for n in ("no_field", "raises")] == ["unevaluated"] * 2
    assert report.rows.landed == 10


@pytest.mark.parametrize("period", ["", ", period: 1d"])
def test_match_names_exactly_the_keys_that_differ(declare, send, of_check, period):
    chance = Random(1)
    theirs = [{"id": n // 3, "day": "2030-01-01", "amount": n + 1} for n in range(180)]
    ours = [row for row in theirs if row["id"] not in (7, 8)]
    ours = [row | {"id": chance.randrange(70)} if chance.random() < 0.1 else row for row in ours]
    sums = [Counter(), Counter()]
    for side, rows in zip(sums, (ours, theirs), strict=True):
        for row in rows:
            side[row["id"]] += row["amount"]
    # Only a period says which of the other source's keys this batch should have had.
    keys = sums[0] | sums[1] if period else sums[0]
    declare("payments", FIELDS)
    check = f"reconcile: {{paid: {{source: payments, total: sum(amount), match: id{period}}}}}"
    declare("sales", FIELDS + check)
    send("payments", theirs)

    (found,) = of_check(send("sales", ours, check=True), "paid")

    assert set(found.values) == {str(key) for key in keys if sums[0][key] != sums[1][key]}
    assert of_check(send("sales", theirs[::-1], check=True), "paid") == []


def test_the_keys_of_a_sensitive_field_are_not_named(declare, send, of_check):
    secret = FIELDS.replace("note: {type: string}", "note: {type: string, sensitive: true}")
    check = "reconcile: {paid: {source: payments, match: note, period: 1d}}"
    declare("payments", secret)
    declare("sales", secret + check)
    send("payments", [paid([1])[0] | {"note": "secret one"}])
    report = send("sales", [paid([1])[0] | {"note": "secret two"}])
    assert of_check(report, "paid")[0].kind == "unreconciled"
    assert "secret" not in report.model_dump_json()


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kolkata"])
def test_periods_are_days_in_the_feeds_zone(declare, send, of_check, zone):
    contract = f"event_time: at\ndrift: {{timezone: {zone}}}\nfields: {{at: {{type: timestamp}}}}\n"
    declare("log", contract)
    declare("sales", contract + "reconcile: {day: {source: log, period: 1d}}")
    # New York's clocks go forward on the 8th.
    hours = [datetime(2020, 3, 6, tzinfo=UTC) + timedelta(hours=n) for n in range(120)]
    send("log", [{"at": hour.isoformat()} for hour in hours])
    day = [{"at": hour.isoformat()} for hour in hours if hour.astimezone(ZoneInfo(zone)).day == 8]
    assert of_check(send("sales", day, check=True), "day") == []
    assert of_check(send("sales", day[1:], check=True), "day")[0].expected == str(len(day))


def test_an_empty_batch_does_not_reconcile_with_one_that_has_rows(declare, send, of_check):
    declare("payments", FIELDS)
    declare(
        "sales", FIELDS + "reconcile: {paid: {source: payments, total: sum(amount), match: id}}"
    )
    send("payments", paid(range(3)))
    assert [found.kind for found in of_check(send("sales", []), "paid")] == ["unreconciled"]
