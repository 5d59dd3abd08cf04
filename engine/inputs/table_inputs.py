"""Where a user's own table is, and what its batches are called."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from driftdesk.engine.inputs import databases
from driftdesk.engine.inputs.protocol import TableSlice
from driftdesk.engine.inputs.user_table import UserTable
from driftdesk.engine.system import sql
from driftdesk.engine.system.failures import plain_errors


@dataclass(frozen=True)
class TableLocation:
    """Where a table is."""

    database: str
    """A DuckDB file, a postgresql:// URL or a Delta table."""
    table: str
    wait: float | None = None
    """How many seconds to wait for a loader's lock."""
    zone: str | None = None
    """The time zone to read it in, if not the database's own."""

    @contextmanager
    def opened(self, db: sql.Connection) -> Iterator[UserTable]:
        opening = databases.opened(self.database, db, self.wait, [self.table], self.zone)
        with plain_errors(), opening as database:
            yield UserTable.named(db, database, self.table)


def slice_of(table: UserTable, divided_by: str, value: str | None) -> TableSlice:
    """Name the table as its database does, so that `ORDERS` is the same one as `orders`."""
    name = table.name if table.name == table.database.name else table.relation.replace('"', "")
    return TableSlice(table.database.name, name, divided_by, str(value) if divided_by else "")


def batch_name(table: str, batch_by: str | None, value: str | None) -> str:
    return f"{table} {'NULL' if value is None else value}" if batch_by else table
