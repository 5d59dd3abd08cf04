"""A contract's `drift` section: its calendar, what to mute, and bands in place of learned ones."""

from collections.abc import Mapping
from datetime import date
from functools import lru_cache
from typing import Annotated, Literal, TypeAlias
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field

from driftdesk.engine.model.sections import Section, Share, one_or_many

DriftKind: TypeAlias = Literal[
    "broken_relation",
    "changed_rows",
    "constant",
    "distribution",
    "duplicates",
    "format_change",
    "future_time",
    "layout_change",
    "metric",
    "missing_field",
    "new_field",
    "new_value",
    "null_rate",
    "outlier",
    "precision_loss",
    "renamed_field",
    "respelled_value",
    "rewritten_rows",
    "stale",
    "swapped_fields",
    "time_shift",
    "type_change",
    "unit_change",
    "vanished_rows",
    "vanished_value",
    "volume",
]
Muted: TypeAlias = Annotated[
    list[DriftKind], BeforeValidator(one_or_many, DriftKind | list[DriftKind])
]


@lru_cache(maxsize=16)
def holidays_of(country: str) -> Mapping[date, str]:
    """Return the public holidays of a country such as `US`, or a region such as `DE-BY`."""
    import holidays  # It is slow to load, and most contracts name no country.

    code, _, part = country.partition("-")
    try:
        return holidays.country_holidays(code, subdiv=part or None, language="en_US")
    except NotImplementedError:
        raise ValueError(
            f"No holidays are known for {country!r}. Write an ISO 3166 code, like US or DE-BY."
        ) from None


def _checked_country(country: str) -> str:
    holidays_of(country)
    return country


def _checked_zone(zone: str) -> str:
    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{zone!r} is not a time zone. Write it like Europe/Berlin.") from None
    return zone


class Band(Section):
    min: int | float | None = None
    max: int | float | None = None
    on_fail: Literal["info", "warn", "hold"] = "warn"


class MedianBand(Band):
    min_coverage: Share | None = None


class ShareBand(Section):
    min: Share | None = None
    max: Share | None = None
    on_fail: Literal["info", "warn", "hold"] = "warn"


class FieldDrift(Section):
    mute: Muted = Field(default=[])
    null_rate: ShareBand | None = None
    median: MedianBand | None = None


class Drift(Section):
    """A band takes the place of the learned threshold for its metric."""

    sensitivity: Literal["low", "normal", "high"] = "normal"
    holidays: Annotated[str, AfterValidator(_checked_country)] | None = None
    timezone: Annotated[str, AfterValidator(_checked_zone)] | None = None
    mute: Muted = Field(default=[])
    rows: Band | None = None
    fields: dict[str, FieldDrift] = Field(default={})

    def of(self, field: str) -> FieldDrift:
        """Return a field's drift settings, or the defaults if it has none."""
        return self.fields.get(field) or FieldDrift()

    def mutes(self, kind: str, fields: list[str]) -> bool:
        """Say whether this kind of finding is muted for the source, or for its first field."""
        return kind in self.mute or (bool(fields) and kind in self.of(fields[0]).mute)
