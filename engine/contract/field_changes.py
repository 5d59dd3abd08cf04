"""How one field's settings moved between two versions: looser, stricter, both or neither."""

from collections.abc import Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from driftdesk.engine.contract.model import NUMERIC, TEMPORAL, Element, FieldSpec, NumberFormat
from driftdesk.engine.contract.yaml_text import render
from driftdesk.engine.model.sections import share_of
from driftdesk.engine.model.wording import quoted, shorten

NOTES = {"description", "owner", "runbook"}
"""The settings that only describe."""
STOPPING = ("quarantine", "hold")
"""The values of `on_fail` that keep rows from landing."""
_BIGINT_DIGITS = 19
# The settings that have a comparison of their own in `field_differences`.
_COMPARED_APART = set(
    """
    type precision scale required nullable may_be_absent may_be_empty
    values min max pattern unit timezone null_tokens deprecated
    """.split()
)


class Difference(NamedTuple):
    kind: str
    message: str
    looser: bool = False
    stricter: bool = False
    respelled: bool = False
    """Text that the old version refused now lands, as values that consumers already know."""
    of_rows: bool = True
    """False where a promise changes, but the same rows are valid."""


def moved(setting: str, old: Any, new: Any) -> str:
    """Return the sentence "<setting> changed from <old> to <new>"."""

    def shown(value: Any) -> str:
        if value is None or value in ([], {}):
            return "none"
        if isinstance(value, NumberFormat):
            value = render(value.model_dump(exclude_defaults=True))
        text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        return shorten(text.lower() if isinstance(value, bool) else text)

    return f"{setting} changed from {shown(old)} to {shown(new)}"


def field_differences(old: FieldSpec, new: FieldSpec) -> Iterator[Difference]:
    """Yield each difference between two versions of a field."""
    yield from _type_differences(old, new)
    yield from _presence_differences(old, new)
    yield from _value_differences(old, new)
    yield from _limit_differences(old, new)
    if old.pattern != new.pattern:
        message = moved("pattern", old.pattern, new.pattern)
        yield Difference("pattern", message, bool(old.pattern), bool(new.pattern))
    if old.unit != new.unit:
        # Leaving it out changes no value, but the next version could then name any other.
        both, message = bool(old.unit and new.unit), moved("unit", old.unit, new.unit)
        yield Difference("unit", message, bool(old.unit), both, of_rows=both)
    if old.timezone != new.timezone:
        message = moved("timezone", old.timezone, new.timezone)
        shifted = bool(old.timezone and new.timezone)
        yield Difference("zone", message, shifted, bool(old.timezone))
    for setting in type(old).model_fields:
        was, now = getattr(old, setting), getattr(new, setting, None)
        if setting not in _COMPARED_APART and was != now:
            yield _other_difference(setting, was, now, new)


def null_tokens(old: FieldSpec, new: FieldSpec, had: list[str], has: list[str]) -> Difference:
    """Describe the change of a field's null tokens from `had` to `has`.

    A new token turns into null what was either a value or a fault.
    """
    were_values = [_is_value(old, token) for token in has if token not in had]
    return Difference(
        "null_tokens",
        moved("null_tokens", had, has),
        stricter=not set(had) <= set(has) or (any(were_values) and not new.allows_null),
        respelled=not all(were_values) and new.allows_null,
    )


def _is_value(spec: FieldSpec, text: str) -> bool:
    """Estimate whether the text would be a valid value of the field."""
    if spec.values is not None:
        return text in spec.values or text in spec.map
    if spec.type in NUMERIC:
        return text.removeprefix("-").replace(".", "", 1).isdecimal()
    return spec.type in ("string", "json") or (spec.type in TEMPORAL and text[:4].isdecimal())


def _other_difference(setting: str, old: Any, new: Any, spec: FieldSpec) -> Difference:
    message = moved(setting, old, new)
    if setting in ("aliases", "formats"):
        # More spellings land as the same values, so consumers see no difference. But one format
        # in place of another reads the same text as another time.
        had, has = set(old or ()), set(new or ())
        exchanged = setting == "formats" and bool(had - has and has - had)
        refused = setting == "formats" or not spec.allows_absent
        return Difference(setting, message, exchanged, not had <= has, refused and not has <= had)
    if setting in ("number_format", "month_names", "year_pivot"):
        # With no pivot, two-digit years are still read, as other years.
        reread = bool(old and new) or setting == "year_pivot"
        return Difference(setting, message, reread, bool(old), bool(new))
    if setting == "map":
        redirected = any(new.get(value, to) != to for value, to in old.items())
        had, has = set(old), set(new)
        refused = spec.values is not None and not has <= had
        return Difference(setting, message, redirected, not had <= has, refused)
    if setting == "on_fail" and isinstance(spec, Element):
        was, now = old in STOPPING, new in STOPPING
        looser = lets_more_land(old, new, spec.tolerance)
        return Difference(setting, message, looser, now and not was, of_rows=was != now)
    if setting == "tolerance":
        return Difference(
            setting, message, share_of(new) > share_of(old), share_of(new) < share_of(old)
        )
    harmless = setting in NOTES or (setting == "sensitive" and new)
    return Difference(setting, message, looser=not harmless, of_rows=False)


