"""Batches in the ledger."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from pydantic import Field

from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import (
    LIVE,
    BaselinePolicy,
    Rows,
    Severity,
    Status,
    batch_id,
)
from driftdesk.engine.model.values import Value
from driftdesk.engine.read.records import Layout
from driftdesk.engine.system import sql

OBSERVED = "observed"
ARRIVALS = "(SELECT batch AS _batch, arrived_at, commit FROM ledger.batches)"
"""To join to rows, for their order of arrival."""
LANDED = "(SELECT source, arrived_at FROM ledger.batches WHERE status = 'landed')"
CHANGES = "(SELECT batch, commit FROM ledger.moves UNION SELECT batch, commit FROM ledger.reports)"
"""Each batch with each commit that changed it."""


class ArchivedFile(Value):
    name: str
    hash: str
    layout: Layout | None = None


class Batch(Value):
    batch: str
    source: str
    commit: int = 0
    name: str | None
    hash: str
    delivery: str
    """Its identity: the same one again is skipped."""
    files: list[ArchivedFile]
    arrived_at: datetime
    timed: bool
    """False where the arrival was derived in a backfill."""
    received_at: datetime
    replaces: str | None = None
    context: dict[str, Any] = Field(default={})
    """What came with the delivery that a replay needs again."""
    status: Status = "held"
    severity: Severity | None = None
    """Of its worst finding that is not accepted."""
    baseline_policy: BaselinePolicy | None = None
    """None unless it was accepted."""
    reported_in: int = 0
    profiled_in: int = 0
    pruned_in: int | None = None
    """The commit that removed its file from the archive."""
    rows: Rows = Field(default_factory=Rows)

    @property
    def observed(self) -> bool:
        """Whether it is part of a monitored table, and so has no file in the archive."""
        return OBSERVED in self.context


def latest_landed(source: str) -> str:
    """SQL for the name of the source's landed batch that arrived last."""
    return f"""(SELECT batch FROM ledger.batches WHERE source = {sql.literal(source)}
        AND status = 'landed' ORDER BY arrived_at DESC, "commit" DESC LIMIT 1)"""


def arrivals_of(source: str) -> str:
    """Return a query for the name, the time of arrival and the commit of each batch."""
    own = f"source = {sql.literal(source)}"
    return f"SELECT batch, arrived_at, commit FROM ledger.batches WHERE {own}"


def sequence(db: sql.Connection, source: str) -> dict[str, int]:
    """The batches that are landed or held, in order of arrival, each with its landed rows."""
    query = f"""SELECT batch, landed FROM ledger.batches
        WHERE source = ? AND {sql.one_of("status", LIVE)} ORDER BY arrived_at, commit"""
    return dict(sql.rows(db, query, [source]))


def next_id(db: sql.Connection) -> str:
    return f"b-{sql.scalar(db, 'SELECT count(*) + 1 FROM ledger.batches'):06d}"


def last_changed(db: sql.Connection, source: str) -> int:
    """The last commit that can have moved rows of the source."""
    query = "SELECT coalesce(max(reported_in), 0) FROM ledger.batches WHERE source = ?"
    return int(sql.scalar(db, query, [source]))


def select(
    db: sql.Connection, where: str, *parameters: object, last: int | None = None
) -> list[Batch]:
    """In order of arrival. Outside the ledger, use `find`."""
    limit = "" if last is None else f"LIMIT {last:d}"
    query = f"FROM ledger.batches WHERE {where} ORDER BY arrived_at DESC, commit DESC {limit}"
    found = reversed(sql.records(db, query, parameters))
    return [Batch.from_ledger(row | {"rows": row}, "files", "context") for row in found]


def find(
    db: sql.Connection,
    *,
    last: int | None = None,
    arrived_by: datetime | None = None,
    **wanted: str | Iterable[str],
) -> list[Batch]:
    """In order of arrival. Each further keyword gives a column's value, or a choice of values."""
    where = f"{_having(wanted)} AND arrived_at <= coalesce(?::TIMESTAMPTZ, arrived_at)"
    return select(db, where, arrived_by, last=last)


def any_resembles(db: sql.Connection, batch: Batch, file_name: str) -> bool:
    """Whether an earlier batch has its content, its identity or its file's name."""
    query = """SELECT 1 FROM ledger.batches
        WHERE source = ? AND (hash = ? OR delivery = ? OR suffix(name, ?)) LIMIT 1"""
    return bool(sql.rows(db, query, [batch.source, batch.hash, batch.delivery, file_name]))


def with_files(db: sql.Connection, source: str, names: list[str]) -> list[Batch]:
    """The landed batches that have a file of one of these names."""
    where = "source = ? AND status = 'landed' AND list_has_any(files ->> '$[*].name', ?::VARCHAR[])"
    return select(db, where, source, names)


def last_loaded(db: sql.Connection, **wanted: str | Iterable[str]) -> Batch | None:
    """Of those that `find` would give, the one that was ingested last."""
    where = f"commit = (SELECT max(commit) FROM ledger.batches WHERE {_having(wanted)})"
    return next(iter(select(db, where)), None)


def _having(wanted: dict[str, str | Iterable[str]]) -> str:
    each = (sql.one_of(name, [v] if isinstance(v, str) else v) for name, v in wanted.items())
    return " AND ".join(each) or "true"


def in_any_folder(db: sql.Connection, source: str, name: str) -> list[Batch]:
    """The live batches whose name is this one after some folders."""
    where = f"source = ? AND {sql.one_of('status', LIVE)} AND suffix(name, ?)"
    return select(db, where, source, f"/{name}")


def waiting(db: sql.Connection, source: str) -> list[Batch]:
    """The batches that are held, or have rows in quarantine."""
    return select(db, "source = ? AND (status = 'held' OR quarantined > 0)", source)


def changed_in(db: sql.Connection, commit: int) -> list[Batch]:
    return select(db, f"batch IN (SELECT batch FROM {CHANGES} WHERE commit = ?)", commit)


def get(db: sql.Connection, batch: str, source: str | None = None) -> Batch:
    found = find(db, batch=batch_id(batch))
    if not found:
        raise DriftdeskError(f"There is no batch {batch!r}. `driftdesk log` lists recent ones.")
    if source and found[0].source != source:
        raise DriftdeskError(f"{found[0].batch} belongs to {found[0].source}, not to {source}.")
    return found[0]


def replaced_by(db: sql.Connection, batch: Batch) -> list[Batch]:
    """What a correction takes the place of: the original, and every earlier correction of it."""
    if not batch.replaces:
        return []
    original = get(db, batch.replaces)
    while original.replaces:
        original = get(db, original.replaces)
    family, newest = [original], [original]
    while newest := find(db, replaces=[each.batch for each in newest]):
        family += newest
    others = [each for each in family if each.batch != batch.batch]
    earlier = [each for each in others if not batch.commit or each.commit < batch.commit]
    return [each for each in earlier if each.status in LIVE]


def add(commit: Commit, batch: Batch) -> None:
    row = batch.model_dump(exclude={"rows"}) | batch.rows.model_dump() | {"commit": commit.number}
    row |= {name: json.dumps(row[name]) for name in ("files", "context")}
    commit.db.execute(
        f"INSERT INTO ledger.batches ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})",
        list(row.values()),
    )
