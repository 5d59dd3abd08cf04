import json
import os
import shlex
import signal
import subprocess
import sys
import threading
from pathlib import Path

import click
import duckdb
import pytest

from driftdesk.cli import cli
from driftdesk.engine.system.failures import plain_errors
from driftdesk.engine.views import lookup
from support import CONTRACT, column, orders, run, write_contract, write_csv

DOCS = Path(__file__).parents[2] / "docs"


def commands(group=cli, above=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, (*above, name))
        else:
            yield " ".join((*above, name)), command


@pytest.fixture
def ask(workspace, capsys, monkeypatch):
    """A command line, run in this process to spare the start-up: its exit code and output."""
    from driftdesk.cli import main

    # It would hide pandas from this process, which goes on to run other tests.
    monkeypatch.setattr("driftdesk.cli.start_quickly", lambda: None)

    def ask(line):
        monkeypatch.setattr(
            sys, "argv", ["driftdesk", *shlex.split(line), "-w", str(workspace.path)]
        )
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return ask


def test_every_command_has_examples_and_is_in_the_manual():
    manual = (DOCS / "reference/commands.md").read_text()
    for name, command in commands():
        assert f"driftdesk {name}" in (command.epilog or ""), name
        assert f"`{name}" in manual, name


def test_help_loads_no_engine_and_the_engine_no_interface():
    def loaded(module):
        script = f"import sys, {module}; print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())

    assert not loaded("driftdesk.cli") & {"duckdb", "pydantic", "pyarrow", "rich", "textual"}
    assert not loaded("driftdesk.engine") & {"rich", "textual", "click", "pandas"}


def test_the_loop_through_real_processes(workspace, tmp_path):
    file = write_csv(tmp_path / "a.csv", orders(1, 10, currency=dict.fromkeys(range(1, 6), "CAD")))
    held = run("ingest", "orders", file, "--json", workspace=workspace)
    report = json.loads(held.stdout)
    assert (held.returncode, held.stderr, report["batch"], report["status"]) == (
        1,
        "",
        "b-000001",
        "held",
    )
    assert report["rows"] == {
        "read": 10,
        "landed": 0,
        "quarantined": 5,
        "held": 5,
        "discarded": 0,
        "retracted": 0,
    }
    assert report["findings"][0].items() >= {"kind": "new_value", "values": ["CAD"]}.items()
    assert run("approve", "orders", "currency", "CAD", workspace=workspace).returncode == 0
    assert run("replay", "orders", "-w", workspace.path).returncode == 0
    assert run("status", cwd=workspace.path).returncode == 0


def test_each_action_has_its_command(workspace, ask, tmp_path):
    rows = orders(1, 10, currency={1: "usd", 2: "CAD", 3: "XXX"}, amount={4: "5.25"})
    file = write_csv(tmp_path / "a.csv", rows)
    for line, code, said in [
        (f"check orders {file}", 1, "would be held"),
        (f"ingest orders {file}", 1, "6 held"),
        (f"ingest orders {file}", 1, "already delivered"),
        ("status", 1, "i-000001"),
        ("quarantine orders --value CAD", 0, "b-000001 row 3"),
        ("ack i-1", 0, "acknowledge i-000001"),
        ("snooze i-1 2h", 0, "snooze i-000001"),
        ("note i-1 'asked checkout'", 0, "note on"),
        ("approve orders currency CAD --dry-run", 0, "nothing written"),
        ("edit orders --map currency usd USD --approve currency CAD", 0, "+version: 2"),
        ("repair 1 amount --scale 100 --where 'amount < 10'", 0, "9 landed"),
        ("repairs orders", 0, "multiply amount by 100"),
        ("discard orders --value XXX --why test", 0, "1 row discarded"),
        ("undo 8", 0, "1 in quarantine"),
        ("fix 1", 0, "10 landed"),
        ("accept 1 --once", 0, "accept once"),
        ("report 1", 0, "contract version"),
        ("sql 'select sum(id) as total from landing.orders' --json", 0, '{"total": 55}'),
        ("retract 1 --why staging", 0, "10 rows retracted"),
        ("log", 0, "asked checkout"),
        ("verify", 0, "ok"),
    ]:
        exit_code, out, errors = ask(line)
        assert (line, exit_code, errors) == (line, code, "")
        assert said in out


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("ingest order a.csv", "Did you mean 'orders'?"),
        ("ingest orders missing.csv", "no file missing.csv"),
        ("ingest orders a.csv --at yesterday", "not a time"),
        ("approve orders curency CAD", "Did you mean 'currency'?"),
        ("report b-9", "no batch"),
        ("undo 99", "no commit"),
        ("discard orders --why test", "Say which rows"),
        ("sql 'delete from ledger.batches'", "only reads"),
        ("sql 'selec 1'", "syntax error"),
        ("rebuild orders -o .", "not a file"),
        ("ingets", "No such command"),
    ],
)
def test_an_expected_failure_is_one_line(ask, line, said):
    code, out, errors = ask(line)
    assert (code, out, errors.count("\n")) == (2, "", 1)
    assert said in errors


