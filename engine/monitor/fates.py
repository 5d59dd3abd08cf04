"""What became of a batch's rows since it was last read, and whether that is damage."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.ledger import moves
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.wording import counted, percent
from driftdesk.engine.monitor import digests
from driftdesk.engine.monitor.digests import Difference, Digests

KINDS = ("vanished_rows", "rewritten_rows")


@dataclass(frozen=True)
class Fates:
    now: Digests
    difference: Difference
    superseded: int = 0
    """Rows that gave way to a later batch, by a merge or a replace. They do not count as lost."""
    mended: bool = False
    """Whether rows changed in a way that was meant."""

    @property
    def vanished(self) -> int:
        return len(self.difference.lost)

    @property
    def rewritten(self) -> int:
        return len(self.difference.changed_to)

    @property
    def reference(self) -> Digests:
        """The rows as they should be, so that damage shows until it is put right."""
        kept = digests.without(self.now, self.difference.changed_to)
        return moves.union([kept, self.difference.changed_from, self.difference.lost])

    def superseding(self, later: Digests | None) -> Self:
        """By the rows of later batches that have their keys, or with None by any."""
        lost = self.difference.lost
        left = (
            lost[:0] if later is None else lost[~np.isin(digests.keys(lost), digests.keys(later))]
        )
        difference = replace(self.difference, lost=left)
        return replace(
            self, difference=difference, superseded=self.superseded + len(lost) - len(left)
        )

    def excusing(self, *, vanished: int = 0, rewritten: int = 0) -> Self:
        """Without the kinds of change of which there are no more than were meant."""
        difference, none = self.difference, moves.NO_ROWS
        if self.vanished <= vanished:
            difference = replace(difference, lost=none)
        if self.rewritten <= rewritten:
            difference = replace(difference, changed_from=none, changed_to=none)
        mended = self.mended or 0 < self.rewritten <= rewritten
        return replace(self, difference=difference, mended=mended)

    def findings(self, contract: Contract, table: str) -> Iterator[Finding]:
        had = len(self.reference) - len(self.difference.gained) + self.superseded

        def share(rows: int) -> str:
            return f"{counted(rows, 'row')} ({percent(rows / max(had, rows))})"

        if self.vanished:
            yield Finding(
                kind="vanished_rows",
                severity="critical",
                message=f"{share(self.vanished)} of this batch have vanished from {table}.",
                expected=counted(had, "row"),
                observed=counted(len(self.now), "row"),
                rows=self.vanished,
                action="Find what deleted them. Putting them back resolves this, and if they were"
                " meant to go, dismiss it."
                + " If the table is merged, give the contract its key."
                * (not contract.key),
            )
        if self.rewritten:
            yield Finding(
                kind="rewritten_rows",
                severity="warn",
                message=f"{share(self.rewritten)} of this batch changed in {table} after landing.",
                rows=self.rewritten,
                action="Find what updated them, and dismiss this if it was meant. If rows are"
                " merged in place, set on_repeat: latest.",
            )
