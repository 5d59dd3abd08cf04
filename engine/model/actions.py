"""What an operator can ask for. Each action can be previewed, and is one transaction."""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Self, TypeAlias

from pydantic import Field

from driftdesk.engine.model.diff import LandedDiff
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.fixes import Edit, Repair
from driftdesk.engine.model.report import STATES, BaselinePolicy, Report, Rows, State, batch_id
from driftdesk.engine.model.sentence import Text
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

    @classmethod
    def of(cls, batch: str | None, rows: Sequence[int] = (), **options: str | None) -> Self:
        """From a command's options, where `rows` are numbers within the batch."""
        if rows and not batch:
            raise DriftdeskError("--row needs --batch: rows are numbered within their batch.")
        name = batch_id(batch) if batch else None
        return cls.model_validate(
            options | {"batch": name, "rows": [(name, n) for n in rows] or None}
        )


class EditContract(Value):
    """Make one new version of a contract, from edits or from a whole new text."""

    source: str
    edits: list[Edit] = Field(default=[])
    text: str | None = None
    based_on: str | None = None
    """The hash of the version that `text` was written over."""
    replay: bool = False
    """Also replay the source's quarantined rows and held batches."""
    landed: bool = False
    """Give the edits to landed rows too."""
    since: datetime | None = None
    """Only to those that arrived from then on."""

    @property
    def name(self) -> str:
        """For the audit log."""
        return "approve" if {edit.op for edit in self.edits} == {"approve"} else "edit"


class RepairRows(Value):
    source: str
    repairs: dict[str, list[Repair]]
    """By batch."""
    edits: list[Edit] = Field(default=[])
    """Changes to the contract that belong to the same fix."""
    stops: list[int] = Field(default=[])
    """The numbers of onward repairs to end first."""
    onward: bool = False
    """Give the first batch's repairs to every later one, those still to come included."""

    @property
    def steps(self) -> list[Repair]:
        return list(dict.fromkeys(step for steps in self.repairs.values() for step in steps))


class Accept(Value):
    source: str
    batches: list[str]
    policy: BaselinePolicy = "join"
    replaces: str | None = None
    """For a batch that asks whether to add or replace, the one whose place it takes."""


class Replay(Value):
    source: str
    batches: list[str] | None = None
    """By default, every batch that is held or has rows in quarantine."""
    selection: Selection | None = None
    """Of a held batch, any selected row brings all of them."""
    whole: bool = False
    """Validate landed rows again too."""

    @classmethod
    def of(cls, source: str, chosen: Selection, whole: bool) -> Self:
        batches, some = [chosen.batch] if chosen.batch else None, chosen != Selection()
        return cls(source=source, batches=batches, selection=chosen if some else None, whole=whole)


class Discard(Value):
    """The selected rows. If only a held batch is named, all of it."""

    source: str
    selection: Selection

    @classmethod
    def of(cls, source: str, chosen: Selection, everything: bool) -> Self:
        if chosen == Selection() and not everything:
            raise DriftdeskError("Say which rows, such as --batch ID or --field NAME, or --all.")
        return cls(source=source, selection=chosen)


class Retract(Value):
    batch: str


class Undo(Value):
    commit: int


class StopRepair(Value):
    source: str
    repair: int


class Respond(Value):
    """To an incident. A note's text, or the reason to dismiss it, is the action's `why`."""

    incident: str
    response: Literal["acknowledged", "snoozed", "noted", "dismissed"]
    until: datetime | None = None
    whole_batch: bool = False
    """Acknowledge the other incidents of its batch too."""


Revalidating: TypeAlias = EditContract | RepairRows | Accept | Replay
"""The actions that can read rows from the archive and validate them again."""
Action: TypeAlias = Revalidating | Discard | Retract | Undo | StopRepair | Respond

ANSWERS = ("acknowledge", "snooze", "note")
"""The commits that only answer an incident, and change neither rows nor a contract."""
UNDOABLE = (
    "ingest",
    "approve",
    "edit",
    "replay",
    "repair",
    "accept",
    "discard",
    "retract",
    "dismiss",
    *ANSWERS,
)
"""By their names in the audit log."""


class BatchChange(Value):
    before: Rows
    report: Report

    def gained(self, state: State) -> int:
        return int(getattr(self.report.rows, state) - getattr(self.before, state))


class Outcome(Value):
    """What an action did, or in a preview would do."""

    source: str
    summary: Text
    commit: int | None = None
    """None in a preview, and where there was nothing to do."""
    changed: bool = True
    contract_version: int | None = None
    diff: str = ""
    """Of the contract."""
    repairs: list[Text] = Field(default=[])
    landed_diff: LandedDiff = Field(default_factory=LandedDiff)
    notes: list[str] = Field(default=[])
    """What it left as it was, and how to reach that too."""
    sql: str | None = None
    """For a monitored source, the statements that make the change in its database."""
    sql_file: str | None = None
    """Where they were saved, if it is left to a person to run them."""
    batches: list[BatchChange] = Field(default=[])
    """Each with its report, which says which rows stay behind and why."""
    collisions: int = 0
    """Rows that repeat a key: quarantined now, or already landed under a changed key."""
    consumers: list[str] = Field(default=[])
    """Those that read a field the action touches."""
    resolved: list[str] = Field(default=[])
    """Incidents."""
    opened: list[str] = Field(default=[], exclude=True)
    """The incidents that it opens, or opens again."""
    basis: int = Field(default=0, exclude=True)
    """The last commit that an operator made on the source before this one."""

    contract_hash: str = Field(default="", exclude=True)

    def gained(self, state: State) -> int:
        return sum(change.gained(state) for change in self.batches)

    @property
    def reports(self) -> list[Report]:
        return [change.report.with_diff(self.landed_diff) for change in self.batches]

    @property
    def token(self) -> str:
        """Equal for a preview and its confirmation, unless things changed in between."""
        moved = [(c.report.batch, c.report.status, [*map(c.gained, STATES)]) for c in self.batches]
        landed = self.landed_diff.describe()
        return (
            hashlib.sha256(repr((self.basis, moved, landed)).encode()).hexdigest()[:16]
            + self.contract_hash
        )


def baseline_policy(new_normal: bool, once: bool) -> BaselinePolicy:
    if new_normal and once:
        raise DriftdeskError("A batch is the new normal or a one-off, not both. Choose one.")
    return "new_normal" if new_normal else "once" if once else "join"
