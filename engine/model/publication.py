"""Consumers' copies of a source: what one run published, and how far each is behind."""

from datetime import datetime

from driftdesk.engine.model.values import Value


class Published(Value):
    source: str
    destination: str
    since: int | None
    """The commit that the copy held before. None where all of it was written."""
    commit: int
    rows: int
    """How many were written, those of rewritten and merged files included."""


class Publication(Value):
    destination: str
    commit: int | None
    """The last that is known to be published."""
    commits_behind: int
    """Those since, that changed landed rows or the contract."""
    behind_since: datetime | None
    problem: str | None
    """Why the last attempt failed."""
