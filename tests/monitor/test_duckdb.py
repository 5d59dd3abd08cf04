import duckdb
import pytest
from monitored import *  # noqa: F403


class Shop:
    def __init__(self, path):
        self.url, self.env = str(path), {}

    def execute(self, statements):
        with duckdb.connect(self.url) as db:
            return db.execute(statements).fetchall()


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop.duckdb")
