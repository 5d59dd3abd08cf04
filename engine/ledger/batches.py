"""Batches in the ledger."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import Field

from driftdesk.engine.inputs import names
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import (
    LIVE,
    NEVER_REPLACED_UNASKED,
    BaselinePolicy,
    Doubt,
    Rows,
    Severity,
    Status,
    batch_id,
)
from driftdesk.engine.model.values import Value
from driftdesk.engine.read.records import Layout
from driftdesk.engine.system import sql

COPIES = "copies"
"""In a batch's context: how many of its rows are copies of those that its cursor had taken."""
CARRIED = "carried"
OBSERVED = "observed"
ORIGIN = "origin"
QUESTION = "question"
PROMPTED = "prompted"
"""In a batch's context: it is a backfill, or a person named the batch that it corrects."""
FOUND = "found"
"""In a batch's context: it lay in an inbox, and its arrival is the time of its file."""
DELETED_ROWS = "deleted_rows"
"""The kind of the question that `on_delete` answers, and in its context, a batch that asks it."""
_ORIGIN = f"((context -> '{ORIGIN}')::VARCHAR[])"
_NAMESAKES = 10
PLACE = {"replaces", "arrived_at", "timed", "period"}
"""The columns of a batch that depend on the answer to its question."""
ARRIVALS = "(SELECT batch AS _batch, arrived_at, commit FROM ledger.batches)"
"""To join to rows, for their order of arrival."""
CHANGES = "(SELECT batch, commit FROM ledger.moves UNION SELECT batch, commit FROM ledger.reports)"
"""Each batch with each commit that changed it."""


class ArchivedFile(Value):
    name: str
    hash: str
    layout: Layout | None = None


class Question(Value):
    """Whether a batch adds to an earlier one or replaces it, and its own place if it adds."""

    doubt: Doubt
    batch: str
    replaces: str | None
    arrived_at: datetime
    timed: bool
    period: datetime | None
    keeps_its_time: bool
    """Whether its arrival was given, and so stays even if it replaces."""

    @property
    def contract_can_replace(self) -> bool:
        return self.doubt not in NEVER_REPLACED_UNASKED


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
    """When it was committed, whatever arrival it was given."""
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
    period: datetime | None = None
    """The time that it is for, where its name or its input says so."""
    rows: Rows = Field(default_factory=Rows)

    @property
    def observed(self) -> bool:
        """Whether it is part of a monitored table, and so has no file in the archive."""
        return OBSERVED in self.context

    @property
    def origin(self) -> list[str]:
        """Return its whole path, or its `TableSlice`. Formats 1 and 2 recorded neither."""
        return list(self.context.get(ORIGIN, ()))

    @property
    def carried(self) -> int | None:
        """Count the rows of its period that earlier batches had. None if later ones have more."""
        carried: int | None = self.context.get(CARRIED, 0)
        return carried

    @property
    def from_table(self) -> bool:
        """Whether its rows were read from a database, to be monitored or to be ingested."""
        return self.observed or len(self.origin) > 1

    @property
    def question(self) -> Question | None:
        return Question.model_validate(self.context[QUESTION]) if QUESTION in self.context else None

    @property
    def unanswered(self) -> "Batch":
        """Return it in the place that it has if it adds to the batch that it asked about."""
        return self.but(**self.question.model_dump(include=PLACE)) if self.question else self

    @property
    def is_asking(self) -> bool:
        """Whether it is held, and nobody has said that it replaces the batch that it resembles."""
        asked = self.question
        return self.status == "held" and asked is not None and asked.replaces == self.replaces


class Timing(NamedTuple):
    """Where a batch stands in time."""

    batch: str
    period: datetime | None
    arrived_at: datetime
    commit: int


def timeline(db: sql.Connection, source: str) -> list[Timing]:
    """List the source's landed batches."""
    query = """SELECT batch, period, arrived_at, commit FROM ledger.batches
        WHERE source = ? AND status = 'landed'"""
    return [Timing(*row) for row in sql.rows(db, query, [source])]


def previous(db: sql.Connection, batch: Batch) -> Timing | None:
    """Return the live batch that arrived last before this one, and that it does not correct."""
    own = sql.one_of("batch", [old.batch for old in [batch, *replaced_by(db, batch)]])
    query = f"""SELECT batch, period, arrived_at, commit FROM ledger.batches
        WHERE source = ? AND {sql.one_of("status", LIVE)} AND arrived_at < ? AND NOT {own}
        ORDER BY arrived_at DESC LIMIT 1"""
    found = sql.rows(db, query, [batch.source, batch.arrived_at])
    return Timing(*found[0]) if found else None


def latest_landed(source: str) -> str:
    """SQL for the name of the source's landed batch that is for the latest period."""
    return f"""(SELECT batch FROM ledger.batches WHERE source = {sql.literal(source)}
        AND status = 'landed'
        ORDER BY coalesce(period, arrived_at) DESC, arrived_at DESC, "commit" DESC LIMIT 1)"""


def arrivals_of(source: str) -> str:
    """Return a query for the name, the time of arrival and the commit of each batch."""
    own = f"source = {sql.literal(source)}"
    return f"SELECT batch, arrived_at, commit FROM ledger.batches WHERE {own}"


def arrival_order(source: str) -> str:
    """Return a relation that numbers the source's batches by arrival, under a name of no field."""
    order = 'row_number() OVER (ORDER BY arrived_at, "commit") AS "topic:arrival"'
    return f"(SELECT batch AS _batch, {order} FROM ({arrivals_of(source)}))"


