"""A sensitive value appears nowhere but in the tables, `sql` and `export`."""

import re
from itertools import product

import pytest

from driftdesk import DriftdeskError
from driftdesk.engine.views import lookup
from support import write_contract, write_csv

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


def test_the_keys_of_one_that_comes_as_an_object_are_hidden(loaded):
    loaded.ingest("s", [GOOD | {"id": 4, "ssn": {"078-05-1122": {"4111": 1}}}])
    assert not SECRET.search(everything(loaded) + loaded.report("2").model_dump_json())
    assert loaded.quarantine("s", search="078-05") == []


def test_a_new_draft_keeps_them_hidden(loaded):
    rows = [GOOD | {"id": n, "code": ("K111", "K222")[n % 2]} for n in range(200)]
    rows = [{"SSN" if name == "ssn" else name: v for name, v in row.items()} for row in rows]
    rows[7]["n"] = "078-05-1123"
    draft = loaded.draft("s", [rows], overwrite=True)
    assert draft.document.contract.sensitive_fields == {"code", "SSN", "cards"}
    said = [draft.path.read_text(), *draft.decisions, *draft.problems, everything(loaded)]
    assert not SECRET.search(" ".join(said))


PERSONAL = {
    "mail": lambda n: f"{'first.' * (n % 2)}last{n}@example.com",
    "number": lambda n: f"078-05-{n:04}",
    "name": lambda n: f"Ann {'Kowalsk' + chr(97 + n % 26) + chr(97 + n // 26)}",
}
NEIGHBOURS = {
    "{type: integer}": lambda n: n,
    "{type: string, values: [paid, open]}": lambda n: ("paid", "open")[n % 2],
    "{type: string}": lambda n: ("Oslo", "Rome")[n % 2],
}


def people(workspace, tmp_path, kind, neighbour):
    fields = f"id: {{type: integer}}, who: {{type: string, sensitive: true}}, next: {neighbour}"
    write_contract(workspace, f"source: s\nfields: {{{fields}}}", "s")

    def file(first, changes):
        rows = [
            {"id": n, "who": PERSONAL[kind](n), "next": NEIGHBOURS[neighbour](n)}
            | changes.get(n, {})
            for n in range(first, first + 40)
        ]
        return write_csv(tmp_path / f"{first}.csv", rows)

    return file


@pytest.mark.parametrize("slipped", [1, 40])
@pytest.mark.parametrize(
    ("kind", "neighbour"),
    [pair for pair in product(PERSONAL, NEIGHBOURS) if pair != ("name", "{type: string}")],
)
def test_one_that_slips_into_the_next_column_is_hidden(
    workspace, tmp_path, kind, neighbour, slipped
):
    file = people(workspace, tmp_path, kind, neighbour)
    if slipped > 1:
        workspace.ingest("s", file(100, {}))
    moved = {n: {"id": "x", "who": "jr", "next": PERSONAL[kind](n)} for n in range(slipped)}
    reports = [workspace.check("s", file(0, moved)), workspace.ingest("s", file(0, moved))]
    shown = everything(workspace) + "".join(report.model_dump_json() for report in reports)
    assert "like those of the sensitive field who" in shown
    assert not any(row["next"] in shown for row in moved.values())


@pytest.mark.parametrize(("kind", "neighbour"), list(product(PERSONAL, NEIGHBOURS))[::2])
def test_an_ordinary_bad_value_beside_one_is_shown(workspace, tmp_path, kind, neighbour):
    file = people(workspace, tmp_path, kind, neighbour)
    changes = {1: {"id": "x", "next": "Not Known"}, 2: {"who": ""}, 3: {"next": "12.5"}}
    workspace.ingest("s", file(0, changes))
    assert "Not Known" in everything(workspace)


def test_one_that_slipped_stays_hidden_once_its_row_is_repaired(workspace, tmp_path):
    file = people(workspace, tmp_path, "mail", "{type: integer}")
    workspace.ingest("s", file(0, {n: {"who": "jr", "next": "a@example.com"} for n in range(3)}))
    workspace.repair("1", "next", set="0", where="id < 3")
    assert "example.com" not in everything(workspace)
    workspace.repair("1", "next", scale=10)
    workspace.replay("s", whole=True)
    assert "example.com" not in everything(workspace)


def test_a_new_mark_outlasts_a_draft_that_lacks_its_field(workspace):
    write_contract(workspace, CONTRACT.replace(", sensitive: true", ""), "s")
    workspace.ingest("s", [GOOD | {"n": "x"}])
    write_contract(workspace, CONTRACT, "s")
    draft = workspace.draft("s", [[{"id": 1, "n": 2}]], overwrite=True)
    assert "The samples lack what was sensitive" in " ".join(draft.decisions)
    assert not SECRET.search(workspace.quarantine("s")[0].model_dump_json())
