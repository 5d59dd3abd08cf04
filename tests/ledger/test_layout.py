import re
from pathlib import Path

import driftdesk

PACKAGE = Path(driftdesk.__file__).parent


def test_only_the_ledger_has_sql_on_its_tables():
    statement = re.compile(r"\b(FROM|JOIN|INTO|UPDATE|TABLE) ledger\.")
    files = [file for part in ("engine", "tui", "cli") for file in (PACKAGE / part).rglob("*.py")]
    assert {file.parent.name for file in files if statement.search(file.read_text())} == {"ledger"}
