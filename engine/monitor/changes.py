"""From a survey to the work of one run: the batches that are new, and those to revise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.monitors import Progress, Slice
from driftdesk.engine.monitor.survey import Survey
from driftdesk.engine.monitor.table import Table

_GONE = 0, ""


@dataclass(frozen=True)
class Changes:
    new: dict[str | None, tuple[int, str]]
    """The rows and the checksum of each, by its value."""
    revised: dict[str | None, tuple[int, str]]
    replaced: list[str | None]
    """The batches that were the whole table, until another took their place."""
    scheme: str
    follows: bool
    """Whether an earlier run has reached its end."""
    whole: bool
    """Whether the table is one batch, of which each state is a new one."""

    def in_place(self) -> Self:
        """A patch mends the batch that a whole table is, and does not bring another."""
        if not (self.whole and self.new and self.replaced):
            return self
        revised = self.revised | {self.replaced[-1]: next(iter(self.new.values()))}
        return replace(self, new={}, revised=revised, replaced=[])

    def reconsidering(self, known: Mapping[str | None, Slice], open: Sequence[Incident]) -> Self:
        """With the batches whose incident a change to another batch can end."""
        kinds = ["vanished_rows"] * bool(self.new) + ["duplicates"] * bool(self.revised)
        names = {name for each in open if each.finding.kind in kinds for name in each.batches}
        more = {value: (s.rows, s.checksum) for value, s in known.items() if s.batch in names}
        return replace(self, revised=more | self.revised)


def changes_in(
    table: Table,
    contract: Contract,
    survey: Survey,
    known: Mapping[str | None, Slice],
    progress: Progress,
    scheme: str,
    now: datetime,
) -> Changes:
    found = survey.found
    if found and not table.batch_by:
        same = [value for value, each in known.items() if (each.rows, each.checksum) == found[None]]
        found = {same[-1] if same else f"state {len(known) + 1}": found[None]}
    revised = {}
    for value, each in known.items():
        was = each.rows, each.checksum
        state = found.get(value, _GONE if survey.complete else was)
        over = each.open_until and each.open_until <= now
        if (state != was or over or each.scheme != scheme) and (each.rows or state[0]):
            revised[value] = state
    new = {value: state for value, state in found.items() if value not in known}
    earlier = [
        v for v, s in known.items() if s.batch <= progress.last_batch and s.rows + s.vanished
    ]
    arrived = bool(new) or any(each.batch > progress.last_batch for each in known.values())
    emptied = all(not revised.get(value, (known[value].rows,))[0] for value in earlier)
    replaces = (
        arrived and emptied and (len(earlier) == 1 or contract.snapshot or not table.batch_by)
    )
    replaced = earlier if replaces else []
    revised |= dict.fromkeys(replaced, _GONE)
    return Changes(new, revised, replaced, scheme, bool(progress.last_batch), not table.batch_by)
