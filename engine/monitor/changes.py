"""From a survey to the work of one poll: the batches that are new, and those to revise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.inputs.user_table import Checksum, UserTable
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.monitors import Slice, TableState
from driftdesk.engine.monitor.survey import Survey

GONE = Checksum(0, "")


@dataclass(frozen=True)
class Changes:
    """The batches to look at, by their values of the batch expression."""

    new: dict[str | None, Checksum]
    revised: dict[str | None, Checksum]
    replaced: list[str | None]
    """The batches that were the whole table, until another took their place."""
    scheme: str
    """How the digests of rows are made now."""
    follows: bool
    """Whether an earlier poll has reached its end."""
    whole: bool
    """Whether the table is one batch, of which each state is a new one."""

    def in_place(self) -> Self:
        """Take a whole table's new state for its last batch, which a patch has mended."""
        if not (self.whole and self.new and self.replaced):
            return self
        revised = self.revised | {self.replaced[-1]: next(iter(self.new.values()))}
        return replace(self, new={}, revised=revised, replaced=[])

    def reconsidering(self, known: Mapping[str | None, Slice], open: Sequence[Incident]) -> Self:
        """Add the batches whose incident a change to another batch can end."""
        may_end = {"vanished_rows": self.new, "duplicates": self.revised}
        names = {name for i in open if may_end.get(i.finding.kind) for name in i.batches}
        more = {value: _checksum(slice) for value, slice in known.items() if slice.batch in names}
        return replace(self, revised=more | self.revised)


def changes_in(
    table: UserTable,
    contract: Contract,
    survey: Survey,
    known: Mapping[str | None, Slice],
    state: TableState,
    scheme: str,
    now: datetime,
) -> Changes:
    """Compare the checksums that the survey found with those that are known."""
    found = survey.found
    if found and not table.batch_by:
        same = [value for value, slice in known.items() if _checksum(slice) == found[None]]
        found = {same[-1] if same else f"state {len(known) + 1}": found[None]}
    elif not (known or found):  # An empty table is a batch of no rows.
        found = {None if table.batch_by else "state 1": GONE}
    revised = {}
    for value, slice in known.items():
        checksum = found.get(value, GONE if survey.complete else _checksum(slice))
        period_over = slice.open_until and slice.open_until <= now
        differs = checksum != _checksum(slice) or period_over or slice.scheme != scheme
        if differs and (slice.rows or checksum.rows):
            revised[value] = checksum
    new = {value: checksum for value, checksum in found.items() if value not in known}
    earlier = [
        value
        for value, slice in known.items()
        if slice.batch <= state.last_batch and slice.rows + slice.vanished
    ]
    arrived = bool(new) or any(slice.batch > state.last_batch for slice in known.values())
    emptied = not any(revised.get(value, known[value]).rows for value in earlier)
    # A table that was replaced by a far smaller one still waits for the keys that it lost.
    standing = [value for value in earlier if known[value].rows or not known[value].superseded]
    was_whole_table = len(standing) == 1 or contract.snapshot or not table.batch_by
    replaced = earlier if arrived and emptied and was_whole_table else []
    revised |= dict.fromkeys(replaced, GONE)
    return Changes(new, revised, replaced, scheme, bool(state.last_batch), not table.batch_by)


def _checksum(slice: Slice) -> Checksum:
    return Checksum(slice.rows, slice.checksum)