def lets_more_land(old: str, new: str, tolerance: str | float) -> bool:
    """Tell whether a check's new `on_fail` lands rows that the old one stopped.

    Only `hold` stops a batch that could not be evaluated, that fans out or that is skewed. Only
    `quarantine` stops the failing rows that are within the tolerance.
    """
    if (old, new) == ("quarantine", "hold"):
        return share_of(tolerance) > 0
    return old in STOPPING and new != old


def deprecation(old: date | None, new: date | None, today: date) -> Difference:
    """Describe a changed deprecation date. Notice that is cut short, or never given, is none."""
    message = moved("deprecated", old, new) if old else f"deprecated, and may be removed from {new}"
    too_soon = new is not None and (new < old if old else new <= today)
    message += ", which cuts the notice short" if too_soon else ""
    return Difference("deprecated", message, looser=too_soon, of_rows=False)


def _type_differences(old: FieldSpec, new: FieldSpec) -> Iterator[Difference]:
    was, now = (s.sql_type.lower() if s.type == "decimal" else s.type for s in (old, new))
    if was != now:
        looser, stricter = not _holds(old, new), not _holds(new, old)
        verb = "changed" if looser == stricter else "widened" if looser else "narrowed"
        yield Difference(f"type_{verb}", f"type {verb} from {was} to {now}", looser, stricter)


def _holds(wide: FieldSpec, narrow: FieldSpec) -> bool:
    """Say whether every value of the type of `narrow` is also a value of the type of `wide`."""
    if narrow.type == "unknown":  # It has had no values.
        return True
    if wide.type == "json" or (wide.type == "number" and narrow.type in NUMERIC):
        return True
    if not {wide.type, narrow.type} <= {"integer", "decimal"}:
        return False
    # Every number of 18 digits fits in 64 bits, and some of 19 do.
    room = _BIGINT_DIGITS - 1 if wide.type == "integer" else _whole_digits(wide)
    needed = _BIGINT_DIGITS if narrow.type == "integer" else _whole_digits(narrow)
    return room >= needed and (wide.scale or 0) >= (narrow.scale or 0)


def _whole_digits(spec: FieldSpec) -> int:
    return (spec.precision or 38) - (spec.scale or 0)


def _presence_differences(old: FieldSpec, new: FieldSpec) -> Iterator[Difference]:
    was, now = (
        {"absent": s.allows_absent, "null": s.allows_null, "empty": s.may_be_empty is not False}
        for s in (old, new)
    )
    gained = [state for state in was if now[state] and not was[state]]
    lost = [state for state in was if was[state] and not now[state]]
    if gained:
        message = "no longer required" if old.required and not new.required else ""
        message = message or f"may now be {' or '.join(gained)}"
        yield Difference("required", message, looser=True)
    if lost:
        message = "now required" if new.required and not old.required else ""
        message = message or f"may no longer be {' or '.join(lost)}"
        yield Difference("required", message, stricter=True)


def _value_differences(old: FieldSpec, new: FieldSpec) -> Iterator[Difference]:
    if old.values is not None and new.values is not None:
        if added := [value for value in new.values if value not in old.values]:
            yield Difference("values_added", f"values added: {quoted(added)}", looser=True)
        if removed := [value for value in old.values if value not in new.values]:
            refused = not set(removed) <= new.map.keys()
            message = f"values {'removed' if refused else 'mapped to others'}: {quoted(removed)}"
            yield Difference("values_removed", message, stricter=refused)
    elif old.values is not None:
        yield Difference("values_added", "any value is now allowed", looser=True)
    elif new.values is not None:
        yield Difference("values_removed", f"limited to {quoted(new.values)}", stricter=True)


def _limit_differences(old: FieldSpec, new: FieldSpec) -> Iterator[Difference]:
    for setting, outward in (("min", -1), ("max", 1)):
        was, now = (_reach(spec, setting, outward) for spec in (old, new))
        if was != now:
            message = moved(setting, getattr(old, setting), getattr(new, setting))
            yield Difference("range", message, now > was, now < was)


def _reach(spec: FieldSpec, setting: str, outward: int) -> Decimal:
    """Return a `min` or `max` as a number that is larger the more values the limit allows."""
    limit = getattr(spec, setting)
    if limit is None:
        return Decimal("Infinity")
    if spec.type not in TEMPORAL:
        return Decimal(str(limit)) * outward
    moment = datetime.fromisoformat(str(limit))
    zone = moment.tzinfo or (ZoneInfo(spec.timezone) if spec.timezone else UTC)
    return Decimal(moment.replace(tzinfo=zone).timestamp()) * outward
