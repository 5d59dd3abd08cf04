import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from driftdesk.cli import cli
from support import CONTRACT, orders, run, write_contract, write_csv

CHECKS = """\
rules:
  small: amount < 5000
references:
  known: {source: currencies, match: currency, on_fail: quarantine}
reconcile:
  rows: {}
"""


@pytest.fixture
def contract(tmp_path, monkeypatch):
    """Run a `contract` command in a folder that is not a workspace."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.yaml").write_text(CONTRACT)

    def invoke(*arguments):
        command = ["contract", *map(str, arguments)]
        return CliRunner().invoke(cli, command, standalone_mode=False, catch_exceptions=False)

    return invoke


def test_diff_fails_where_consumers_break_and_names_them(tmp_path):
    old, new = tmp_path / "old.yaml", tmp_path / "new.yaml"
    old.write_text(CONTRACT)
    new.write_text(CONTRACT.replace("unit: cents", "unit: euros"))
    done = run("contract", "diff", old, new, cwd=tmp_path)
    assert done.returncode == 1
    assert "amount: unit changed from cents to euros (affects finance)" in done.stdout


def test_diff_can_require_a_verdict(contract, tmp_path):
    (tmp_path / "new.yaml").write_text(CONTRACT.replace("min: 0", "min: 1"))
    flags = [(), ("--require", "forward"), ("--require", "backward")]
    codes = [contract("diff", "old.yaml", "new.yaml", *each).return_value for each in flags]
    assert codes == [0, 0, 1]


def test_diff_against_every_recorded_version(contract, workspace, deliver):
    deliver(orders(1, 3))
    workspace.approve("orders", "currency", ["CAD"])
    done = contract("diff", "orders", "--all", "--json", "-w", workspace.path)
    verdicts = [(e["version"], e["compatibility"]) for e in json.loads(done.stdout)["against"]]
    assert (verdicts, done.return_value) == ([(1, "backward"), (2, "full")], 1)


def test_patch_prints_the_edits_made_here(contract, workspace, deliver):
    deliver(orders(1, 3))
    workspace.approve("orders", "currency", ["CAD"])
    assert "+      - CAD\n" in contract("patch", "orders", "-w", workspace.path).stdout
    write_contract(workspace, CONTRACT)
    reverted = contract("patch", "orders", "-w", workspace.path)
    assert (reverted.stdout, "driftdesk fix" in reverted.stderr) == ("", True)


def test_a_producer_tests_files_with_no_workspace(tmp_path):
    (tmp_path / "orders.yaml").write_text(CONTRACT + CHECKS)
    write_csv(tmp_path / "good.csv", orders(1, 50))
    (tmp_path / "good.csv.control.json").write_text('{"rows": 50}')
    write_csv(
        tmp_path / "bad.csv", orders(1, 50, currency={2: "<\x1b>"}, amount={3: 9000}, id={5: 4})
    )
    before = {*tmp_path.iterdir()}

    arguments = ("orders.yaml", "good.csv", "bad.csv", "--junit", "junit.xml")
    done = run("contract", "test", *arguments, cwd=tmp_path)

    assert (done.returncode, done.stderr) == (1, "")
    assert {*tmp_path.iterdir()} - before == {tmp_path / "junit.xml"}
    good, bad = ElementTree.parse(tmp_path / "junit.xml").getroot()

    def named(suite, tag):
        return [case.get("name") for case in suite.findall(f"testcase[{tag}]")]

    assert (named(good, "failure"), named(good, "skipped")) == ([], ["check known"])
    assert named(bad, "failure") == ["key", "field currency", "check small"]
    assert named(bad, "skipped") == ["check known", "check rows"]
    assert (bad.get("tests"), bad.get("failures"), bad.get("skipped")) == ("9", "3", "2")


def test_the_exit_code_of_a_test(contract, tmp_path):
    write_csv(tmp_path / "good.csv", orders(1, 5))
    assert contract("test", "old.yaml", "good.csv", "--json").return_value == 0
    missing = contract("test", "old.yaml", "gone.csv", "good.csv", "--json", "--junit", "j.xml")
    assert missing.return_value == 2
    assert "no file gone.csv" in ElementTree.parse("j.xml").find(".//error").get("message")


@pytest.mark.parametrize(
    ("read", "rows", "passes"),
    [
        ("note", [{"id": 1}, {"id": 2}], False),
        ("note", [{"id": 1}, {"id": 2, "note": None}], True),
        ("id", [{"id": 1}], True),
        ("buyer.name", [{"id": 1}], False),
        ("lines[].sku", [{"id": 1, "lines": [{"count": 1}]}], False),
        ("lines[].sku", [{"id": 1, "lines": [{"count": 1}, {"sku": "a"}]}], True),
    ],
)
def test_a_file_must_have_what_a_consumer_reads(contract, read, rows, passes):
    fields = {"id": {"type": "integer"}, read: {"type": "json"}}
    Path("o.yaml").write_text(
        json.dumps({"source": "o", "fields": fields, "consumers": {"finance": read}})
    )
    Path("o.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    done = contract("test", "o.yaml", "o.jsonl")
    assert (done.return_value, "finance" in done.stdout) == (int(not passes), not passes)


def test_show_says_who_reads_what(contract, everything):
    page = contract("show", everything).stdout
    assert "| amount | decimal(12,2), EUR | at least 0; at most 9999.99 | finance |  |" in page
    assert "| gift | 2030-06-30 | finance |" in page
    assert "| positive | Nothing is free: net > 0 | batch held | finance |  |" in page
    assert r"like o-\[0-9]{8}\|test" in page


def test_export_then_import_gives_a_contract_that_ingests(contract, workspace, deliver, tmp_path):
    contract("export", "old.yaml", "-o", "odcs.yaml")
    write_contract(workspace, contract("import", "odcs.yaml").stdout)
    assert deliver(orders(1, 9, currency={2: "CAD"})).rows.quarantined == 1
    with pytest.raises(Exception, match="Pass --force"):
        contract("import", "odcs.yaml", "-o", "old.yaml")
    assert (tmp_path / "old.yaml").read_text() == CONTRACT
