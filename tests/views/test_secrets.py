"""A sensitive value appears nowhere but in the tables, `sql` and `export`."""

import re

import pytest

from driftdesk import DriftdeskError
from driftdesk.engine.views import lookup
from support import write_contract

CONTRACT = """\
source: s
halt_above: 100%
fields:
  id: {type: integer}
  code: {type: string, values: [K111], sensitive: true}
  ssn: {type: string, sensitive: true}
  n: {type: integer}
  cards[].pan: {type: string, pattern: "[0-9]{4}", sensitive: true, on_fail: warn}
"""
SECRET = re.compile(r"K111|K222|078-05|4111")
GOOD = {"id": 1, "code": "K111", "ssn": "078-05-1120", "n": 1, "cards": [{"pan": "4111-1"}]}


def everything(workspace):
    lists = [
        workspace.status(),
        workspace.log(),
        workspace.incidents(all=True),
        workspace.repairs("s"),
    ]
    lists += [workspace.quarantine("s"), [workspace.report("1")]]
    return " ".join(each.model_dump_json() for values in lists for each in values)


@pytest.fixture
def loaded(workspace):
    write_contract(workspace, CONTRACT, "s")
    renamed = {"id": 3, "code": "K111", "tax_no": "078-05-1121", "n": "x"}
    report = workspace.ingest("s", [GOOD, GOOD | {"id": 2, "code": "K222"}, renamed])
    assert not SECRET.search(report.model_dump_json())
    return workspace


def test_actions_and_their_log_hide_them(loaded):
    outcomes = [
        loaded.edit("s", approve=("code", "K222"), replay=True),
        loaded.repair("1", "ssn", set="078-05-9999", where="id = 1"),
        loaded.repair("1", "n", scale=10, where="ssn = '078-05-1120'"),
        loaded.repair("1", "id", sql="replace(ssn, 'x', '')", dry_run=True),
        loaded.repair("1", "id", sql="replace(ssn, 'x', '')"),
        loaded.stop_repair("s", 1),
    ]
    assert "approve *** in code" in outcomes[0].summary
    assert not SECRET.search(
        " ".join(each.model_dump_json() for each in outcomes) + everything(loaded)
    )
    assert loaded.view(lookup.log, "s", 10, "K222") == []
    assert not SECRET.search(loaded.retract("1", why="a test").model_dump_json())


def test_a_search_does_not_find_them(loaded):
    assert not SECRET.search(everything(loaded))
    assert [loaded.quarantine("s", search=text) for text in ("078-05", "K222", "4111")] == [[]] * 3
    assert not loaded.discard("s", search="078-05", why="a test", dry_run=True).changed
    assert [record.row for record in loaded.quarantine("s", search="tax_no")] == [3]


def test_a_fix_never_writes_them_into_the_contract(loaded):
    [incident] = [each for each in loaded.incidents() if each.finding.fields == ["code"]]
    with pytest.raises(DriftdeskError, match="no suggested fix"):
        loaded.fix(incident.incident)


def test_they_stay_hidden_once_their_field_has_left_the_contract(loaded):
    write_contract(loaded, "source: s\nfields: {id: {type: integer}}", "s")
    assert not SECRET.search(everything(loaded))
