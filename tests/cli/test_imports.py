"""What a command imports. Every module that it loads for nothing is time that its user waits."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import driftdesk
from support import orders

LIST_MODULES = """
import sys
from driftdesk.cli import _run
code = _run(sys.argv[1:])
print(*sys.modules, file=sys.stderr)
sys.exit(code)
"""
ENGINE = "driftdesk.engine."
FOR_PEOPLE = ("rich", "textual", "driftdesk.tui", ENGINE + "views.read_models")
OTHER_COMMANDS = tuple(
    ENGINE + name for name in ("ops.export", "ops.prune", "ops.verify", "draft.draft")
)
NOT_FOR_A_LOAD = (ENGINE + "triage", ENGINE + "monitor", ENGINE + "pipeline.rebuild")
LOADING = (ENGINE + "ops.requests", ENGINE + "triage", ENGINE + "detect.detectors")


def imported(folder, *arguments):
    command = [sys.executable, "-c", LIST_MODULES, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return set(done.stderr.split())


def among(modules, packages):
    return sorted(
        module
        for module in modules
        if any(module == package or module.startswith(f"{package}.") for package in packages)
    )


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["ingest", "--help"]])
def test_help_loads_no_library(tmp_path, arguments):
    modules = imported(tmp_path, *arguments)
    assert "click" in modules
    assert among(modules, ("duckdb", "pyarrow", "numpy", "pydantic", *FOR_PEOPLE)) == []


def test_a_load_that_prints_json_loads_nothing_else(workspace):
    rows = orders(1, 4)
    lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    (workspace.path / "a.csv").write_text("\n".join(lines) + "\n")
    modules = imported(workspace.path, "ingest", "orders", "a.csv", "--json")
    assert ENGINE + "ops.requests" in modules
    assert among(modules, FOR_PEOPLE + OTHER_COMMANDS + NOT_FOR_A_LOAD) == []


@pytest.mark.parametrize("arguments", [["log"], ["incidents"], ["sql", "select 1"], ["status"]])
def test_looking_does_not_load_the_pipeline(workspace, deliver, arguments):
    deliver(orders(1, 4))
    modules = imported(workspace.path, *arguments, "--json")
    assert ENGINE + "api" in modules
    assert among(modules, FOR_PEOPLE + OTHER_COMMANDS + LOADING) == []


def test_comparing_contracts_does_not_load_the_workspace(workspace):
    contract = "contracts/orders.yaml"
    modules = imported(workspace.path, "contract", "diff", contract, contract, "--json")
    assert ENGINE + "contract.compatibility" in modules
    assert among(modules, (ENGINE + "api", ENGINE + "ledger", *FOR_PEOPLE)) == []


def test_no_command_or_screen_takes_the_store_from_a_workspace():
    """The import linter sees imports only, and not this way around it."""
    package = Path(driftdesk.__file__).parent
    files = [*(package / "cli").glob("*.py"), *(package / "tui").resolve().rglob("*.py")]
    assert len(files) > 50
    assert [file for file in files if re.search(r"\._store\b|\.view\(", file.read_text())] == []