def test_an_unreadable_file_does_not_stop_the_others(workspace, ask, tmp_path):
    good = write_csv(tmp_path / "a.csv", orders(1, 10))
    assert ask(f"ingest orders missing.csv {good}")[0] == 2
    assert column(workspace, "SELECT count(*) FROM landing.orders") == [10]


def test_data_is_printed_as_text(ask, deliver):
    deliver(orders(1, 10, currency={1: "[/]\x1b]0;x\x07"}))
    for line in (
        "status",
        "report 1",
        "quarantine orders",
        "sql 'select reasons[1].value from quarantine.orders'",
    ):
        out = ask(line)[1]
        assert "[/]\\x1b]0;x\\x07" in out
        assert "\x1b" not in out


def test_sensitive_values_are_masked(workspace, ask, deliver):
    write_contract(
        workspace,
        CONTRACT.replace(
            "note: {type: string", "note: {sensitive: true, pattern: n.*, type: string"
        ),
    )
    assert "secret" not in deliver(orders(1, 10, note={1: "it's secret"})).model_dump_json()
    for line in (
        "status",
        "status --json",
        "report 1",
        "quarantine orders",
        "replay orders --json",
    ):
        assert "secret" not in ask(line)[1]


def test_the_editor_is_checked_on_return(workspace, ask, monkeypatch):
    monkeypatch.setenv("VISUAL", "sed -i.bak s/30%/10%/")
    assert ask("edit orders")[0] == 0
    monkeypatch.setenv("VISUAL", "sed -i.bak s/halt_above/halt/")
    code, _, errors = ask("edit orders")
    assert (code, "orders.yaml:5" in errors) == (2, True)
    assert workspace.view(lookup.contract, "orders").text == CONTRACT.replace("30%", "10%").replace(
        "n: 1", "n: 2"
    )


def test_no_output_can_replace_the_warehouse(workspace, ask, deliver):
    deliver(orders(1, 5))
    for command in ("rebuild orders", "export orders --format csv"):
        code, _, errors = ask(f"{command} -o {workspace.path / 'warehouse.duckdb'}")
        assert (code, "belongs to the workspace" in errors) == (2, True)


def test_sql_prints_repeated_names_and_far_dates(ask):
    out = ask("sql \"select 1 a, 2 a, timestamptz '10000-01-01 04:00:00+00' t\" --json")[1]
    assert list(json.loads(out).items())[:2] == [("a", 1), ("a#2", 2)]


def test_ctrl_c_inside_a_query_is_no_internal_error():
    with duckdb.connect(config={"threads": 1}) as db:  # Another thread would finish its task first.
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt), plain_errors():
            db.execute("SELECT sum(hash(range)) FROM range(4000000000)").fetchall()
