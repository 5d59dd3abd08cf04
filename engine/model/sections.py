"""What contracts and driftdesk.toml are both made of: sections, shares, durations and names."""

import re
from datetime import timedelta
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict


def share_of(text: str | float) -> float:
    """Read `5%` or `0.05` as a share."""
    try:
        percent = isinstance(text, str) and text.endswith("%")
        share = float(str(text)[:-1]) / 100 if percent else float(text)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise ValueError(f"{text!r} is not a share. Write it like 5% or 0.05.")
    return share


def duration_of(text: str) -> timedelta:
    """Read `90s`, `15m`, `6h`, `1d` or `2w` as a duration."""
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


def one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Share: TypeAlias = Annotated[float | str, AfterValidator(_checked_share)]
Duration: TypeAlias = Annotated[str, AfterValidator(_checked_duration)]
Names: TypeAlias = Annotated[list[str], BeforeValidator(one_or_many, str | list[str])]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True
    )
