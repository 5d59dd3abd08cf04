"""Asking a user's database, at little cost, whether rows have been written."""

from pathlib import Path

from driftdesk.engine.inputs.user_table import Checksum, UserTable
from driftdesk.engine.system import sql
from driftdesk.engine.tables.digests import row_hash


def stamp_of(table: UserTable, location: str) -> str:
    """Return text that stays the same for as long as nothing is written to the database."""
    if table.in_postgres:
        # Its counts of writes come late, and a poll that went by them must look again then.
        own = f"{sql.literal(table.relation)}::regclass"
        [(stamp,)] = table.database.rows(
            f"""SELECT concat_ws(' ', pg_current_snapshot(), sum(pg_stat_get_tuples_inserted(t)
                + pg_stat_get_tuples_updated(t) + pg_stat_get_tuples_deleted(t)))
            FROM (SELECT {own} UNION SELECT relid FROM pg_partition_tree({own})) parts(t)"""
        )
        return str(stamp)
    files = [path.stat() for end in ("", ".wal") if (path := Path(location + end)).exists()]
    return " ".join(f"{file.st_ino}:{file.st_size}:{file.st_mtime_ns}" for file in files)


def by_batch(table: UserTable, where: str = "true") -> dict[str | None, Checksum]:
    """Return a checksum of each batch, which changes when any of its rows does."""
    return table.checksums(_row_hash(table), where)


def of_whole(table: UserTable) -> Checksum:
    """Return the sum of those checksums, for which no row's batch has to be worked out."""
    query = f"SELECT count(*), sum({_row_hash(table)}) FROM {table.relation} _dd_row"
    [(rows, total)] = table.database.rows(query)
    return Checksum(rows, str(total or 0))


def _row_hash(table: UserTable) -> str:
    if not table.in_postgres:
        return row_hash(table.types)
    # Any write gives a row a new xmin, which is far quicker to read than its values.
    text = "_dd_row.xmin::TEXT" if table.stored else "_dd_row::TEXT"
    return f"hashtextextended({text}, 0)"
