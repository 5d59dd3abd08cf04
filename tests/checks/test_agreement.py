import pytest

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
