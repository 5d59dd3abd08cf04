"""Each fault gives one finding, of its own kind."""

import pytest
from detect import shop
from detect.feed import Feed
from detect.shop import alarms, changed, every, in_india, later, renamed, said
from detect.test_fixes import FIXES

from driftdesk.engine.detect import diagnose


def rotated(field):
    return lambda rows: [row | {field: rows[n - 7][field]} for n, row in enumerate(rows)]


FAULTS = {
    "a missing field": (
        lambda rows: [{k: v for k, v in row.items() if k != "weight"} for row in rows],
        ("critical", "missing_field", "weight"),
    ),
    "an emptied field": (changed("note", lambda _: None), ("critical", "null_rate", "note")),
    "more nulls": (changed("weight", lambda _: None, every(8)), ("warn", "null_rate", "weight")),
    "a default": (changed("weight", lambda _: 0), ("critical", "constant", "weight")),
    "a default in some rows": (
        changed("weight", lambda _: -1, every(4)),
        ("warn", "constant", "weight"),
    ),
    "rounding": (changed("weight", int, every(3)), ("warn", "precision_loss", "weight")),
    "times cut to the day": (
        changed("placed_at", lambda text: text[:11] + "00:00:00Z"),
        ("warn", "precision_loss", "placed_at"),
    ),
    "truncation": (changed("note", lambda text: text[:17]), ("warn", "format_change", "note")),
    "a value that is gone": (
        lambda rows: [row for row in rows if row["region"] != "BR"],
        ("warn", "vanished_value", "region"),
    ),
    "a new value": (
        changed("currency", lambda _: "CAD", every(50)),
        ("warn", "new_value", "currency"),
    ),
    "a column sorted on its own": (rotated("price"), ("warn", "broken_relation", "price", "sku")),
    "heavier parcels": (
        changed("weight", lambda kilos: round(kilos + 4, 2)),
        ("warn", "distribution", "weight"),
    ),
    "half a load": (lambda rows: rows[:200], ("warn", "volume")),
    "a weekend's load on a weekday": (lambda rows: rows[::2] + rows[1:80:2], ("warn", "volume")),
    "repeated rows": (lambda rows: rows + rows[:20], ("warn", "duplicates")),
    "yesterday again": (lambda rows: shop.lines(shop.DAYS - 1)[::-1], ("critical", "stale")),
    "some rows from the future": (
        changed("placed_at", later(24 * 365), every(40)),
        ("warn", "future_time", "placed_at"),
    ),
    "last month's events": (
        changed("placed_at", later(-24 * 30)),
        ("warn", "stale", "placed_at"),
    ),
}


@pytest.mark.parametrize("seed", range(2))
def test_the_order_of_the_detectors_of_a_stage_changes_no_diagnosis(tmp_path, monkeypatch, seed):
    feed = Feed(tmp_path, shop.CONTRACT.partition("\n")[2], lambda day, _: shop.lines(day), 10)
    spoils = [spoil for spoil, _ in FAULTS.values()] + [spoil for _, spoil in FIXES.values()]
    batches = [feed.observed(spoil(feed.rows()), 10) for spoil in spoils[seed::2]]

    def messages():
        found = (diagnose.diagnose(batch, feed.history).findings for batch in batches)
        return [sorted(finding.message for finding in findings) for findings in found]

    before = messages()
    backwards = {question: stage[::-1] for question, stage in diagnose._STAGES.items()}
    monkeypatch.setattr(diagnose, "_STAGES", backwards)
    assert before.count([]) <= 1 and messages() == before


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_one_finding(check, name):
    spoil, expected = FAULTS[name]
    report = check(spoil)
    assert said(report) == [expected]
    assert alarms(report)[0].action and alarms(report)[0].rows


def test_clean_days_raise_nothing_and_the_first_week_is_learning(trained, check):
    _, reports = trained
    assert [said(report) for report in reports] == [[]] * shop.DAYS
    assert [report.learning for report in reports] == [True] * 7 + [False] * (shop.DAYS - 7)
    assert said(check(list, day=shop.DAYS + 4)) == []  # A Saturday, with 40% fewer rows.


def test_a_unit_change_says_where_and_by_how_much(check):
    report = check(changed("price", lambda cents: cents * 100, in_india))
    (finding,) = alarms(report)
    rows = [row for row in shop.lines(shop.DAYS) if row["region"] == "IN"]
    assert finding.message == (
        "price is 100 times larger, only where region = IN: dollars became cents?"
    )
    assert (finding.factor, finding.segment.value, finding.rows) == (100, "IN", len(rows))
    assert finding.examples[0].values == {"price": str(rows[0]["price"] * 100)}
    (revenue,) = report.metrics
    assert revenue.value > 10 * revenue.usual


def test_a_small_factor_is_repaired_only_where_each_product_or_the_digits_show_it(check):
    (by_product,) = alarms(check(changed("price", lambda cents: round(cents * 1.2))))
    assert (by_product.kind, by_product.severity, by_product.factor) == ("unit_change", "warn", 1.2)
    (by_digits,) = alarms(check(changed("weight", lambda kilos: round(kilos * 1.93, 2))))
    assert (by_digits.kind, by_digits.factor) == ("unit_change", 1.93)
    (overall,) = alarms(check(changed("weight", lambda kilos: round(kilos / 1.93, 2))))
    assert (overall.factor, overall.fix) == (pytest.approx(1 / 1.93, 0.05), None)


def test_a_change_of_grain_is_no_unit_change(check):
    def split_in_ten(rows):
        part = lambda row, n: {"id": f"{row['id']}{n}", "weight": round(row["weight"] / 10, 2)}  # noqa: E731
        return [row | part(row, n) for row in rows for n in range(10)]

    report = check(split_in_ten)
    assert ("warn", "volume") in said(report)
    assert report.status == "landed" and not any(finding.factor for finding in report.findings)


def test_daylight_saving_and_a_late_delivery_are_no_incident(trained, check, tmp_path):
    assert said(check(changed("placed_at", later(-1)))) == []
    check(list)
    late = shop.arrival(shop.DAYS).replace(hour=9)
    assert said(trained[0].check("shop", tmp_path / "today.csv", late)) == []


def test_a_rename_accounts_for_its_quarantined_rows(check):
    report = check(renamed("price", "amount"))
    (finding,) = report.findings
    assert (finding.kind, finding.fields) == ("renamed_field", ["price", "amount"])
    assert finding.quarantined == report.rows.read


def test_an_unrelated_new_field_is_no_rename(check):
    def replaced(rows):
        return [{k: v for k, v in row.items() if k != "weight"} | {"shelf": "A"} for row in rows]

    assert [(f.kind, f.fields) for f in check(replaced).findings] == [
        ("missing_field", ["weight"]),
        ("new_field", ["shelf"]),
    ]


def test_the_order_of_day_and_month_is_never_guessed(check):
    (finding,) = alarms(check(changed("placed_at", lambda _: "04/03/2025 10:30")))
    assert (finding.kind, finding.fix) == ("format_change", None)


def test_another_delimiter_is_only_logged(trained, check, tmp_path):
    check(list)
    file = tmp_path / "today.csv"
    file.write_text(file.read_text().replace(",", "\t"))
    report = trained[0].check("shop", file, shop.arrival(shop.DAYS))
    assert [(f.severity, f.kind) for f in report.findings] == [("info", "layout_change")]
