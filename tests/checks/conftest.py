from itertools import count

import pytest

from support import write_contract, write_jsonl


@pytest.fixture
def declare(workspace):
    def declare(source, body):
        write_contract(workspace, f"source: {source}\n{body}", source)

    return declare


@pytest.fixture
def send(workspace, tmp_path):
    """Ingest rows as a JSON Lines file with a new name, or with `check=True` only check them."""
    numbers = count(1)

    def send(source, rows, check=False, **options):
        file = write_jsonl(tmp_path / f"{source}-{next(numbers)}.jsonl", rows)
        return (workspace.check if check else workspace.ingest)(source, file, **options)

    return send


@pytest.fixture
def of_check():
    """A report's findings for one check, whatever the drift detectors add."""
    return lambda report, name: [finding for finding in report.findings if finding.check == name]
