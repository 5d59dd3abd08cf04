"""The manual's links lead somewhere, and its flags, settings and errors are the product's own."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from driftdesk.cli import cli
from driftdesk.engine.model.errors import needs_extra
from driftdesk.engine.model.settings import Settings
from support import run_here

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"```.*?```", "", read(page), flags=re.DOTALL)


def links(page):
    for target in re.findall(r"\]\((?!https:)([^)]+)\)", prose(page)):
        file, _, anchor = target.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        (page.name, file.name, anchor)
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(PAGES) - {file for file, _ in links(index)} == {ROOT / "README.md", index}


def test_every_command_that_is_shown_has_the_flags_that_it_is_given():
    text = "".join(read(page) for page in PAGES).replace("\\\n", "")
    shown = re.findall(r"(?:^|`)driftdesk +([a-z][^`#|\n]* --[^`#|\n]*)", text, re.MULTILINE)
    assert shown
    for line in shown:
        command, words = cli, line.split()
        while words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        known = {name for option in command.params for name in option.opts}
        assert {word for word in words if word.startswith("--")} <= known, line


def settings_of(model, above=""):
    """Yield each setting's dotted name, and its default as the page writes it."""
    for name, field in model.model_fields.items():
        path, kind = above + (field.validation_alias or name), field.annotation
        if path.startswith("kafka.client"):  # These gather all of librdkafka's settings.
            yield path.replace("client", "SETTING"), ""
            continue
        if field.default == {}:
            path, kind = path + (".NAME" if name == "routes" else ".SOURCE"), get_args(kind)[1]
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from settings_of(kind, f"{path}.")
        elif field.is_required():
            yield path, "required"
        else:
            yield path, "" if field.default in (None, [], {}) else f"`{json.dumps(field.default)}`"


def test_the_settings_page_has_every_setting_with_its_default():
    rows = re.findall(r"^\| `(.+?)` \|(.*?)\|", read("docs/reference/settings.md"), re.MULTILINE)
    assert {name: default.strip() for name, default in rows} == dict(settings_of(Settings))


def test_every_example_of_settings_is_valid():
    examples = [text for page in PAGES for text in re.findall(r"(?s)```toml\n(.*?)```", read(page))]
    assert examples
    for text in examples:
        Settings.model_validate(tomllib.loads(text))


@pytest.fixture
def mistakes(workspace, monkeypatch):
    """Make each common mistake, and return all that was printed."""
    monkeypatch.chdir(workspace.path)
    printed = [str(needs_extra("Postgres", "postgres"))]

    def attempt(line, files=None):
        for name, text in (files or {}).items():
            Path(name).write_text(text)
        result = run_here(*line.split(), workspace=workspace)
        printed.append(result.stdout + result.stderr)

    contract = Path("contracts/orders.yaml")
    contract.unlink(missing_ok=True)
    attempt("status -w contracts")
    attempt("ingest orders a.csv", {"a.csv": "id,at\n1,2025-03-04T10:00Z\n"})
    good = "source: orders\nfields: {id: {type: integer}, at: {type: timestamp}}"
    attempt("ingest orders a.csv", {contract: good})
    attempt("infer orders a.csv")
    attempt("tui")
    attempt("ingest orders b.csv", {"b.csv": "<html><body>502</body></html>"})
    attempt("ingest orders b.csv", {"b.csv": "2,2025-03-04T10:00Z\n3,2025-03-04T11:00Z\n"})
    attempt("ingest orders c.csv", {"c.csv": "id,at\n4,2025-03-04 10:00:00\n"})
    attempt("dismiss i-1 --why unwanted")
    attempt("ingest orders copy.csv", {"copy.csv": Path("a.csv").read_text()})
    attempt("edit orders --set at timezone Europe/Paris --replay")
    assert "1 row landed" in printed[-1]
    retyped = {contract: good.replace("integer", "string"), "d.csv": "id\n5\n"}
    attempt("ingest orders d.csv", retyped)
    attempt("ingest orders d.csv", {contract: good.replace("type: integer", "typ: integer")})
    client = "import duckdb; db = duckdb.connect('warehouse.duckdb'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", client], **pipes) as notebook:
        notebook.stdout.readline()
        attempt("ingest orders d.csv", {contract: good, "driftdesk.toml": "wait = 0"})
        notebook.communicate(b"\n")
    return " ".join(" ".join(printed).split())


def test_the_common_errors_are_real_messages(mistakes):
    quoted = re.findall(r"^### `(.*)`$", read("docs/reference/errors.md"), re.MULTILINE)
    assert quoted
    for message in quoted:
        assert re.search(r"\S+".join(map(re.escape, message.split("…"))), mistakes), message
