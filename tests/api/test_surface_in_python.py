"""What a person meets in a Python session: names, help and errors."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import driftdesk
from driftdesk import DriftdeskError, Workspace, engine
from driftdesk.engine.model.advice import in_python
from support import orders, run_here

METHODS = {
    name: inspect.signature(member)
    for name, member in inspect.getmembers(Workspace, inspect.isroutine)
    if not name.startswith("_")
}


def test_dir_lists_the_public_names():
    assert set(dir(driftdesk)) == {*driftdesk.__all__, "__version__"}


def test_all_that_is_public_is_documented_and_typed():
    reference = (Path(__file__).parents[2] / "docs/reference/python.md").read_text(encoding="utf-8")
    assert [name for name in METHODS if not re.search(rf"[`.]{name}\(", reference)] == []
    members = [getattr(Workspace, name) for name in dir(Workspace) if not name.startswith("_")]
    for member in [*members, *(getattr(driftdesk, name) for name in driftdesk.__all__)]:
        assert member.__doc__, member
        if inspect.isroutine(member):
            for name, parameter in inspect.signature(member).parameters.items():
                assert parameter.kind is not parameter.VAR_KEYWORD, member
                assert name == "self" or parameter.annotation is not parameter.empty, member


def error_messages():
    """Yield the words of each error in the engine, with `x` for each value in them."""

    def words(node):
        if isinstance(node, ast.JoinedStr):
            return "".join(words(part) or "x" for part in node.values)
        return node.value if isinstance(node, ast.Constant) else None

    for file in Path(engine.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            is_error = isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Error")
            if is_error and node.args and isinstance(text := words(node.args[0]), str):
                yield text


def test_no_error_advises_a_flag_where_python_has_a_keyword():
    reworded = [in_python(text, METHODS) for text in error_messages() if " --" in text]
    assert len(reworded) > 15
    outside_commands = [re.sub(r"`driftdesk [^`]*`", "", text) for text in reworded]
    left = {flag for text in outside_commands for flag in re.findall(r"--[a-z-]+", text)}
    # These belong to commands that have no method.
    assert left <= {"--source", "--schema", "--spark", "--registry"}


def test_errors_advise_python_in_python_and_flags_in_a_command(workspace, deliver, tmp_path):
    deliver(orders(1, 4))
    public = Workspace(workspace.path)
    mistakes = {
        "`Workspace.create(path)`": lambda: Workspace(tmp_path / "nothing"),
        "Use overwrite=True to replace it.": lambda: public.infer("orders", orders(1, 4)),
        "`workspace.infer('other', FILE)`": lambda: public.ingest("other", []),
        "`workspace.log()` lists": lambda: public.report("9"),
        "batch=ID or field=NAME, or all=True": lambda: public.discard("orders", why="junk"),
        "older_than='90d'": public.prune,
        "There is no file --all.csv": lambda: public.ingest("orders", "--all.csv"),
    }
    for advice, mistake in mistakes.items():
        with pytest.raises(DriftdeskError, match=re.escape(advice)):
            mistake()
    assert "--older-than 90d" in run_here("prune", workspace=workspace).stderr


def test_the_advice_of_a_finding_is_a_call_that_works(tmp_path):
    workspace = Workspace.create(tmp_path)
    fields = "{id: {type: integer}, at: {type: timestamp}, state: {type: string}}"
    contract = tmp_path / "contracts/s.yaml"
    contract.write_text(f"{{source: s, key: [id], event_time: at, fields: {fields}}}")
    rows = [{"id": n % 9, "at": f"2025-03-04T10:{n:02}:00Z", "state": f"s{n}"} for n in range(40)]
    alone = driftdesk.validate(rows, contract).report
    for report in (alone, workspace.validate("s", rows).report, workspace.ingest("s", rows)):
        [action] = [f.action for f in report.findings if "change feed" in (f.action or "")]
        assert "--" not in action
    assert "driftdesk edit s --option" in run_here("report", "1", workspace=workspace).stdout
    eval(action.split("`")[1])
    assert len(workspace.export("s")) == 9


def test_the_guide_runs_and_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    guide = (Path(__file__).parents[2] / "docs/guides/frames.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)), {})
    assert f"```text\n{capsys.readouterr().out}```" in guide
