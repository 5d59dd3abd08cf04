from itertools import count

import pytest

from driftdesk.engine.api import InternalWorkspace as Workspace
from support import CONTRACT, write_contract, write_csv

pytest.register_assert_rewrite(
    "monitored", "monitored_catalog", "monitored_rewrites", "monitored_writes", "table_reading"
)
pytest_plugins = ["servers"]


@pytest.fixture
def workspace(tmp_path):
    """With the orders contract, and no batch yet."""
    created = Workspace.create(tmp_path / "workspace")
    write_contract(created, CONTRACT)
    return created


@pytest.fixture
def deliver(workspace, tmp_path, monkeypatch):
    """Ingest rows as a CSV file with a new name."""
    numbers = count(1)

    def deliver(rows, **options):
        file = write_csv(tmp_path / f"orders-{next(numbers)}.csv", rows)
        with monkeypatch.context() as patch:
            # It is closed, and looking through every process for a writer is a sixth of a load.
            patch.setattr("driftdesk.engine.inputs.writers._AT_REST", 0)
            return workspace.ingest("orders", file, **options)

    return deliver
