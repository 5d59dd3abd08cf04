"""The contract format."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

FORMAT = 1
SOURCE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,99}")
NAMED_FORMATS = ("epoch_s", "epoch_ms", "epoch_us", "iso_ns")

Type: TypeAlias = Literal[
    "string", "integer", "number", "decimal", "boolean", "date", "timestamp", "list", "json"
]
NUMERIC: tuple[Type, ...] = ("integer", "number", "decimal")
TEMPORAL: tuple[Type, ...] = ("date", "timestamp")


def share_of(text: str | float) -> float:
    """`5%` or `0.05` as a share."""
    try:
        percent = isinstance(text, str) and text.endswith("%")
        share = float(str(text)[:-1]) / 100 if percent else float(text)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise ValueError(f"{text!r} is not a share. Write it like 5% or 0.05.")
    return share


def duration_of(text: str) -> timedelta:
    """`90s`, `15m`, `6h`, `1d` or `2w` as a duration."""
    units = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
    if not (match := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])", text)):
        raise ValueError(f"{text!r} is not a duration. Write it like 15m, 6h or 1d.")
    return timedelta(**{units[match[2]]: float(match[1])})


def _checked_share(text: str | float) -> str | float:
    share_of(text)
    return text


def _checked_duration(text: str) -> str:
    duration_of(text)
    return text


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Share: TypeAlias = Annotated[float | str, AfterValidator(_checked_share)]
Duration: TypeAlias = Annotated[str, AfterValidator(_checked_duration)]
Names: TypeAlias = Annotated[list[str], BeforeValidator(_one_or_many)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True
    )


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
    null_tokens: Names | None = None
    sensitive: bool = False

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
        }[self.type]


class Owner(Section):
    team: str | None = None
    contact: str | None = None
    runbook: str | None = None


class CsvOptions(Section):
    """Each is detected from the file unless it is set here."""

    delimiter: str | None = Field(default=None, min_length=1, max_length=1)
    encoding: str | None = None
    header_row: int | None = Field(default=None, ge=0)
    columns: list[str] | None = None
    decimal: Literal[".", ","] | None = None
    thousands: Literal[".", ",", " ", "'"] | None = None


class Check(Section):
    """What every named check can say about its own failure."""

    on_fail: Literal["info", "warn", "quarantine", "hold"] = "warn"
    description: str | None = None
    owner: str | None = None
    runbook: str | None = None


class Rule(Check):
    check: str


def _rule(value: Any) -> Any:
    return {"check": value} if isinstance(value, str) else value


class Contract(Section):
    format: int = FORMAT
    source: str
    version: int = Field(default=1, ge=0)
    description: str | None = None
    owner: Annotated[Owner, BeforeValidator(lambda v: {"team": v} if isinstance(v, str) else v)] = (
        Field(default_factory=Owner)
    )
    key: Names = Field(default=[])
    key_scope: Literal["source", "batch"] = "source"
    on_repeat: Literal["quarantine", "latest"] = "quarantine"
    redelivery: Literal["new", "replace"] = "new"
    event_time: str | None = None
    cadence: Duration | None = None
    halt_above: Share = "5%"
    null_tokens: Names = Field(default=[])
    csv: CsvOptions = Field(default_factory=CsvOptions)
    fields: dict[str, FieldSpec] = Field(min_length=1)
    rules: dict[str, Annotated[Rule, BeforeValidator(_rule)]] = Field(default={})
    metrics: dict[str, str] = Field(default={})
    consumers: dict[str, Names] = Field(default={})

    @property
    def halt_share(self) -> float:
        return share_of(self.halt_above)

    @property
    def sensitive_fields(self) -> set[str]:
        """The fields whose values are masked, under every name they arrive with."""
        return {
            name
            for field, spec in self.fields.items()
            if spec.sensitive
            for name in (field, *spec.aliases)
        }

    def tokens_for_null(self, field: str) -> list[str]:
        own = self.fields[field].null_tokens
        return self.null_tokens if own is None else own
