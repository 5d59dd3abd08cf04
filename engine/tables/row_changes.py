"""What became of a monitored batch's rows since it was last read, and whether that is damage."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.ledger import moves
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding
from driftdesk.engine.tables import digests
from driftdesk.engine.tables.digests import Difference, Digests

KINDS = ("vanished_rows", "rewritten_rows")
_DIGEST_BITS = 48
_BULK_SHARE = 0.2
_FEWEST_IN_BULK = 10


@dataclass(frozen=True)
class RecordedRows:
    """The digests of a batch's rows at the last look, with the damage that stood then."""

    intact: Digests
    lost: Digests
    changed_from: Digests
    changed_to: Digests

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        groups, own = np.divmod(digests.unpack(packed), 2**_DIGEST_BITS)
        return cls(*(own[groups == group] for group in range(4)))

    def pack(self) -> bytes:
        """Store the number of each digest's group in the bits above it."""
        groups = (self.intact, self.lost, self.changed_from, self.changed_to)
        return digests.pack(moves.union(own + (n << _DIGEST_BITS) for n, own in enumerate(groups)))

    @property
    def seen(self) -> Digests:
        """The rows that were in the table."""
        return moves.union([self.intact, self.changed_to])

    def expected(self, answered: Collection[str]) -> Digests:
        """Return the rows as they should be. Damage of the `answered` kinds has been let stand."""
        changed = self.changed_to if "rewritten_rows" in answered else self.changed_from
        lost = moves.NO_ROWS if "vanished_rows" in answered else self.lost
        return moves.union([self.intact, changed, lost])


@dataclass(frozen=True)
class RowChanges:
    """The rows that a batch has now, and how they differ from those that it should have."""

    now: Digests
    difference: Difference
    superseded: int = 0
    """How many rows gave way to a later batch, by a merge or a replace. They are not lost."""
    corrected: bool = False
    """Whether rows changed in a way that was meant."""
    answered: Collection[str] = ()
    """The kinds of finding that a person had let stand, so that any of them now is a new one."""
    given_up: int = 0
    """How many lost rows are no longer waited for because of that."""

    @property
    def vanished(self) -> int:
        return len(self.difference.lost)

    @property
    def rewritten(self) -> int:
        return len(self.difference.changed_to)

    @property
    def to_record(self) -> RecordedRows:
        """The rows together with their damage, so that it shows until it is put right."""
        changes = self.difference
        intact = digests.without(self.now, changes.changed_to)
        return RecordedRows(intact, changes.lost, changes.changed_from, changes.changed_to)

    def replaced_by(self, table: Digests, had: int, *, lost_before: bool) -> Self:
        """Count a whole table's rows as superseded by its next state, unless keys left in bulk.

        A table with none of its keys is another delivery, and one that has not shrunk has only
        moved on. Keys that were `lost_before` stay lost until most are back.
        """
        missing, bulk = self.superseded_by(table), max(_BULK_SHARE * had, _FEWEST_IN_BULK)
        shrank = lost_before or had - len(table) >= bulk
        return missing if shrank and bulk <= missing.vanished < had else self.superseded_by(None)

    def superseded_by(self, later: Digests | None) -> Self:
        """Count the lost rows whose keys `later` has as superseded. None stands for all keys."""
        lost, still_lost = self.difference.lost, moves.NO_ROWS
        if later is not None:
            still_lost = lost[~np.isin(digests.keys(lost), digests.keys(later))]
        difference = replace(self.difference, lost=still_lost)
        superseded = self.superseded + len(lost) - len(still_lost)
        return replace(self, difference=difference, superseded=superseded)

    def without_intended(self, *, vanished: int, rewritten: int) -> Self:
        """Leave out each kind of change that is in no more rows than were meant to have it."""
        difference = self.difference
        if self.vanished <= vanished:
            difference = replace(difference, lost=moves.NO_ROWS)
        if self.rewritten <= rewritten:
            difference = replace(difference, changed_from=moves.NO_ROWS, changed_to=moves.NO_ROWS)
        corrected = self.corrected or 0 < self.rewritten <= rewritten
        return replace(self, difference=difference, corrected=corrected)

    def findings(self, contract: Contract, table: str, left_before: int) -> list[Finding]:
        """Report the rows that vanished or changed, unless the contract mutes that."""
        gone = self.vanished + self.superseded + self.given_up + left_before
        had = len(self.now) - len(self.difference.gained) + gone
        found = []
        if self.vanished:
            cause = catalogue.monitored.vanished_rows(
                table, self.vanished, had, len(self.now), keyed=bool(contract.key)
            )
            found.append(catalogue.finding(cause, "vanished_rows", "critical", rows=self.vanished))
        if self.rewritten:
            cause = catalogue.monitored.rewritten_rows(table, self.rewritten, had)
            found.append(catalogue.finding(cause, "rewritten_rows", "warn", rows=self.rewritten))
        return [finding for finding in found if not contract.drift.mutes(finding.kind, [])]
