"""A declared check never passes by seeing nothing."""

from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest

from driftdesk import ContractError
from support import assert_sound

FIELDS = """
fields:
  id: {type: integer}
  x: {type: integer}
  at: {type: timestamp}
"""
EVERY_KIND = """
rules: {rule: {check: x >= 0, SETTINGS}}
references: {reference: {source: other, match: x, SETTINGS}}
agreements: {agreement: {source: other, match: x, compare: id, SETTINGS}}
reconcile: {total: {source: other, match: x, SETTINGS}}
late_arrivals: {late: {time: at, SETTINGS}}
metrics: {metric: {value: avg(x), max: 1000, SETTINGS}}
drift: {mute: [distribution, metric, null_rate], fields: {x: {median: {max: 1000, SETTINGS}}}}
"""
CHECKS = {"rule", "reference", "agreement", "total", "late", "metric", "band"}
MEDIAN_OF_TEXT = "fields: {x: {type: string}}\ndrift: {fields: {x: {median: {min: 1}}}}"


def filled(seen, first=0):
    """A hundred rows, of which some have values."""
    values = [{"id": n, "x": n, "at": "2020-01-01T00:00:00Z"} for n in range(seen)]
    return values + [{"id": first + n, "x": None, "at": None} for n in range(seen, 100)]


def blind(report):
    return {f.check for f in report.findings if f.kind == "unevaluated" and f.alarming}


@pytest.fixture
def with_every_kind(declare, send):
    declare("other", FIELDS)
    send("other", filled(100))
    return lambda settings: declare("own", FIELDS + EVERY_KIND.replace("SETTINGS", settings))


@pytest.mark.parametrize(
    ("least", "too_few", "enough"), [("null", 9, 10), ("90%", 89, 90), ("1%", 0, 1)]
)
def test_every_kind_of_check_must_see_enough_rows(with_every_kind, send, least, too_few, enough):
    with_every_kind(f"on_fail: hold, min_coverage: {least}")
    few, many = (send("own", filled(seen), check=True) for seen in (too_few, enough))
    assert (few.status, blind(few)) == ("held", CHECKS)
    assert (many.status, blind(many)) == ("landed", set())


def test_far_fewer_rows_than_usual_are_too_few(with_every_kind, send):
    with_every_kind("on_fail: warn")
    start = datetime(2020, 1, 2, tzinfo=UTC)
    for day in range(3):
        send("own", filled(90 + day, first=100 * day), at=start + timedelta(days=day))
    today = {"check": True, "at": start + timedelta(days=3)}
    assert blind(send("own", filled(70), **today)) == set()
    assert blind(send("own", filled(25), **today)) == CHECKS


def test_an_update_that_leaves_a_field_as_it_was_hides_nothing(with_every_kind, declare, send):
    feed = "key: id\non_repeat: latest\non_absent: keep"
    checks = EVERY_KIND.replace("match: x, compare: id", "compare: x")
    declare("own", feed + FIELDS + checks.replace("SETTINGS", "on_fail: hold"))
    send("own", filled(100))
    report = send("own", filled(5)[:5] + [{"id": n} for n in range(5, 100)], check=True)
    assert {found.check for found in report.findings if found.alarming} & CHECKS == set()


def test_mute_leaves_every_declared_limit_on(declare, send):
    declared = """
metrics: {most: {value: max(x), max: 5}}
drift:
  mute: [distribution, metric, null_rate, volume]
  rows: {min: 500}
  fields: {x: {mute: [distribution, null_rate], median: {max: 5}, null_rate: {max: 5%}}}
"""
    declare("own", FIELDS + declared)
    found = {f.kind for f in send("own", filled(50), check=True).findings if f.alarming}
    assert found == {"distribution", "metric", "null_rate", "volume"}


def test_a_reference_between_types_that_never_match_is_refused(workspace, declare, send):
    declare("other", FIELDS)
    declare("own", FIELDS + "references: {r: {source: other, match: {at: id}}}")
    for use in (lambda: workspace.contract("own"), lambda: send("own", filled(1), check=True)):
        with pytest.raises(ContractError, match=r"own.yaml:\d+.*can never equal"):
            use()
    assert [s.health == "ok" for s in workspace.status() if s.source == "own"] == [False]


def test_a_contract_that_an_earlier_release_recorded_goes_on_working(workspace, declare, send):
    declare("own", MEDIAN_OF_TEXT)
    with patch("driftdesk.engine.contract.load.idle_checks", return_value=[]):
        send("own", [{"x": "a"}])

    report = send("own", [{"x": "b"}])

    assert (report.status, blind(report)) == ("landed", {"band"})
    assert workspace.contract("own").contract.source == "own"
    assert_sound(workspace)
    declare("own", MEDIAN_OF_TEXT + "\nversion: 2")
    with pytest.raises(ContractError, match="needs numbers"):
        send("own", [{"x": "c"}])


def test_two_sources_with_no_values_have_not_agreed(declare, send):
    declare("other", FIELDS)
    declare("own", FIELDS + "agreements: {same: {source: other, match: id}}")
    send("other", filled(5))
    assert blind(send("own", filled(5), check=True)) == {"same"}
    assert blind(send("own", filled(5)[:20], check=True)) == set()


def test_a_metric_whose_groups_give_no_number_has_not_passed(declare, send):
    metrics = """
metrics:
  none: {value: avg(id) FILTER (WHERE id < 0), by: x, min: 5}
  infinite: {value: sum(id) / sum(x), by: x, max: 500}
  fine: {value: sum(id) / sum(x), by: x, min: 0}
"""
    declare("own", FIELDS + metrics)
    rows = [{"id": n, "x": n % 2} for n in range(40)]
    assert blind(send("own", rows, check=True)) == {"none", "infinite"}
