"""The contract format."""

import re
from datetime import date
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    WrapSerializer,
    model_validator,
)

from driftdesk.engine.contract.drift import Drift
from driftdesk.engine.model.sections import Duration, Names, Section, Share, one_or_many, share_of

FORMAT = 1
SOURCE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,99}")
EACH = "[]"
"""In a field's name, every element of the list before it."""
NAMED_FORMATS = ("epoch_s", "epoch_ms", "epoch_us", "iso_ns", "rfc3339")

Type: TypeAlias = Literal[
    "string",
    "integer",
    "number",
    "decimal",
    "boolean",
    "date",
    "timestamp",
    "list",
    "json",
    "unknown",
]
DecimalMark: TypeAlias = Literal[".", ","]
ThousandsMark: TypeAlias = Literal[".", ",", " ", "'"]
Negative: TypeAlias = Literal["parentheses", "trailing_minus", "unicode_minus"]
NUMERIC: tuple[Type, ...] = ("integer", "number", "decimal")
TEMPORAL: tuple[Type, ...] = ("date", "timestamp")


def margin_of(tolerance: str | float, total: Decimal) -> Decimal:
    """Return how far from `total` is close enough: a share such as `0.1%`, or a plain amount."""
    text = str(tolerance)
    try:
        margin = Decimal(text.removesuffix("%"))
    except InvalidOperation:
        margin = Decimal(-1)
    if not margin.is_finite() or margin < 0:
        raise ValueError(f"{text!r} is not a tolerance. Write it like 0.1% or, as an amount, 5.")
    return abs(total) * margin / 100 if text.endswith("%") else margin


def _checked_margin(tolerance: str | float) -> str | float:
    margin_of(tolerance, Decimal(0))
    return tolerance


def _paired(value: Any) -> Any:
    names = one_or_many(value)
    return {str(name): str(name) for name in names} if isinstance(names, list) else names


def _day(value: Any) -> Any:
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"{value!r} is not a date. Write it like 2030-06-30.") from None


Margin: TypeAlias = Annotated[int | float | str, AfterValidator(_checked_margin)]
Pairs: TypeAlias = Annotated[
    dict[str, str], BeforeValidator(_paired, str | list[str] | dict[str, str])
]
"""Fields of this source, each with its name in another. A list means that they are the same."""


class NumberFormat(Section):
    """How a field's numbers are written, where that is more than digits and a point."""

    decimal: DecimalMark | None = None
    thousands: ThousandsMark | None = None
    symbol: str | None = Field(default=None, min_length=1, max_length=20)
    negatives: Annotated[
        list[Negative], BeforeValidator(one_or_many, Negative | list[Negative])
    ] = Field(default=[])


class FieldSpec(Section):
    type: Type
    description: str | None = None
    required: bool = False
    nullable: bool | None = None
    may_be_absent: bool | None = None
    may_be_empty: bool | None = None
    values: list[str] | None = None
    map: dict[str, str] = Field(default={})
    aliases: Names = Field(default=[])
    min: int | float | str | None = None
    max: int | float | str | None = None
    pattern: str | None = None
    unit: str | None = None
    precision: int | None = Field(default=None, ge=1, le=38)
    scale: int | None = Field(default=None, ge=0, le=38)
    timezone: str | None = None
    formats: Names = Field(default=[])
    year_pivot: int | None = Field(default=None, ge=1000, le=9900)
    month_names: list[str] | None = Field(default=None, min_length=12, max_length=12)
    number_format: NumberFormat | None = None
    null_tokens: Names | None = None
    sensitive: bool = False
    deprecated: Annotated[date, BeforeValidator(_day)] | None = None

    @property
    def allows_null(self) -> bool:
        return not self.required and self.nullable is not False

    @property
    def allows_absent(self) -> bool:
        return not self.required and self.may_be_absent is not False

    @property
    def sql_type(self) -> str:
        if self.type == "decimal":
            return f"DECIMAL({self.precision or 38},{self.scale or 0})"
        return {
            "string": "VARCHAR",
            "integer": "BIGINT",
            "number": "DOUBLE",
            "boolean": "BOOLEAN",
            "date": "DATE",
            "timestamp": "TIMESTAMP WITH TIME ZONE",
            "list": "JSON",
            "json": "JSON",
            "unknown": "VARCHAR",
        }[self.type]


