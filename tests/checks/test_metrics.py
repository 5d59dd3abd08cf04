"""A metric keeps to its limits, or else to the range that it has had."""

import shutil
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from random import Random
from statistics import mean

import pytest

from driftdesk.engine.api import InternalWorkspace as Workspace
from support import assert_sound, write_contract

FIELDS = """
fields:
  region: {type: string}
  amount: {type: integer}
  cost: {type: integer}
"""
# No learned drift, so that only the metrics can see a change.
LEARNED = f"""source: sales{FIELDS}
metrics:
  revenue: sum(amount)
  margin: {{value: avg(amount - cost), by: region}}
  loss: sum(cost - amount)
  huge: 100 * avg((amount > 5000)::int)
  small: avg(cost / 10000)
drift:
  mute: [broken_relation, constant, distribution, null_rate, outlier, precision_loss, unit_change,
    vanished_value, volume]
"""
DAYS = 15


def sales(day):
    """A weekend has half the trade."""
    chance, count = Random(day), 120 if arrival(day).weekday() > 4 else 240
    return [
        {
            "region": "NSW"[n % 3],
            "amount": chance.randint(400, 600),
            "cost": chance.randint(90, 110),
        }
        for n in range(count + chance.randrange(6))
    ]


def arrival(day):
    return datetime(2020, 6, 2, 20, tzinfo=UTC) + timedelta(days=day)


def alarms(report):
    return {f.check: f for f in report.findings if f.check and f.alarming}


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    workspace = Workspace.create(tmp_path_factory.mktemp("metrics") / "workspace")
    write_contract(workspace, LEARNED, "sales")
    reports = [workspace.ingest("sales", sales(day), arrival(day)) for day in range(DAYS)]
    assert [found for report in reports for found in alarms(report)] == []
    return workspace


def changed(field, change, region=None):
    return lambda rows: [
        row | {field: change(row[field])} if region in (None, row["region"]) else row
        for row in rows
    ]


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (list, {}),
        (lambda rows: [rows[0] | {"amount": 5001}, *rows[1:]], {}),
        (lambda rows: rows[:120], {"revenue": None, "loss": None}),
        (changed("cost", lambda cost: cost * 3 // 2), {"small": None}),
        (changed("amount", lambda amount: amount * 3 // 4, "S"), {"margin": ["S"]}),
        (changed("cost", lambda _: None, "S"), {"margin": ["S"], "loss": None}),
        (changed("region", lambda _: "N", "S"), {"margin": ["S"]}),
    ],
    ids=["clean", "one rare row", "weekend's size", "small mean", "one group", "no value", "gone"],
)
def test_a_metric_with_no_limit_learns_its_range(learned, spoil, expected):
    found = alarms(learned.check("sales", spoil(sales(DAYS)), arrival(DAYS)))
    assert {name: found[name].values for name in expected if name in found} == expected
    assert expected or not found


def test_a_new_normal_or_a_new_definition_learns_anew(learned, tmp_path):
    workspace = Workspace(shutil.copytree(learned.path, tmp_path / "own"))
    dearer = changed("amount", lambda amount: amount * 2)

    def load(day):
        return workspace.ingest("sales", dearer(sales(day)), arrival(day))

    first, again = load(DAYS), load(DAYS + 1)
    assert "revenue" in alarms(first).keys() & alarms(again).keys()
    workspace.accept(again.batch, new_normal=True)
    write_contract(workspace, LEARNED.replace("cost / 10000", "cost"), "sales")
    assert alarms(load(DAYS + 2)) == {}


def test_limits_name_exactly_the_groups_outside_them(declare, send):
    chance, amounts = Random(1), defaultdict(list)
    rows = [{"region": f"r{n % 300}", "amount": chance.randrange(100)} for n in range(900)]
    for row in rows:
        amounts[row["region"]].append(row["amount"])
    metric = "{value: avg(amount), min: 20, max: 80, by: region, on_fail: hold, owner: finance}"
    declare("sales", FIELDS + f"metrics: {{usual: {metric}}}")

    report = send("sales", rows, check=True)

    found = alarms(report)["usual"]
    assert (report.status, found.kind, found.owner) == ("held", "metric", "finance")
    assert set(found.values) == {name for name, own in amounts.items() if not 20 <= mean(own) <= 80}


def test_a_held_batch_lands_once_the_limit_allows_it(workspace, declare, send):
    contract = FIELDS + "metrics: {revenue: {value: sum(amount), max: 10, on_fail: hold}}"
    declare("sales", contract)
    held = send("sales", [{"region": "N", "amount": 11, "cost": 1}])
    assert alarms(held)["revenue"].message == "revenue is 11, and the contract expects at most 10."
    declare("sales", contract.replace("max: 10", "max: 11"))
    assert [report.status for report in workspace.replay("sales")] == ["landed"]
    assert workspace.incidents() == []
    assert_sound(workspace)


@pytest.mark.parametrize(
    ("value", "rows", "kind"),
    [
        ("sum(region::int)", [{"region": "N"}], "unevaluated"),
        ("sum(amount) / sum(cost)", [{"amount": 1, "cost": 0}], "unevaluated"),
        ("sum(amount)", [], "unevaluated"),
        ("count(*)", [], "metric"),
    ],
)
def test_a_limit_is_not_met_by_having_no_number(declare, send, value, rows, kind):
    declare("sales", FIELDS + f"metrics: {{m: {{value: '{value}', min: 1}}}}")
    assert alarms(send("sales", rows, check=True))["m"].kind == kind


def test_the_groups_of_a_sensitive_field_are_not_named(workspace, declare, send):
    secret = FIELDS.replace("{type: string}", "{type: string, sensitive: true}")
    declare("sales", secret + "metrics: {m: {value: sum(amount), max: 1, by: region}}")
    for names in (["secret"], ["secret a", "secret b"]):
        report = send("sales", [{"region": name, "amount": 2, "cost": 1} for name in names])
        assert "m" in alarms(report)
        assert "secret" not in report.model_dump_json()
    assert "secret" not in repr((workspace.views.source_history("sales"), workspace.incidents()))
