"""What driftdesk says about a batch. These models are public, and stored in the ledger."""

from datetime import datetime
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from pydantic import Field, SerializationInfo, SerializerFunctionWrapHandler, model_serializer
from pydantic.json_schema import SkipJsonSchema

from driftdesk.engine.model.diff import LandedDiff
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.fixes import Fix
from driftdesk.engine.model.sentence import Text
from driftdesk.engine.model.values import STORED, Value
from driftdesk.engine.model.wording import counted, printable

Severity: TypeAlias = Literal["info", "warn", "critical"]
Status: TypeAlias = Literal["landed", "held", "skipped", "discarded", "retracted", "observed"]
State: TypeAlias = Literal["landed", "quarantined", "held", "discarded", "retracted"]
BaselinePolicy: TypeAlias = Literal["join", "new_normal", "once"]
"""What the baseline does with an accepted batch: take it in, restart from it, or leave it out."""
Doubt: TypeAlias = Literal[
    "old_file", "id", "dated", "rows", "respelled", "regrouped", "renamed", "elsewhere", "folder"
]
"""Why a delivery may either add to an earlier batch or replace it."""
NEVER_REPLACED_UNASKED: tuple[Doubt, ...] = ("regrouped", "elsewhere", "folder")
"""`redelivery: replace` does not answer these, as the earlier batch may be for other data."""

FRESHNESS = "freshness"
"""The name of the check that the contract's setting of that name declares."""
ColumnFate: TypeAlias = Literal["dropped", "renamed", "retyped", "relabelled"]

CHANGED_COLUMNS = "changed_columns"
"""The kind of the incident for a table whose catalog has changed."""
MISPLACED = "misplaced_values"
"""The kind of the finding for a sensitive field's values in another field."""
UNREADABLE_TOPIC = "unreadable_topic"
LOST_MESSAGES = "lost_messages"
"""The kinds of a topic's own incidents. Only a person can end the second."""
STUCK = ("unloaded_file", "unreadable_table", UNREADABLE_TOPIC)
"""The kinds of incident for an input that cannot be read, which last as long as their cause."""
CHECK_RULE = "rule:"
"""In a quarantined row's reason, what comes before the name of one of the contract's checks."""
REJECTED = "their reason"
"""Stands for the field, in the reason that a team's own quarantine table gives for a row."""
LIVE: tuple[Status, ...] = ("landed", "held")
"""The statuses of a batch that has been neither discarded nor retracted."""
SENTENCES = ("message", "expected", "observed", "action")
"""The fields of a finding that the catalogue words."""
SEVERITIES: tuple[Severity, ...] = ("info", "warn", "critical")
STATES: tuple[State, ...] = ("landed", "quarantined", "held", "discarded", "retracted")


def batch_id(name: str | int) -> str:
    """Return a batch's full id: `42` and `b-42` also name b-000042."""
    return f"b-{str(name).removeprefix('b-').zfill(6)}"


class Rows(Value):
    """Where a batch's rows are. `read` is always the sum of the rest."""

    read: int = 0
    landed: int = 0
    quarantined: int = 0
    held: int = 0
    discarded: int = 0
    retracted: int = 0

    def describe(self) -> str:
        """Say where the rows are, as in `240 rows: 238 landed, 2 quarantined`."""
        counts = self.model_dump(exclude={"read"})
        places = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
        total = counted(self.read, "row")
        return f"{total}: {places}" if places else total


class Segment(Value):
    """The rows of a batch in which `field` has `value`."""

    field: str
    value: str


class Example(Value):
    row: int
    values: dict[str, str | None]