class Owner(Section):
    team: str | None = None
    contact: str | None = None
    runbook: str | None = None


class CsvOptions(Section):
    """How a table is laid out, in a CSV file or a worksheet."""

    delimiter: str | None = Field(default=None, min_length=1, max_length=4)
    quote: Literal['"', "'", ""] | None = None
    escape: Literal["\\"] | None = None
    encoding: str | None = None
    header_row: int | None = Field(default=None, ge=0)
    columns: list[str] | None = None
    skip_lines: Names = Field(default=[])
    total_row: Literal[False] | str | None = None
    allow_short_rows: bool = False
    formula_text: bool = False
    decimal: DecimalMark | None = None
    thousands: ThousandsMark | None = None


class Check(Section):
    """What every named check can say about its own failure."""

    on_fail: Literal["info", "warn", "quarantine", "hold"] = "warn"
    description: str | None = None
    owner: str | None = None
    runbook: str | None = None
    min_coverage: Share | None = None
    """The share of a batch's rows that it must see. By default a tenth, and about the usual."""


class RowCheck(Check):
    """A check that each row passes or fails."""

    tolerance: Share = "0%"


class Rule(RowCheck):
    check: str


class Element(RowCheck, FieldSpec):
    """A value inside a list, such as `lines[].sku`. It has no column of its own."""


class Reference(RowCheck):
    source: str
    match: Pairs = Field(min_length=1)
    cardinality: Literal["one", "many"] = "one"


class Agreement(RowCheck):
    source: str
    match: Pairs | None = None
    """None stands for the key. With no fields, no rows are paired, and only skew is tested."""
    compare: Pairs = Field(default={})
    within: Margin = 0
    max_skew: Share | None = None


class Reconciliation(Check):
    on_fail: Literal["info", "warn", "hold"] = "warn"
    total: str = "count(*)"
    source: str | None = None
    against: str | None = None
    match: Pairs = Field(default={})
    period: Duration | None = None
    tolerance: Margin = 0


class LateArrivals(Check):
    on_fail: Literal["info", "warn", "hold"] = "warn"
    time: str | None = None
    count: str | None = None
    period: Duration = "1d"
    every: Duration | None = None
    open_periods: int = Field(default=3, ge=1, le=100)
    tolerance: Share = "25%"


class MetricSpec(Check):
    """One number for a batch, or for each value of `by`. With no limit, its range is learned."""

    on_fail: Literal["info", "warn", "hold"] = "warn"
    value: str
    min: int | float | None = None
    max: int | float | None = None
    by: str | None = None

    @property
    def has_limit(self) -> bool:
        return self.min is not None or self.max is not None

    @property
    def definition(self) -> str:
        """What is measured. Readings can be compared only while this stays the same."""
        return f"{self.value} BY {self.by}" if self.by else self.value


CHECK_SECTIONS = ("rules", "elements", "references", "reconcile", "agreements", "late_arrivals")
"""The sections whose checks share one set of names. A metric may repeat one of those."""


def list_of(element: str) -> str:
    """Return the field that holds an element: `lines` for `lines[].sku`."""
    return element.partition(EACH)[0]


def _owner(value: Any) -> Any:
    return {"team": value} if isinstance(value, str) else value


def _rule(value: Any) -> Any:
    return {"check": value} if isinstance(value, str) else value


def _metric(value: Any) -> Any:
    return {"value": value} if isinstance(value, str) else value


