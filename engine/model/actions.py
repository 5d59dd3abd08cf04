"""What an operator can ask for. Each action can be previewed, and is one transaction."""

import hashlib
from datetime import datetime
from typing import Literal, TypeAlias

from pydantic import Field

from driftdesk.engine.model.fixes import Fix
from driftdesk.engine.model.report import STATES, BaselinePolicy, Report, Rows, State
from driftdesk.engine.model.values import Value


class Selection(Value):
    """Rows in a source's quarantine. Every condition that is given must hold."""

    batch: str | None = None
    field: str | None = None
    rule: str | None = None
    value: str | None = None
    search: str | None = None
    """Text in the payload, in any case."""
    rows: list[tuple[str, int]] | None = None
    """As batch and row."""
    any_of: list["Selection"] | None = None


class Replay(Value):
    """Change the contract, record repairs, and judge rows again: any of the three, at once."""

    source: str
    fix: Fix = Field(default_factory=Fix)
    text: str | None = None
    """A whole new contract, written over the version whose hash is `based_on`."""
    based_on: str | None = None
    replay: bool = True
    """False to change the contract and leave the rows where they are."""
    batches: list[str] | None = None
    """By default, every batch that is held or has rows in quarantine. Repairs need them named."""
    selection: Selection | None = None
    """Of a held batch, any selected row brings all of them."""
    onward: bool = False
    """Repair the first batch and every later one, those still to come included."""
    whole: bool = False
    """Judge landed rows again too. A repair always does."""
    accept: BaselinePolicy | None = None


class Discard(Value):
    """The selected rows. If only a held batch is named, all of it."""

    source: str
    selection: Selection


class Retract(Value):
    batch: str


class Undo(Value):
    commit: int


class StopRepair(Value):
    source: str
    repair: int


class Respond(Value):
    """To an incident. A note's text is the action's `why`."""

    incident: str
    response: Literal["acknowledged", "snoozed", "noted"]
    until: datetime | None = None


Action: TypeAlias = Replay | Discard | Retract | Undo | StopRepair | Respond


class BatchChange(Value):
    before: Rows
    report: Report

    def gained(self, state: State) -> int:
        return int(getattr(self.report.rows, state) - getattr(self.before, state))


class Outcome(Value):
    """What an action did, or in a preview would do."""

    source: str
    summary: str
    commit: int | None = None
    """None in a preview, and where there was nothing to do."""
    changed: bool = True
    contract_version: int | None = None
    diff: str = ""
    """Of the contract."""
    repairs: list[str] = Field(default=[])
    batches: list[BatchChange] = Field(default=[])
    """Each with its report, which says which rows stay behind and why."""
    collisions: int = 0
    """Rows that repeat a key: quarantined now, or already landed under a changed key."""
    consumers: list[str] = Field(default=[])
    """Those that read a field the action touches."""
    resolved: list[str] = Field(default=[])
    """Incidents."""
    basis: int = 0
    """The last commit that an operator made on the source before this one."""

    def gained(self, state: State) -> int:
        return sum(change.gained(state) for change in self.batches)

    @property
    def reports(self) -> list[Report]:
        return [change.report for change in self.batches]

    @property
    def token(self) -> str:
        """Equal for a preview and its confirmation, unless things changed in between."""
        moved = [(c.report.batch, c.report.status, [*map(c.gained, STATES)]) for c in self.batches]
        return hashlib.sha256(repr((self.basis, self.diff, moved)).encode()).hexdigest()[:16]
