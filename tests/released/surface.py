"""What programs can rely on, as a list of facts: commands, flags, methods, JSON fields, exit codes.

To record a release: PYTHONPATH=tests python -m released.surface > tests/released/COMMIT.txt
"""

import inspect
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from io import BytesIO, StringIO, TextIOWrapper
from pathlib import Path

import duckdb
import pyarrow as pa
from pydantic import BaseModel
from released import stories

import driftdesk
from driftdesk.cli import _run, cli

REFERENCE = Path(__file__).parents[2] / "docs/reference/python.md"
HOLD_OPEN = "import duckdb; db = duckdb.connect('warehouse.duckdb'); print(flush=True); input()"


def commands(command=cli, path="driftdesk"):
    yield path
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for position, argument in enumerate(arguments):
        yield f"{path}: argument {position} takes {argument.nargs}"
    for option in (each for each in command.params if each not in arguments):
        for name in (*option.opts, *option.secondary_opts):
            yield f"{path} {name} takes {0 if option.is_flag else option.nargs}"
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{path} {name}")


def public_names():
    for name in driftdesk.__all__:
        found = getattr(driftdesk, name)
        yield f"driftdesk.{name}"
        for field, settings in getattr(found, "model_fields", {}).items():
            if not settings.exclude:
                yield f"{name}.{field}"
        if isinstance(found, type) and issubclass(found, Exception):
            yield f"{name} is a DriftdeskError: {issubclass(found, driftdesk.DriftdeskError)}"


def documented_methods():
    """The names of the methods of Workspace that the reference shows. The others are internal."""
    shown = {"__init__", *re.findall(r"[`.](\w+)\(", REFERENCE.read_text(encoding="utf-8"))}
    return sorted(shown & vars(driftdesk.Workspace).keys())


def signatures():
    for name in documented_methods():
        yield f"Workspace.{name} is a method"
        parameters = inspect.signature(getattr(driftdesk.Workspace, name)).parameters
        for position, parameter in enumerate(parameters.values()):
            if parameter.kind is parameter.VAR_KEYWORD:
                continue  # The calls of the story pin the keywords that it stands for.
            place = "by name" if parameter.kind is parameter.KEYWORD_ONLY else f"at {position}"
            default = f" = {parameter.default!r}"
            if parameter.default is parameter.empty or callable(parameter.default):
                default = ""
            yield f"Workspace.{name} takes {parameter.name} {place}{default}"


def paths_in(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from paths_in(inner, f"{path}.{key}")
    for inner in value if isinstance(value, list) else ():
        yield from paths_in(inner, f"{path}[]")


@contextmanager
def new_workspace(*, furnished):
    """Work in a new workspace. A furnished one also has the settings, an inbox and a database."""
    assert "DRIFTDESK_WORKSPACE" not in os.environ
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        driftdesk.Workspace.create(".")
        files = {name: "id,amount,currency\n" + rows for name, rows in stories.FILES.items()}
        files["contracts/s.yaml"] = stories.CONTRACT
        if furnished:
            files |= stories.MORE_FILES | {"driftdesk.toml": stories.SETTINGS}
            with duckdb.connect("shop.duckdb") as shop:
                shop.execute(stories.TABLES)
        for name, text in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text)
        yield


def command_results(line, arguments):
    printed = TextIOWrapper(BytesIO(), "utf-8", write_through=True)  # Some commands print bytes.
    with redirect_stdout(printed), redirect_stderr(StringIO()):
        code = _run(arguments)
    yield f"{line} exits {code}"
    if "--json" in arguments:
        for text in printed.buffer.getvalue().splitlines():
            yield from (f"{line} prints {path}" for path in paths_in(json.loads(text)))


def triage_results():
    with new_workspace(furnished=False):
        for line in stories.TRIAGE.splitlines():
            yield from command_results(line, [*line.split(), "--json"])


def operations_results():
    with new_workspace(furnished=True):
        for line in stories.OPERATIONS.splitlines():
            yield from command_results(f"$ {line}", shlex.split(line))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", HOLD_OPEN], **pipes) as client:
            client.stdout.readline()
            busy = list(command_results("$ ingest, while busy,", ["ingest", "s", "c.csv"]))
            client.communicate(b"\n")
        yield from busy


def described(value):
    """Say what a method returned, without the name of any class that is internal."""
    if isinstance(value, list | Iterator):
        yield "a list" if isinstance(value, list) else "an iterator"
        for item in value:
            yield from (f"[] {fact}" for fact in described(item))
    elif isinstance(value, BaseModel):
        if type(value).__name__ in driftdesk.__all__:
            yield f"a {type(value).__name__}"
        yield from paths_in(value.model_dump(mode="json"))
    elif isinstance(value, pa.Table):
        yield from (f"an Arrow table with the column {name}" for name in value.column_names)
        if b"commit" in (value.schema.metadata or {}):
            yield "an Arrow table with its commit"
    else:
        yield "a path" if isinstance(value, Path) else type(value).__name__


def call_results():
    with new_workspace(furnished=True):
        workspace = driftdesk.Workspace(".")
        for call in stories.CALLS.splitlines():
            try:
                result = eval(f"workspace.{call}", {"workspace": workspace})
                yield from (f"Workspace.{call} returns {fact}" for fact in described(result))
            except driftdesk.DriftdeskError as error:
                for kind in type(error).__mro__:
                    if kind.__name__ in driftdesk.__all__:
                        yield f"Workspace.{call} raises {kind.__name__}"


def surface():
    declared = {*commands(), *public_names(), *signatures()}
    return sorted({*declared, *triage_results(), *operations_results(), *call_results()})


if __name__ == "__main__":
    print(*surface(), sep="\n")
