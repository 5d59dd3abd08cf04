"""Findings that were stored without a cause, or with one that this release does not know."""

import json

import pytest

from driftdesk.engine.model import catalogue
from driftdesk.engine.model.catalogue import for_monitored_table
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.sentence import UntypedText, masked
from driftdesk.engine.model.values import STORED

KEYS = {"field": "id", "value": ["7"]}
REPEATS = {
    "kind": "duplicates",
    "severity": "warn",
    "rows": 2,
    "message": ["2 rows (5%) repeat a key with other values: ", KEYS, "."],
    "observed": [KEYS],
    "action": ["Discard the rows, change the key, or set on_repeat: latest for corrections."],
}
LANDED = (
    "The rows have already landed in shop.orders. Repair them, mend them there, or change the"
    " contract. If they can stay, dismiss this."
)


def load(fields):
    return Finding.model_validate_json(json.dumps(fields), context=STORED)


@pytest.mark.parametrize(
    "explanation",
    [
        None,
        {"cause": "later.family", "values": {}},
        {"cause": "violations.later_cause", "values": {}},
        {"cause": "violations.repeated_key", "values": {"later": 1}},
    ],
)
def test_text_is_reworded_for_a_monitored_table_and_can_still_be_masked(explanation):
    worded = for_monitored_table(load(REPEATS | {"explanation": explanation}), "shop.orders", 2, 0)
    assert (worded.message, worded.action) == ("2 rows repeat a key: '7'.", LANDED)
    assert masked(worded.message, lambda field: field == "id") == "2 rows repeat a key: ***."
    again = for_monitored_table(load(json.loads(worded.to_ledger())), "shop.orders", 2, 0)
    assert again == worded


def test_untyped_text_stays_untyped():
    fields = {"kind": "unit_change", "severity": "warn", "message": "About 7.", "action": "Use 7."}
    worded = for_monitored_table(load(fields), "shop.orders", 0, 0)
    again = for_monitored_table(worded, "shop.orders", 0, 0)
    assert again.action == worded.action == "The rows have already landed in shop.orders. Use 7."
    assert isinstance(again.action, UntypedText) and isinstance(again.message, UntypedText)


def test_a_new_field_is_not_said_to_be_in_the_archive():
    new = catalogue.finding(catalogue.fields.new("tip", 0.5, []), "new_field", "info")
    old = new.but(explanation=None)
    assert for_monitored_table(old, "t", 0, 0) == for_monitored_table(new, "t", 0, 0) != new


def test_a_remark_is_not_repeated_in_text():
    once = catalogue.remarks.rule_was_drafted(load(REPEATS))
    assert catalogue.remarks.rule_was_drafted(once).action.count("only drafted") == 1


def test_a_finding_is_the_same_with_or_without_its_explanation():
    finding = catalogue.finding(catalogue.files.not_utf8(), "encoding", "warn")
    assert finding == finding.but(explanation=None) != finding.but(severity="info")