# Ordinary words for the rules and the kinds whose own names do not explain themselves.
_BROKEN_RULES = {
    "absent": "missing value",
    "cut_off": "cut-off value",
    "empty": "empty value",
    "halt_above": "batch still held",
    "malformed": "row that cannot be read",
    "max": "value too high",
    "min": "value too low",
    "null": "null value",
    "pattern": "badly formed value",
    "rejected": "row that your loader rejected",
    "repeated_hour": "time with two meanings",
    "type": "wrong type",
    "values": "value not on the list",
}
_KINDS = {
    "constant": "stuck value",
    "distribution": "shift of values",
    "duplicates": "repeat of rows",
    "fan_out": "double match",
    "stale": "delivery of old data",
    "unevaluated": "check that could not run",
    "unreconciled": "mismatch of totals",
    "volume": "change of row count",
}


class Cause(NamedTuple):
    """Equal for the findings, across batches, that make one incident."""

    kind: str
    check: str | None
    fields: tuple[str, ...]

    def describe(self) -> str:
        if self.kind == "metric":
            return f"metric {self.check}"
        if self.kind == "violation" and self.check:
            what = _BROKEN_RULES.get(self.check, f"broken rule {self.check}")
        else:
            what = _KINDS.get(self.kind, self.kind.replace("_", " "))
        return f"{what} in {', '.join(self.fields)}" if self.fields else what


class Explanation(Value):
    """What a finding found, as data. The catalogue makes these, and turns them into words."""

    cause: str
    """The name of a cause in the catalogue, such as `units.flipped_sign`."""
    values: dict[str, Any]
    """That cause's arguments, as JSON values. They are not masked."""
    remarks: dict[str, dict[str, Any]] = Field(default={})
    """The names and the arguments of the remarks that were made later, in order."""


class Finding(Value):
    """One diagnosed change in a batch."""

    kind: str
    severity: Severity
    fields: list[str] = Field(default=[])
    also: list[str] = Field(default=[])
    """Further fields that changed for the same cause."""
    message: Text
    segment: Segment | None = None
    expected: Text | None = None
    observed: Text | None = None
    rows: int | None = None
    """How many rows are affected."""
    quarantined: int = 0
    """How many of the batch's quarantined rows this finding accounts for."""
    values: list[str] | None = None
    factor: float | None = None
    """New over old."""
    hours: float | None = None
    examples: list[Example] = Field(default=[])
    action: Text | None = None
    """What to do next, as a sentence."""
    fix: Fix | None = None
    check: str | None = None
    """The name of the contract's rule or check that failed."""
    owner: str | None = None
    runbook: str | None = None
    accepted: bool = False
    explanation: SkipJsonSchema[Explanation | None] = Field(default=None, exclude=True, repr=False)
    """Kept in the ledger, and never shown. Formats 1 and 2 stored none."""

    def but(self, **changes: Any) -> Self:
        """Return a changed copy. One with other words, such as masked ones, has no explanation."""
        if not changes.keys().isdisjoint(SENTENCES):
            changes.setdefault("explanation", None)
        return super().but(**changes)

    def __eq__(self, other: object) -> bool:
        """Compare all but the explanation, so that a finding stored without one is not new."""
        if not isinstance(other, Finding):
            return NotImplemented
        return vars(self) | {"explanation": None} == vars(other) | {"explanation": None}

    # A return type would take the place of the fields in the model's JSON schema.
    @model_serializer(mode="wrap")
    def _dump(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo):  # type: ignore[no-untyped-def]
        fields = dump(self)
        if self.explanation and info.context == STORED:
            fields["explanation"] = self.explanation.model_dump(exclude_defaults=True)
        return fields

    @property
    def alarming(self) -> bool:
        return self.severity != "info" and not self.accepted

    @property
    def holds(self) -> bool:
        return self.severity == "critical" and not self.accepted

    @property
    def named(self) -> list[str]:
        """List all the fields that it is about."""
        return [*self.fields, *self.also]

    def continues(self, earlier: "Finding") -> bool:
        """Tell whether it is the same fault in a batch, though in more of its fields or fewer."""
        same_test = (self.kind, self.check) == (earlier.kind, earlier.check)
        return self.cause == earlier.cause or (same_test and bool({*self.named} & {*earlier.named}))

    @property
    def subjects(self) -> list[str]:
        """Return the values that each have their own start, and so their own incident."""
        return (self.values or []) if self.kind in ("new_value", "vanished_value") else []

    @property
    def cause(self) -> Cause:
        return Cause(self.kind, self.check, tuple(self.fields))


