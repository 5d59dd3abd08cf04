"""What people have let stand in a monitored table, from which its later changes then count."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

from driftdesk.engine.ledger import findings
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.monitors import Slice
from driftdesk.engine.model.earlier_state import EarlierState
from driftdesk.engine.pipeline.observed import OF_EARLIER_ROWS
from driftdesk.engine.pipeline.own_profile import CONVERSIONS
from driftdesk.engine.system import sql
from driftdesk.engine.tables import row_changes


@dataclass(frozen=True)
class Answers:
    """The kinds of each batch's findings, by whether a person has dismissed or accepted them."""

    answered: dict[str, set[str]]
    unanswered: dict[str, set[str]]

    @classmethod
    def read(cls, db: sql.Connection, source: str) -> Self:
        answers = cls(defaultdict(set), defaultdict(set))
        for entry in findings.of_source(db, source):
            kinds = answers.answered if entry.dismissed or entry.accepted else answers.unanswered
            kinds[entry.batch].add(entry.cause.kind)
        return answers

    def that_start_afresh(self, batch: str) -> set[str]:
        """Return the kinds of damage to the batch's rows that no longer count."""
        answered = self.answered[batch]
        # A conversion is reported in place of the rewrite that it explains, and answered for both.
        if answered & {*CONVERSIONS} and "rewritten_rows" not in self.unanswered[batch]:
            answered = answered | {"rewritten_rows"}
        return answered & {*row_changes.KINDS}

    def earlier_state(self, slice: Slice, batch: Batch, *, rewritten: bool) -> EarlierState:
        """Return the batch's last state before any change that still waits for an answer."""
        answered, unanswered = self.answered[batch.batch], self.unanswered[batch.batch]
        in_doubt = unanswered & {*OF_EARLIER_ROWS} or not answered & {
            *OF_EARLIER_ROWS,
            "rewritten_rows",
        }
        if slice.earlier and in_doubt:
            return slice.earlier.but(rewritten=slice.earlier.rewritten or rewritten)
        return EarlierState(batch=batch.batch, profiled_in=batch.profiled_in, rewritten=rewritten)
