"""Numbered commits: the audit log that every write belongs to."""

import getpass
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from pydantic import Field

from driftdesk.engine.model.diff import LandedDiff
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import Report
from driftdesk.engine.model.sentence import Text
from driftdesk.engine.model.values import Value
from driftdesk.engine.system import sql

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

UNDONE = "commit IN (SELECT undoes FROM ledger.commits WHERE undoes IS NOT NULL)"
ACTED_ON = """(SELECT batch, commit FROM ledger.moves WHERE validated_in IS NOT NULL UNION (
    SELECT batch, commit FROM ledger.reports
    EXCEPT SELECT batch, commit FROM ledger.moves WHERE validated_in IS NULL))"""
"""Each batch with each commit that changed it, other than by choosing again for its rows' keys."""


class LogEntry(Value):
    commit: int
    at: datetime
    actor: str
    action: str
    source: str | None
    summary: Text
    why: str | None
    undoes: int | None = None
    undone: bool = False
    landed_diff: LandedDiff | None = None
    snoozed_until: datetime | None = Field(default=None, exclude=True)


class _Details(Value):
    summary: Text
    landed_diff: LandedDiff | None = None
    snoozed_until: datetime | None = None


@dataclass(frozen=True)
class Author:
    """Who asks for a write, and why."""

    why: str | None = None
    actor: str | None = None
    quiet: bool = False
    """Raise no alerts."""

    @property
    def name(self) -> str:
        named = self.actor or os.environ.get("DRIFTDESK_USER") or os.environ.get("SUDO_USER")
        try:
            return named or getpass.getuser()
        except (KeyError, OSError):
            return f"uid {os.getuid()}"


@dataclass
class Commit:
    """A commit being made. Its number is only taken if `finish` is called."""

    db: sql.Connection
    source: str
    author: Author
    number: int
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    steps: int = 0
    """How many moves of rows it has logged."""
    reports: dict[str, Report] = field(default_factory=dict)
    """The reports that it has saved, by batch."""
    contract_text: str | None = None
    """The contract's new version, which goes to its file unless this is a dry run."""
    moved: set[str] = field(default_factory=set)
    """The batches whose rows it has moved."""
    rekeyed: bool = False
    """Whether its contract changes which of the rows with one key lands."""
    contested_keys: list["NDArray[np.int64]"] = field(default_factory=list)
    freed_keys: list["NDArray[np.int64]"] = field(default_factory=list)
    """The hashes of the keys that have gained or lost a candidate, until they are settled."""
    left_landing: str | None = None
    """A temporary table of the rows that it has taken out of landing."""
    landed_briefly: int = 0
    """How many rows it has both put into landing and taken out again, which nobody ever sees."""
    snoozed_until: datetime | None = None
    """The end of its snooze, which applies again if a later snooze is undone."""

    def finish(
        self, action: str, summary: str, undoes: int | None = None, diff: LandedDiff | None = None
    ) -> None:
        who = self.number, self.at, self.author.name, action, self.source or None
        details = _Details(
            summary=summary, landed_diff=diff or None, snoozed_until=self.snoozed_until
        ).to_ledger()
        self.db.execute(
            "INSERT INTO ledger.commits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [*who, str(summary), self.author.why, undoes, details],
        )


def begin(db: sql.Connection, source: str, author: Author) -> Commit:
    return Commit(db, source, author, last_commit(db) + 1)


def last_commit(db: sql.Connection, made_by: datetime | None = None) -> int:
    """Return the number of the last commit, or of the last one that was made by some time."""
    query = "SELECT coalesce(max(commit), 0) FROM ledger.commits"
    if made_by:
        return int(sql.scalar(db, f"{query} WHERE made_at <= ?", [made_by]))
    return int(sql.scalar(db, query))


def select(
    db: sql.Connection, where: str, *parameters: object, limit: int = 1000
) -> list[LogEntry]:
    """Newest first. Outside the ledger, use the functions below."""
    found = sql.records(
        db,
        f"""SELECT * RENAME (made_at AS "at"),
            {UNDONE} AS undone
        FROM ledger.commits WHERE {where} ORDER BY commit DESC LIMIT {limit:d}""",
        parameters,
    )
    return [LogEntry.from_ledger(row | json.loads(row["details"] or "{}")) for row in found]


def get(db: sql.Connection, number: int) -> LogEntry:
    if found := select(db, "commit = ?", number):
        return found[0]
    raise DriftdeskError(f"There is no commit {number}. `driftdesk log` lists them.")


def recent(
    db: sql.Connection, source: str | None, limit: int, *, text: str = "", loads: bool = True
) -> list[LogEntry]:
    """Only those that mention `text`. Without `loads`, ingests are left out."""
    where = """($1::VARCHAR IS NULL OR source = $1) AND ($2 OR action NOT IN ('ingest', 'monitor'))
        AND contains(lower(concat_ws(' ', actor, action, source, summary, why)), lower($3))"""
    return select(db, where, source, loads, text, limit=limit)


def in_effect(
    db: sql.Connection, source: str, actions: Iterable[str], limit: int = 10**9
) -> list[LogEntry]:
    """The source's commits of these kinds that have not been undone."""
    where = f"source = ? AND {sql.one_of('action', actions)} AND NOT {UNDONE}"
    return select(db, where, source, limit=limit)


def last_by_operator(db: sql.Connection, source: str) -> int:
    unattended = [
        "ingest",
        "monitor",
        "overdue",
        "inbox",
        "prune",
        "publish",
        "blocked",
        "upgrade",
        "verify",
    ]
    where = f"source = ? AND NOT {sql.one_of('action', unattended)}"
    return max((entry.commit for entry in select(db, where, source, limit=1)), default=0)


def acted_on(db: sql.Connection, commit: int) -> list[str]:
    return sql.column(db, f"SELECT batch FROM {ACTED_ON} WHERE commit = ?", [commit])


def building_on(
    db: sql.Connection, entry: LogEntry, changed: Iterable[str], retracted: Iterable[str]
) -> Iterator[tuple[LogEntry, str]]:
    """Later commits that depend on this one, each with how.

    `changed` names its batches, and `retracted` the deliveries of those that it took out.
    """
    own = sql.column(db, "SELECT id FROM ledger.repairs WHERE commit = ?", [entry.commit])
    repaired = " OR ".join(["false", *(f"json_exists(repairs, '/{id:d}')" for id in own)])
    same = sql.one_of("batch", changed)
    uses = {
        "changed the same batches": f"SELECT commit FROM {ACTED_ON} WHERE {same}",
        "loaded the same delivery again": f"""SELECT commit FROM ledger.batches
            WHERE {sql.one_of("delivery", retracted)} AND status <> 'retracted'""",
        "used its repair": f"""SELECT commit FROM ledger.reports SEMI JOIN {ACTED_ON}
            USING (batch, commit) WHERE commit > $1 AND ({repaired})""",
    }
    later = f"commit > $1 AND source = $2 AND undoes IS NULL AND NOT {UNDONE}"
    for how, using in uses.items():
        for found in select(db, f"{later} AND commit IN ({using})", entry.commit, entry.source):
            yield found, how
