"""Only the catalogue writes, reads or edits the words of a finding."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from driftdesk import Workspace, engine
from driftdesk.engine.ledger import batches, reports
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import SENTENCES
from support import write_contract, write_csv

ENGINE = Path(engine.__file__).parent
EXEMPT = ("model/catalogue/", "views/masking.py")
CONTRACT = """
source: orders
fields:
  id: {type: integer}
  card: {type: string, values: [visa], sensitive: true}
"""


def offends(node):
    match node:
        case ast.Call(func=ast.Name(id="Finding")):
            return True
        case ast.Call(func=ast.Name(id="Unevaluable"), args=[_, _]):
            return True
        case ast.Call(func=ast.Attribute(attr="but" | "finding") | ast.Name(id="finding")):
            return any(keyword.arg in SENTENCES for keyword in node.keywords)
        case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[ast.Attribute(attr=name)]):
            return name in ("message", "action")
        case ast.Attribute(value=ast.Attribute(attr="message" | "action"), attr=method):
            return method in ("replace", "startswith", "endswith")
    return False


@pytest.mark.parametrize(
    "code",
    [
        "Finding(kind='x', message='y')",
        "found.but(action='y')",
        "'y' in found.message",
        "found.message.replace('x', 'y')",
    ],
)
def test_the_rule_notices(code):
    assert any(map(offends, ast.walk(ast.parse(code))))


def test_no_other_module_touches_the_words_of_a_finding():
    files = {file.relative_to(ENGINE).as_posix(): file for file in ENGINE.rglob("*.py")}
    assert "detect/diagnose.py" in files
    offences = [
        f"{name}:{node.lineno}"
        for name, file in files.items()
        if not name.startswith(EXEMPT)
        for node in ast.walk(ast.parse(file.read_text()))
        if offends(node)
    ]
    assert offences == []


@pytest.fixture
def orders(tmp_path):
    workspace = Workspace.create(tmp_path / "workspace")
    write_contract(workspace, CONTRACT, "orders")
    return workspace


def test_the_ledger_has_the_cause_and_a_report_does_not(orders, tmp_path):
    rows = [{"id": n, "card": "visa" if n else "secret"} for n in range(100)]
    report = orders.ingest("orders", write_csv(tmp_path / "a.csv", rows))
    assert [finding.explanation for finding in report.findings] == [None]
    with Store.open(orders.path).query() as db:
        (kept,) = reports.of(db, batches.get(db, report.batch)).findings
    assert kept.explanation.cause == "violations.new_values"


def test_a_clean_batch_imports_no_cause(orders, tmp_path):
    file = write_csv(tmp_path / "a.csv", [{"id": n, "card": "visa"} for n in range(100)])
    program = (
        "import sys, driftdesk;"
        "report = driftdesk.Workspace(sys.argv[1]).ingest('orders', sys.argv[2]);"
        "print(report.status, [name for name in sys.modules if '.catalogue.' in name])"
    )
    command = [sys.executable, "-c", program, orders.path, file]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "landed []\n"