# A return type would take the place of the fields in the model's JSON schema.
def _as_written(metric: MetricSpec, dump: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
    """Write a metric that has no settings as its SQL alone."""
    return metric.value if metric == MetricSpec(value=metric.value) else dump(metric)


WrittenMetric: TypeAlias = Annotated[
    MetricSpec, BeforeValidator(_metric, str | MetricSpec), WrapSerializer(_as_written)
]


class Contract(Section):
    format: int = FORMAT
    source: str
    version: int = Field(default=1, ge=0)
    description: str | None = None
    owner: Annotated[Owner, BeforeValidator(_owner, str | Owner)] = Field(default_factory=Owner)
    key: Names = Field(default=[])
    key_scope: Literal["source", "batch"] = "source"
    on_repeat: Literal["quarantine", "latest"] = "quarantine"
    redelivery: Literal["new", "replace"] | None = None
    snapshot: bool = False
    order_by: str | None = None
    delete_when: str | None = None
    on_absent: Literal["keep", "clear"] | None = None
    on_delete: Literal["keep", "mirror"] | None = None
    event_time: str | None = None
    cadence: Duration | None = None
    freshness: Duration | None = None
    halt_above: Share = "5%"
    null_tokens: Names = Field(default=[])
    csv: CsvOptions = Field(default_factory=CsvOptions)
    sheet: str | None = None
    records: str | None = None
    schemas: dict[Annotated[str, Field(pattern="^[0-9]+$")], str] = Field(default={})
    fields: dict[str, FieldSpec] = Field(min_length=1)
    elements: dict[str, Element] = Field(default={})
    """Written among the fields."""
    rules: dict[str, Annotated[Rule, BeforeValidator(_rule, str | Rule)]] = Field(default={})
    references: dict[str, Reference] = Field(default={})
    reconcile: dict[str, Reconciliation] = Field(default={})
    agreements: dict[str, Agreement] = Field(default={})
    late_arrivals: dict[str, LateArrivals] = Field(default={})
    metrics: dict[str, WrittenMetric] = Field(default={})
    drift: Drift = Field(default_factory=Drift)
    consumers: dict[str, Names] = Field(default={})

    @model_validator(mode="before")
    @classmethod
    def _lift_elements(cls, data: Any) -> Any:
        """Move the elements out of `fields`, and add the list of any whose list is not declared."""
        written = data.get("fields") if isinstance(data, dict) else None
        if not isinstance(written, dict) or not any(EACH in name for name in written):
            return data
        holders = dict.fromkeys(list_of(name) for name in written)
        return data | {
            "fields": {name: written.get(name, {"type": "list"}) for name in holders},
            "elements": {name: spec for name, spec in written.items() if EACH in name},
        }

    @model_validator(mode="before")
    @classmethod
    def _scope_snapshots(cls, data: Any) -> Any:
        """Make a snapshot's key unique per batch, as each snapshot repeats the keys of the last."""
        whole = isinstance(data, dict) and data.get("snapshot") is True
        return data | {"key_scope": "batch"} if whole else data

    @property
    def fields_and_elements(self) -> dict[str, FieldSpec]:
        """The fields in order, each followed by its elements."""
        position = {name: index for index, name in enumerate(self.fields)}
        every = [*self.fields.items(), *self.elements.items()]
        return dict(sorted(every, key=lambda pair: position.get(list_of(pair[0]), -1)))

    @property
    def checks(self) -> dict[str, Check]:
        return {n: check for part in CHECK_SECTIONS for n, check in getattr(self, part).items()}

    def pairing(self, agreement: Agreement) -> dict[str, str]:
        """Return the fields that pair an agreement's rows, each with its other name."""
        return {name: name for name in self.key} if agreement.match is None else agreement.match

    def zone_of(self, field: str | None) -> str | None:
        """Return the zone of the feed's days. That of a time field stands in for none."""
        return self.drift.timezone or (self.fields[field].timezone if field else None)

    def consumers_of(self, field: str) -> list[str]:
        """List the declared consumers that read the field, a part of it, or what holds it."""

        def inside(inner: str, outer: str) -> bool:
            return inner == outer or inner.startswith((outer + ".", outer + EACH))

        return [
            consumer
            for consumer, names in self.consumers.items()
            if any(inside(name, field) or inside(field, name) for name in names)
        ]

    @property
    def key_settings(self) -> tuple[object, ...]:
        """All that decides which of the rows with one key lands."""
        return self.key, self.key_scope, self.on_repeat, self.order_by, self.delete_when

    @property
    def halt_share(self) -> float:
        return share_of(self.halt_above)

    @property
    def sensitive_fields(self) -> set[str]:
        """The fields whose values are masked, under every name they arrive with."""
        return {
            name
            for field, spec in self.fields_and_elements.items()
            if spec.sensitive or self.fields[list_of(field)].sensitive
            for name in (field, list_of(field), *spec.aliases)
        }

    def tokens_for_null(self, field: str) -> list[str]:
        """Return the field's own null tokens, or the contract's if it sets none."""
        own = (self.elements.get(field) or self.fields[field]).null_tokens
        return self.null_tokens if own is None else own