class Violation(Value):
    """The rows of a batch that break one rule of one field, with the commonest values."""

    field: str | None
    rule: str
    message: str
    rows: int
    values: dict[str, int] = Field(default={})
    distinct: int = 0
    drafted: bool = False
    """Whether `infer` wrote the rule, and nobody has changed it since."""
    examples: list[Example] = Field(default=[])

    @property
    def check(self) -> str | None:
        """Return the name of the check that was broken, unless it was a field's own rule."""
        return self.rule.removeprefix(CHECK_RULE) if self.rule.startswith(CHECK_RULE) else None


class Metric(Value):
    """One of the contract's metrics over a batch."""

    name: str
    value: float | None
    usual: float | None = None


class BatchHeld(DriftdeskError):
    """A batch is held, and the caller has asked to be stopped by that. `report` says why."""

    exit_code = 1

    def __init__(self, message: str, report: "Report | None" = None) -> None:
        super().__init__(message)
        self.report = report


class Report(Value):
    """What became of a batch, or would: its status, where its rows are, and the findings."""

    batch: str | None
    """None where nothing was written."""
    source: str
    status: Status
    rows: Rows
    findings: list[Finding] = Field(default=[])
    violations: list[Violation] = Field(default=[])
    metrics: list[Metric] = Field(default=[])
    file: str | None = None
    arrived_at: datetime
    contract_version: int
    repairs: list[Text] = Field(default=[])
    landed_diff: LandedDiff | None = None
    """Of the whole commit that last changed the batch, if landed rows left or changed in it."""
    learning: bool = False
    """True while the history is too short for some detectors."""

    @property
    def ok(self) -> bool:
        """False while a finding holds the batch, also for a retry, and once it is given up.

        A few quarantined rows do not hold a batch. A monitored one is not ok if it would be held.
        """
        stopped = self.status in ("held", "discarded", "retracted")
        return not (stopped or any(finding.holds for finding in self.findings))

    def raise_if_held(self) -> None:
        """Raise BatchHeld, with the findings as its message, unless the batch is `ok`."""
        if not self.ok:
            reasons = [finding.message for finding in self.findings if finding.holds]
            raise BatchHeld(printable(" ".join([self._headline(), *reasons])), self)

    def _headline(self) -> str:
        status = "still held" if self.status == "skipped" and not self.ok else self.status
        what = f"{self.batch} {'has' if status == 'landed' else 'is'} {status}"
        if not self.batch:
            what = "the batch would land" if status == "landed" else f"the batch would be {status}"
        rows = "" if self.status == "skipped" else f" ({self.rows.describe()})"
        return f"{self.source}: {what}{rows}."

    def _table(self) -> list[tuple[str, str, str, str]]:
        return [
            (
                "accepted" if finding.accepted else finding.severity,
                printable(", ".join(finding.named)),
                "" if finding.rows is None else f"{finding.rows:,}",
                printable(finding.message),
            )
            for finding in self.findings
        ]

    def __str__(self) -> str:
        findings = [f"  {severity:8}  {message}" for severity, _, _, message in self._table()]
        return "\n".join([self._headline(), *findings])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        """Show the findings as a table in a notebook."""
        from html import escape

        def row(cells: tuple[str, ...], tag: str) -> str:
            inner = (f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells)
            return f"<tr>{''.join(inner)}</tr>"

        head = row(("severity", "fields", "rows", "finding"), "th")
        body = "".join(row(cells, "td") for cells in self._table())
        table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>" if body else ""
        # The classes keep Jupyter from taking two dollar signs in the data for a formula.
        headline = f"<p><strong>{escape(self._headline())}</strong></p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{headline}{table}</div>'

    def with_diff(self, diff: LandedDiff | None) -> Self:
        return self.but(landed_diff=diff if diff and (diff.left or diff.changed) else None)