def landed_by(db: sql.Connection, batch: Batch) -> list[tuple[str, float, bool]]:
    """List the name, the arrival and `timed` of the other landed batches up to this, in order."""
    query = """SELECT batch, epoch(arrived_at), timed FROM ledger.batches
        WHERE source = ? AND status = 'landed' AND arrived_at <= ? AND batch <> ?
        ORDER BY arrived_at, commit"""
    return sql.rows(db, query, [batch.source, batch.arrived_at, batch.batch])


def sequence(db: sql.Connection, source: str) -> dict[str, int]:
    """The batches that are landed or held, in order of arrival, each with its landed rows."""
    query = f"""SELECT batch, landed FROM ledger.batches
        WHERE source = ? AND {sql.one_of("status", LIVE)} ORDER BY arrived_at, commit"""
    return dict(sql.rows(db, query, [source]))


def next_id(db: sql.Connection) -> str:
    return f"b-{sql.scalar(db, 'SELECT count(*) + 1 FROM ledger.batches'):06d}"


def read_before(revision: int) -> str:
    """Return a query for the batches that an earlier revision of the readers has read."""
    own = "coalesce((files ->> '$[0].layout.revision')::INTEGER, 1)"
    return f"SELECT batch FROM ledger.batches WHERE {own} < {revision:d}"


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


def any_resembles(db: sql.Connection, batch: Batch) -> bool:
    """Whether an earlier batch has its content, its identity, its file's name or dated folder."""
    query = """SELECT 1 FROM ledger.batches WHERE source = ?
        AND (hash = ? OR delivery = ? OR suffix(name, ?) OR prefix(name, ?::VARCHAR)) LIMIT 1"""
    name, folder = names.base(batch.name), names.dated_folder(batch.name)
    return bool(sql.rows(db, query, [batch.source, batch.hash, batch.delivery, name, folder]))


def in_folder(db: sql.Connection, source: str, folder: str) -> list[Batch]:
    """Return the landed batches whose names start with this folder's."""
    return select(db, "source = ? AND status = 'landed' AND prefix(name, ?)", source, folder)


def namesakes(
    db: sql.Connection, source: str, name: str | None, origin: list[str], former_name: str | None
) -> list[Batch]:
    """Return the last few live batches with this name and origin, the last loaded first."""
    if not name:
        return []
    chosen = f"""SELECT commit FROM ledger.batches
        WHERE source = $1 AND {sql.one_of("status", LIVE)}
        AND ({_ORIGIN} = $2 OR name = $3 OR (name = $4 AND {_ORIGIN} IS NULL))
        ORDER BY commit DESC LIMIT {_NAMESAKES}"""
    where = f"source = $1 AND commit IN ({chosen})"
    found = select(db, where, source, origin, former_name, names.shortened(name))
    return sorted(found, key=lambda old: -old.commit)


def read_another_way(db: sql.Connection, batch: Batch) -> list[Batch]:
    """Return the live batches with rows that a table of this one's name gave in another way."""
    if not batch.origin[1:]:
        return []
    bare = "lower(split_part({}, '.', -1))".format
    # Formats 1 and 2 recorded only a name, with the table as it was typed and then the value.
    respelled = """name <> $3 AND (lower(name) = lower($3)
        OR suffix(lower(name), '.' || lower($3)) OR suffix(lower($3), '.' || lower(name)))"""
    where = f"""source = $1 AND {sql.one_of("status", LIVE)} AND read > 0 AND CASE
        WHEN {_ORIGIN} IS NULL THEN {respelled}
        ELSE {_ORIGIN}[:3] <> $2[:3] AND {bare(f"{_ORIGIN}[2]")} = {bare("$2[2]")} END"""
    found = select(db, where, batch.source, batch.origin, batch.name)
    return [old for old in reversed(found) if not old.is_asking]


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


def family(db: sql.Connection, batch: Batch) -> list[Batch]:
    """Return the original of a batch and all its corrections, in the order they were loaded."""
    # A day that is corrected at every poll has a long line of them, so they come in one query.
    query = "SELECT batch, replaces FROM ledger.batches WHERE source = ? AND replaces IS NOT NULL"
    corrects = dict(sql.rows(db, query, [batch.source]))
    original = batch.replaces or batch.batch
    while original in corrects and original != batch.batch:
        original = corrects[original]
    names, newest = {original}, {original}
    while newest := {new for new, old in corrects.items() if old in newest} - names:
        names |= newest
    return sorted(find(db, batch=names), key=lambda member: member.commit)


def replaced_by(db: sql.Connection, batch: Batch) -> list[Batch]:
    """What a correction takes the place of: the original, and every earlier correction of it.

    That includes its own earlier versions that are still asking whether they are corrections.
    """
    if not batch.replaces:
        return []
    others = {old.batch: old for old in family(db, get(db, batch.replaces))}
    corrected = batch.question and batch.question.replaces
    for held in find(db, source=batch.source, status="held"):
        is_version = held.hash == batch.hash or held.name == batch.name or held.batch == corrected
        if is_version and held.question and held.question.batch in others:
            others[held.batch] = held
    earlier = [old for old in others.values() if not batch.commit or old.commit < batch.commit]
    return [old for old in earlier if old.status in LIVE]


def add(commit: Commit, batch: Batch) -> None:
    row = batch.model_dump(exclude={"rows"}) | batch.rows.model_dump() | {"commit": commit.number}
    row |= {name: json.dumps(row[name]) for name in ("files", "context")}
    commit.db.execute(
        f"INSERT INTO ledger.batches ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})",
        list(row.values()),
    )
