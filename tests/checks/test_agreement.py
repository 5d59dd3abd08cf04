from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from driftdesk.engine.checks.skew import skew_between
from driftdesk.engine.system import sql
from support import assert_sound

FEATURES = """
key: user
halt_above: 50%
fields:
  user: {type: integer}
  spend: {type: number, min: 0}
  plan: {type: string, values: [free, paid]}
"""


def features(users):
    return [{"user": n, "spend": float(n), "plan": ("free", "paid")[n % 2]} for n in users]


@pytest.fixture
def serving(declare, send):
    declare("training", FEATURES)
    send("training", features(range(100)))
    return lambda settings="": declare(
        "serving", f"{FEATURES}agreements:\n  same: {{source: training, {settings}}}"
    )


def test_a_feature_that_is_worked_out_differently(serving, send, of_check):
    serving()
    rows = features(range(100))
    assert of_check(send("serving", rows, check=True), "same") == []
    for row in rows[80:]:
        row["spend"] = 0.0
    rows[0]["plan"] = None

    report = send("serving", rows)

    spend, plan = of_check(report, "same")
    assert report.violations == []
    assert (spend.kind, spend.fields, spend.rows) == ("disagreement", ["spend"], 20)
    assert spend.observed == "20 of 100 paired rows differ; 20% skew"
    assert spend.examples[0].values == {"user": "80", "spend": "0.0 (training: 80.0)"}
    assert plan.examples[0].values["plan"] == "null (training: free)"


@pytest.mark.parametrize(("within", "differing"), [("0", 99), ("0.5", 49), ("1%", 0)])
def test_numbers_may_be_close_enough(serving, send, of_check, within, differing):
    serving(f"within: {within}")
    rows = [row | {"spend": row["spend"] * 1.01} for row in features(range(100))]
    assert sum(f.rows for f in of_check(send("serving", rows, check=True), "same")) == differing


def test_skew_where_every_row_agrees(serving, send, of_check):
    serving("max_skew: 30%")
    found = of_check(send("serving", features(range(0, 40, 2)), check=True), "same")
    assert [(f.kind, f.fields, f.observed) for f in found] == [
        ("skew", ["spend"], "61% skew"),
        ("skew", ["plan"], "50% skew"),
    ]


def test_rows_with_no_counterpart_are_reported(serving, send, of_check):
    serving()
    (some,) = of_check(send("serving", features(range(95, 105)), check=True), "same")
    (every,) = of_check(send("serving", features(range(200, 210)), check=True), "same")
    assert (some.kind, some.severity, some.rows) == ("unevaluated", "info", 5)
    assert (every.kind, every.severity) == ("unevaluated", "warn")


def test_rows_that_differ_can_be_quarantined(workspace, serving, send, of_check):
    serving("on_fail: quarantine")
    rows = features(range(100))
    rows[2] |= {"spend": 9.0, "plan": "paid"}
    rows[4] |= {"plan": "paid"}
    report = send("serving", rows)
    assert (report.rows.landed, report.rows.quarantined) == (98, 2)
    assert [finding.quarantined for finding in of_check(report, "same")] == [1, 2]
    assert_sound(workspace)


@pytest.mark.parametrize(
    "stored", ["", "key: [user, at]", "key: user\non_repeat: latest\norder_by: at"]
)
def test_a_row_is_paired_with_the_other_side_as_it_was_then(declare, send, of_check, stored):
    fields = (
        "event_time: at\n"
        "fields: {user: {type: integer}, at: {type: timestamp}, spend: {type: integer}}\n"
    )
    chance = Random(1)

    def at(hour):
        return (datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=hour)).isoformat()

    changes = [(user, 0) for user in range(5)]
    changes += chance.sample([(user, hour) for user in range(5) for hour in range(1, 50)], 40)
    chance.shuffle(changes)

    def spend(user, hour):
        return max(since for who, since in changes if who == user and since <= hour)

    declare("store", fields + stored)
    declare("training", fields + "agreements: {same: {source: store, match: user}}")
    for part in (changes[:20], changes[20:]):
        send("store", [{"user": user, "at": at(hour), "spend": hour} for user, hour in part])
    asked = [(user, hour) for user in range(5) for hour in range(0, 50, 2)]

    def differing(ahead):
        rows = [{"user": u, "at": at(h), "spend": spend(u, h + ahead)} for u, h in asked]
        return [(f.kind, f.rows) for f in of_check(send("training", rows, check=True), "same")]

    leaked = sum(spend(user, hour) != spend(user, hour + 3) for user, hour in asked)
    assert differing(ahead=0) == []
    assert differing(ahead=3) == [("disagreement", leaked)]


