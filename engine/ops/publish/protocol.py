"""The interface to where rows are published."""

from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from driftdesk.engine.ledger.publications import LandedBatch
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.values import Value
from driftdesk.engine.system import sql

ALL_ROWS = "all its rows"
"""What a copy has lost when not even its mark is left."""


class Mark(Value):
    """What a copy holds. It is kept with the copy, and changes together with its rows."""

    workspace: datetime
    """When its first commit was made, which tells workspaces apart."""
    commit: int
    made_at: datetime
    """Tells this commit from another of its number, in a workspace restored from a backup."""
    columns: dict[str, str]
    """Empty for a copy whose rows each name their own, so that a new one rewrites nothing."""
    key: list[str]
    snapshot: bool = False
    latest: str | None = None
    """For a snapshot, the batch that `current` shows."""


@dataclass(frozen=True)
class Change:
    """What to publish: a source's landed rows, and the mark that the copy will then have."""

    source: str
    table: str
    """The landed rows, as a relation."""
    since: int | None
    """The commit that the copy holds. None where all of it must be written."""
    mark: Mark


class Destination(Protocol):
    """A place that holds one source's published copy."""

    @property
    def mark(self) -> Mark | None:
        """What the copy holds now, or None if there is no copy yet."""

    def damage(self, batches: list[LandedBatch], *, count_rows: bool) -> list[str]:
        """Name what has been removed, emptied or changed in size, which `stage` then writes again.

        The copy should have every row of `batches`. Unless `count_rows` is set, the answer must
        not take longer for a table with more rows.
        """

    def stage(self, db: sql.Connection, change: Change) -> int:
        """Write the change to local files, and return how many rows they hold.

        This is called under the warehouse's lock, and changes nothing that readers see.
        """

    def commit(self, db: sql.Connection, change: Change) -> None:
        """Show all of the staged change to readers at once. The warehouse is closed by now."""


def not_ours(what: object) -> DriftdeskError:
    """Return the error for a destination that something other than driftdesk wrote."""
    return DriftdeskError(
        f"{what} exists, and driftdesk was not the last to write it. Publish somewhere else, or"
        " remove it."
    )
