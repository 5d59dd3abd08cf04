"""The cases that every database shares, on DuckDB."""

from types import SimpleNamespace

import duckdb
import pytest
from table_reading import *  # noqa: F403


@pytest.fixture
def theirs(tmp_path):
    def execute(statements):
        with duckdb.connect(tmp_path / "app.duckdb") as db:
            return db.execute(statements).fetchall()

    return SimpleNamespace(url=tmp_path / "app.duckdb", execute=execute)
