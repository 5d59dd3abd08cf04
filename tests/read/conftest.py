from itertools import count

import pytest

from support import query, write_contract


@pytest.fixture
def load(workspace, tmp_path):
    """Ingest bytes as a new source with these fields: its report, landed rows and quarantine."""
    numbers = count(1)

    def load(content, fields, name="data.csv", extra=""):
        source = f"s{next(numbers)}"
        lines = "".join(f"  {line}\n" for line in fields)
        text = f"source: {source}\nhalt_above: 100%\n{extra}\nfields:\n{lines}"
        write_contract(workspace, text, source)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        report = workspace.ingest(source, tmp_path / name)
        own = "_batch, _row, _commit, _key_hash"
        landed = query(workspace, f"SELECT * EXCLUDE ({own}) FROM landing.{source} ORDER BY _row")
        rules = "[r.rule FOR r IN reasons]"
        failed = query(workspace, f"SELECT _row, raw, {rules} FROM quarantine.{source} ORDER BY 1")
        return report, landed, failed

    return load
