"""The commands, the Python and the keys of the README and the tutorial, as a reader meets them."""

import os
import re
import shlex
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pytest

from driftdesk import Workspace, cli
from driftdesk.fixtures.demo.build import write_samples

ROOT = Path(__file__).parents[2]
BLOCKS = re.compile(r"```(\w+)\n(.*?)```|^\| (`[^|]*) \|[^|]*\| ([^|]*) \|$", re.DOTALL | re.M)
# `make smoke` tests the installation, and `follow` opens the console when it has keys to press.
LEFT_OUT = ("python3 -m venv", "pip install", "driftdesk tui")


def run_line(line):
    for command in line.partition("#")[0].split("&&"):
        program, *words = shlex.split(command)
        arguments = [str(each) for word in words for each in sorted(Path().glob(word)) or [word]]
        if program == "cd":
            os.chdir(*arguments)
        elif program == "driftdesk":
            assert cli._run(arguments) == int("exits 1" in line), line
        else:
            subprocess.run([program, *arguments], check=True)


@pytest.fixture
def follow(console, capsys, tmp_path, monkeypatch):
    """Run a text's blocks in order. A `text` block has lines that the one before it must print."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DRIFTDESK_WORKSPACE", raising=False)

    async def follow(text):
        presses, printed = [], ""
        for language, code, keys, shown in BLOCKS.findall(text):
            if keys:
                presses.append((re.findall(r"`(.+?)`", keys.replace("→", "right")), shown))
                continue
            if presses:
                async with console(Workspace(".")) as ui:
                    for pressed, expected in presses:
                        await ui.press(*pressed)
                        await ui.sees(expected)
                presses = []
            if language == "text":
                for line in code.splitlines():
                    parts = (re.escape(" ".join(part.split())) for part in line.split("…"))
                    assert re.search(".*".join(parts), printed), line
            elif language == "python":
                exec(code, {})
            else:
                for line in code.splitlines():
                    if not line.startswith(LEFT_OUT):
                        run_line(line)
            printed = re.sub(" +", " ", capsys.readouterr().out)

    return follow


async def test_the_tutorial(follow):
    await follow((ROOT / "docs/tutorial.md").read_text(encoding="utf-8"))
    assert Workspace("../shop").incidents() == []
    assert {each.source for each in Workspace(".").incidents()} == {"inventory", "subscriptions"}


async def test_the_readme(follow, tmp_path):
    # Its first command is the demo, which the tutorial runs.
    _, files, python, tables, *_ = (ROOT / "README.md").read_text(encoding="utf-8").split("\n## ")
    write_samples(tmp_path, datetime.now(UTC))
    await follow(files + python)
    assert [each.finding.kind for each in Workspace(".").incidents()] == ["unit_change"]

    (tmp_path / "tables").mkdir()
    os.chdir("tables")
    with duckdb.connect("shop.duckdb") as shop:
        shop.execute("CREATE TABLE payments AS FROM '../today.csv'")
    await follow(tables)
    assert [each.source for each in Workspace(".").status()] == ["payments"]
