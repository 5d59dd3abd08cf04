"""How a contract's checks and settings moved between two versions.

A change counts as breaking consumers unless it is known not to, so that a setting which is added to
the format later is never called safe by omission.
"""

from collections.abc import Callable, Iterator
from math import inf
from typing import Any

from driftdesk.engine.contract.field_changes import (
    NOTES,
    STOPPING,
    Difference,
    lets_more_land,
    moved,
)
from driftdesk.engine.contract.model import CHECK_SECTIONS, Contract
from driftdesk.engine.model.sections import Section, duration_of, share_of

_COMPARED_APART: dict[str, Any] = dict.fromkeys(
    ["format", "version", "fields", "key", "key_scope", "null_tokens", "consumers", "metrics"], True
)
_COMPARED_APART |= dict.fromkeys(CHECK_SECTIONS, True)
_COMPARED_APART["drift"] = {"rows": True, "fields": True}


def _seconds(duration: str | None) -> float:
    return duration_of(duration).total_seconds() if duration else inf


_LEEWAY: dict[str, Callable[[Any], Any]] = {
    "cadence": _seconds,
    "freshness": _seconds,
    "halt_above": share_of,
    "sensitivity": ["high", "normal", "low"].index,
    "mute": lambda kinds: set(kinds or ()),
    "holidays": lambda country: {country} - {None},
}
"""For the settings that have an order, a value that is larger the more the setting lets pass."""


def check_differences(old: Contract, new: Contract) -> Iterator[Difference]:
    """Describe each check, metric or band that was added, changed or removed."""
    before, after = _declared(old), _declared(new)
    for name in before | after:
        if before.get(name) != after.get(name):
            yield _check_difference(name, before.get(name), after.get(name))


def _declared(contract: Contract) -> dict[str, dict[str, Any]]:
    checks: dict[str, Section | None] = {
        f"check {name}": check
        for name, check in contract.checks.items()
        if name not in contract.elements
    }
    checks |= {f"metric {name}": metric for name, metric in contract.metrics.items()}
    checks["band on rows"] = contract.drift.rows
    for name, drift in contract.drift.fields.items():
        checks[f"band on the null rate of {name}"] = drift.null_rate
        checks[f"band on the median of {name}"] = drift.median
    return {name: dict(check) for name, check in checks.items() if check}


def _check_difference(
    name: str, old: dict[str, Any] | None, new: dict[str, Any] | None
) -> Difference:
    """Only a check that stops rows is a promise to consumers, or a demand on producers."""
    was, now = (check if check and check["on_fail"] in STOPPING else None for check in (old, new))
    verb = "changed" if old and new else "added" if new else "removed"
    on_fail = " to ".join(dict.fromkeys(check["on_fail"] for check in (old, new) if check))
    message = f"{name} {verb} (on_fail: {on_fail})"
    looser, stricter = not _implies(now, was), not _implies(was, now)
    if was and now:
        relaxed = lets_more_land(was["on_fail"], now["on_fail"], now.get("tolerance", 0))
    else:  # A band takes the place of a learned alarm, so one that only logs is a mute.
        relaxed = name.startswith("band") and not old and on_fail == "info"
    return Difference(
        f"check_{verb}", message, looser or relaxed, stricter, of_rows=looser or stricter
    )


def _implies(one: dict[str, Any] | None, other: dict[str, Any] | None) -> bool:
    """Tell whether all that passes one check is known to pass the other."""
    if one is None or other is None:
        return other is None

    def is_as_tight(setting: str) -> bool:
        own, others = one.get(setting), other.get(setting)
        if setting not in ("min", "max") or own is None:
            return bool(own == others)
        if others is None:
            return True
        limit, outer = (share_of(n) if isinstance(n, str) else n for n in (own, others))
        return bool(limit >= outer if setting == "min" else limit <= outer)

    return all(map(is_as_tight, (one | other).keys() - NOTES - {"on_fail"}))


def setting_differences(old: Contract, new: Contract) -> Iterator[Difference]:
    """Describe each change in the settings that have no comparison of their own."""
    before, after = _settings(old), _settings(new)
    for name in before | after:
        if before.get(name) != after.get(name):
            yield _setting_difference(name, before.get(name), after.get(name))


def _settings(contract: Contract) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in contract.model_dump(mode="json", exclude=_COMPARED_APART).items():
        parts = value if isinstance(value, dict) else {}
        found |= {f"{name}.{inner}": part for inner, part in parts.items()} or {name: value}
    muted = {field: drift.mute for field, drift in contract.drift.fields.items() if drift.mute}
    return found | {f"drift.fields.{field}.mute": kinds for field, kinds in muted.items()}


def _setting_difference(name: str, old: Any, new: Any) -> Difference:
    said, section = Difference("setting", moved(name, old, new)), name.partition(".")[0]
    if section in NOTES or name == "drift.timezone" or (name, old) == ("event_time", None):
        return said
    if section in ("csv", "sheet", "records"):
        return said._replace(looser=None not in (old, new), stricter=new is not None)
    if name == "source":
        return said._replace(looser=True, stricter=True)
    if leeway := _LEEWAY.get(name.rpartition(".")[2]):
        was, now = leeway(old), leeway(new)
        return said._replace(looser=not now <= was, stricter=not was <= now, of_rows=False)
    return said._replace(looser=True, of_rows=False)
