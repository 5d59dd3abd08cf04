"""What programs can rely on, as a list of facts: commands, flags, methods, JSON fields, exit codes.

To record a release: python tests/released/surface.py > tests/released/COMMIT.txt
"""

import inspect
import json
import os
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import driftdesk
from driftdesk.cli import _run, cli

CONTRACT = """\
source: s
key: [id]
halt_above: 30%
metrics: {total: sum(amount)}
fields:
  id: {type: integer, required: true}
  amount: {type: integer}
  currency: {type: string, values: [EUR]}
"""
FILES = {
    "a.csv": "1,5,EUR\n2,6,EUR\n3,7,EUR\n4,8,CAD\n",
    "b.csv": "5,5,MXN\n6,6,EUR\n",
    "c.csv": "7,5,EUR\n8,6,EUR\n9,6,EUR\n10,x,EUR\n",
}
STORY = """\
check s a.csv
ingest s a.csv
ingest s b.csv
ingest s c.csv
ingest s missing.csv
status
report 2
quarantine s
ack i-1
snooze i-1 1h
note i-1 hello
approve s currency CAD --replay
replay s
fix 2
edit s --alias amount sum --dry-run
repair 1 amount --scale 100
repairs s
accept 3
discard s --batch 3 --why junk
retract 3 --why junk
undo 13
log
sql from(select(1)as"one")
export s -o s.parquet
rebuild s -o rebuilt.parquet
prune --older-than 30d --dry-run
verify
contract diff contracts/s.yaml contracts/s.yaml
contract test contracts/s.yaml a.csv
"""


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


def python_api():
    for name in driftdesk.__all__:
        found = getattr(driftdesk, name)
        yield f"driftdesk.{name}"
        yield from (f"{name}.{field}" for field in getattr(found, "model_fields", ()))
        if issubclass(found, Exception):
            yield f"{name} is a DriftdeskError: {issubclass(found, driftdesk.DriftdeskError)}"
    for name, method in inspect.getmembers(driftdesk.Workspace, callable):
        if name == "__init__" or not name.startswith("_"):
            for position, each in enumerate(inspect.signature(method).parameters.values()):
                place = "by name" if each.kind is each.KEYWORD_ONLY else f"at {position}"
                default = "" if each.default is each.empty else f" = {each.default!r}"
                if " at 0x" not in default:
                    yield f"Workspace.{name} takes {each.name} {place}{default}"


def paths_in(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from paths_in(inner, f"{path}.{key}")
    for inner in value if isinstance(value, list) else ():
        yield from paths_in(inner, f"{path}[]")


def outputs():
    driftdesk.Workspace.create(".")
    Path("contracts/s.yaml").write_text(CONTRACT)
    for name, rows in FILES.items():
        Path(name).write_text("id,amount,currency\n" + rows)
    for line in STORY.splitlines():
        with redirect_stdout(StringIO()) as printed, redirect_stderr(StringIO()):
            code = _run([*line.split(), "--json"])
        yield f"{line} exits {code}"
        for each in printed.getvalue().splitlines():
            yield from (f"{line} prints {path}" for path in paths_in(json.loads(each)))


def surface():
    assert "DRIFTDESK_WORKSPACE" not in os.environ
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return sorted({*commands(), *python_api(), *outputs()})


if __name__ == "__main__":
    print(*surface(), sep="\n")
