"""Finding which batches of a table are new or have changed, while reading as little as possible.

The database is asked what has been written since the last look, and only the batches there get a
checksum. Where its answer leaves doubt, or the rows do not add up, every batch does.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, repeat

from driftdesk.engine.inputs.user_table import MOST_BATCHES, Checksum, UserTable
from driftdesk.engine.ledger.monitors import Activity, Slice, TableState
from driftdesk.engine.system import sql
from driftdesk.engine.tables import checksums

# Postgres can be some seconds late in counting writes, so a small table is always compared whole.
_SMALL_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Survey:
    found: dict[str | None, Checksum]
    """The rows and the checksum of each batch that was compared, in the order of their values."""
    complete: bool
    """Whether that was every batch, so that any other has gone."""
    activity: Activity
    rows: int


def survey(
    table: UserTable, known: Mapping[str | None, Slice], state: TableState, *, full: bool
) -> Survey:
    """Take the checksums of the batches that may have changed, or with `full`, of them all."""
    activity, written = Activity(), None
    if table.stored:
        activity, written = (_in_postgres if table.in_postgres else _in_duckdb)(table, state)
    if written and not full:
        if written == "false":
            found = {}
        elif table.batch_by:
            found = checksums.by_batch(table, written)
        else:
            return _whole(table, activity)
        rows = sum(count for count, _ in found.values())
        rows += sum(slice.rows for value, slice in known.items() if value not in found)
        if activity.tally - rows == state.activity.tally - state.rows:
            return Survey(found, False, activity, rows)
    return _whole(table, activity)


def checksum_of(table: UserTable) -> str:
    """Return the checksum of a table that is one batch, as text."""
    return repr({value: tuple(found) for value, found in checksums.by_batch(table).items()})


def _whole(table: UserTable, activity: Activity) -> Survey:
    found = checksums.by_batch(table)
    return Survey(found, True, activity, sum(count for count, _ in found.values()))


def _in_duckdb(table: UserTable, state: TableState) -> tuple[Activity, str | None]:
    """A row group that is written to moves within the file. Deletes show in the count."""
    groups = table.database.rows(
        f"""SELECT sum(count) FILTER (column_id = 0 AND column_path = '[0]'),
            bit_xor(hash(column_name, column_path, segment_id, count, compression, stats, block_id,
                block_offset)),
            bool_or(has_updates OR NOT persistent)
        FROM pragma_storage_info({sql.literal(table.relation)})
        GROUP BY row_group_id ORDER BY row_group_id"""
    )
    # What is still only in the write-ahead log has no place in the file yet.
    marks = ["" if logged else f"{rows} {place:x}" for rows, place, logged in groups]
    [(tally,)] = table.database.rows(f"SELECT count(*) FROM {table.relation}")
    activity, first = Activity(marks=marks, tally=tally), 0
    for mark, before in zip(marks, chain(state.activity.marks, repeat("")), strict=False):
        if not mark or mark != before:
            if not first or table.column("rowid"):
                return activity, None
            touched = table.database.rows(
                f"""SELECT DISTINCT CAST({table.batch} AS TEXT) FROM {table.relation}
                WHERE rowid >= {first} LIMIT {MOST_BATCHES + 1}"""
            )
            return activity, table.holding([value for (value,) in touched])
        first += int(mark.split()[0].replace("None", "0"))
    return activity, "false"


def _in_postgres(table: UserTable, state: TableState) -> tuple[Activity, str | None]:
    """Its statistics count each table's updates, deletes and inserts, though not on a standby."""
    own = f"{sql.literal(table.relation)}::regclass"
    [(mark, tally, size, counting)] = table.database.rows(
        f"""SELECT concat_ws(' ', sum(pg_relation_filenode(t)::BIGINT),
                sum(pg_stat_get_tuples_updated(t)), sum(pg_stat_get_tuples_deleted(t))),
            sum(pg_stat_get_tuples_inserted(t)), sum(pg_relation_size(t)),
            current_setting('track_counts')::BOOLEAN AND NOT pg_is_in_recovery()
        FROM (SELECT {own} UNION SELECT relid FROM pg_partition_tree({own})) parts(t)"""
    )
    activity = Activity(marks=[mark], tally=int(tally))
    if not counting or size < _SMALL_BYTES or activity.marks != state.activity.marks:
        return activity, None
    if state.highest is None:
        return activity, None
    return activity, f"{table.batch} >= {sql.literal(state.highest)} OR {table.batch} IS NULL"
