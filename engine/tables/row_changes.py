"""What became of a monitored batch's rows since it was last read, and whether that is damage."""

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


@dataclass(frozen=True)
class RowChanges:
    """The rows that a batch has now, and how they differ from those that it should have."""

    now: Digests
    difference: Difference
    superseded: int = 0
    """How many rows gave way to a later batch, by a merge or a replace. They are not lost."""
    corrected: bool = False
    """Whether rows changed in a way that was meant."""

    @property
    def vanished(self) -> int:
        return len(self.difference.lost)

    @property
    def rewritten(self) -> int:
        return len(self.difference.changed_to)

    @property
    def expected(self) -> Digests:
        """The rows as they should be, so that damage shows until it is put right."""
        kept = digests.without(self.now, self.difference.changed_to)
        return moves.union([kept, self.difference.changed_from, self.difference.lost])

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

    def findings(self, contract: Contract, table: str) -> list[Finding]:
        """Report the rows that vanished or changed, unless the contract mutes that."""
        had = len(self.expected) - len(self.difference.gained) + self.superseded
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
