"""A contract's `drift` section: what to mute, and fixed bands in place of learned ones."""

from typing import Annotated, Literal, TypeAlias

from pydantic import BeforeValidator, Field

from driftdesk.engine.model.sections import Section, Share, one_or_many

DriftKind: TypeAlias = Literal[
    "broken_relation",
    "constant",
    "distribution",
    "duplicates",
    "format_change",
    "future_time",
    "layout_change",
    "missing_field",
    "new_field",
    "new_value",
    "null_rate",
    "precision_loss",
    "renamed_field",
    "respelled_value",
    "stale",
    "swapped_fields",
    "time_shift",
    "type_change",
    "unit_change",
    "vanished_value",
    "volume",
]
Muted: TypeAlias = Annotated[
    list[DriftKind], BeforeValidator(one_or_many, DriftKind | list[DriftKind])
]


class Band(Section):
    min: int | float | None = None
    max: int | float | None = None
    on_fail: Literal["info", "warn", "hold"] = "warn"


class ShareBand(Section):
    min: Share | None = None
    max: Share | None = None
    on_fail: Literal["info", "warn", "hold"] = "warn"


class FieldDrift(Section):
    mute: Muted = Field(default=[])
    null_rate: ShareBand | None = None
    median: Band | None = None


class Drift(Section):
    """A band takes the place of the learned threshold for its metric."""

    sensitivity: Literal["low", "normal", "high"] = "normal"
    mute: Muted = Field(default=[])
    rows: Band | None = None
    fields: dict[str, FieldDrift] = Field(default={})

    def of(self, field: str) -> FieldDrift:
        return self.fields.get(field) or FieldDrift()

    def mutes(self, kind: str, fields: list[str]) -> bool:
        return kind in self.mute or (bool(fields) and kind in self.of(fields[0]).mute)
