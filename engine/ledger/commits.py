"""Numbered commits: the audit log that every write belongs to."""

import getpass
import os
from dataclasses import dataclass, field
from datetime import UTC, datetime

from driftdesk.engine.model.values import Value
from driftdesk.engine.system import sql


class LogEntry(Value):
    commit: int
    at: datetime
    actor: str
    action: str
    source: str | None
    summary: str
    why: str | None
    undoes: int | None = None
    undone: bool = False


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

    def finish(self, action: str, summary: str, undoes: int | None = None) -> None:
        author, source = self.author, self.source or None
        self.db.execute(
            "INSERT INTO ledger.commits VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [self.number, self.at, author.name, action, source, summary, author.why, undoes],
        )


def begin(db: sql.Connection, source: str, author: Author) -> Commit:
    return Commit(db, source, author, last_commit(db) + 1)


def last_commit(db: sql.Connection) -> int:
    return int(sql.scalar(db, "SELECT coalesce(max(commit), 0) FROM ledger.commits"))


def entries(
    db: sql.Connection, where: str, *parameters: object, limit: int = 1000
) -> list[LogEntry]:
    """Newest first."""
    found = sql.records(
        db,
        f"""SELECT * RENAME (made_at AS "at"),
            commit IN (SELECT undoes FROM ledger.commits WHERE undoes IS NOT NULL) AS undone
        FROM ledger.commits WHERE {where} ORDER BY commit DESC LIMIT {limit:d}""",
        parameters,
    )
    return [LogEntry(**entry) for entry in found]