def test_a_field_that_only_one_side_has_is_named(declare, send, of_check):
    declare("training", FEATURES)
    send("training", features(range(9)))
    renamed = FEATURES.replace("spend", "spent")
    declare("serving", renamed + "agreements: {same: {source: training}}")
    rows = [{"user": 1, "spent": 5, "plan": "paid"}]
    (found,) = of_check(send("serving", rows, check=True), "same")
    assert "only this source has spent, and only training has spend" in found.message


def test_lists_and_json_are_compared_by_value(declare, send, of_check):
    pairs = [
        ([3.0, 4.0], [3, 4], True),
        ([0.1, 0.2], [0.1004, 0.2], True),
        ({"a": 1, "b": [None, {"c": "é"}]}, {"b": [None, {"c": "é"}], "a": 1.0}, True),
        ([0.1], [0.102], False),
        ([1, 2], [2, 1], False),
        ([1], [1, 1], False),
        ([1], [True], False),
        ([1], ["1"], False),
        ({"a": None}, {}, False),
        ([], None, False),
    ]
    fields = "key: id\nhalt_above: 100%\nfields: {id: {type: integer}, v: {type: json}}\n"
    declare("training", fields)
    check = "agreements: {same: {source: training, within: 0.001, on_fail: quarantine}}"
    declare("serving", fields + check)
    send("training", [{"id": n, "v": pair[0]} for n, pair in enumerate(pairs)])
    report = send("serving", [{"id": n, "v": pair[1]} for n, pair in enumerate(pairs)])
    assert report.rows.landed == sum(same for *_, same in pairs)
    assert of_check(report, "same")[0].examples[0].values["id"] == "3"


def test_skew_needs_no_shared_key(declare, send, of_check):
    declare("training", FEATURES)
    send("training", features(range(200)))
    fields = "fields: {spend: {type: number}}\n"
    declare(
        "serving", fields + "agreements: {same: {source: training, compare: spend, max_skew: 10%}}"
    )
    for scale, kinds in {1: [], 3: ["skew"]}.items():
        rows = [{"spend": n * scale} for n in range(0, 200, 2)]
        assert [f.kind for f in of_check(send("serving", rows, check=True), "same")] == kinds


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize(("size", "values"), [(10, 5), (50, 1000), (400, 40)])
def test_a_sample_of_the_same_population_is_not_skewed(ordered, size, values):
    chance = Random(size)

    def drawn(count, start=0):
        return f"SELECT unnest({[start + chance.randrange(values) for _ in range(count)]})"

    with sql.scratch() as db:
        db.execute(f"CREATE TEMP TABLE population AS {drawn(2000)}")

        def exceeds(sample):
            skew = skew_between(
                db, f"{sample}, NULL", "FROM population", ordered=ordered, chance=0.002
            )
            return skew.exceeds(0.1)

        assert not any(exceeds(drawn(size)) for _ in range(15))
        # Fifty rows cannot show how a thousand unordered values are distributed.
        assert exceeds(drawn(size, start=values)) or (not ordered and values > size)


@pytest.mark.parametrize("ordered", [True, False])
def test_rows_that_came_about_together_count_as_fewer(ordered):
    chance = Random(1)
    with sql.scratch() as db:

        def exceeds(start):
            """Twenty orders, each with fifty lines of one value."""
            values = [start + chance.randrange(4) for _ in range(20)]
            lines = f"SELECT unnest({values}), unnest(range(20))"
            ours = f"SELECT #1, #2 FROM ({lines}), range(50)"
            theirs = "SELECT range % 4 FROM range(4000)"
            return skew_between(db, ours, theirs, ordered=ordered, chance=0.002).exceeds(0.05)

        assert not any(exceeds(0) for _ in range(10))
        assert exceeds(4)
