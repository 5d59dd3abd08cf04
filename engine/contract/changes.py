"""What differs between two versions of a contract, and whom each difference breaks.

Letting more through breaks consumers, who relied on the old promise. Letting less through
breaks producers, whose data was fine until now.
"""

from collections.abc import Iterator
from datetime import date
from difflib import SequenceMatcher
from typing import Literal, TypeAlias

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.field_changes import (
    Difference,
    deprecation,
    field_differences,
    moved,
    null_tokens,
)
from driftdesk.engine.contract.model import Contract, FieldSpec, list_of
from driftdesk.engine.contract.setting_changes import check_differences, setting_differences
from driftdesk.engine.model.values import Value

Side: TypeAlias = Literal["consumers", "producers"]


class Change(Value):
    kind: str
    field: str | None
    message: str
    breaks: list[Side]
    consumers: list[str]
    """The declared consumers that it breaks."""
    backward: bool
    """Whether data written under the old version can still be read under the new."""
    forward: bool
    """Whether data written under the new version can be read under the old."""


def changes(old: Contract, new: Contract, today: date) -> list[Change]:
    """List the changes from `old` to `new`. `today` is compared with deprecation dates."""
    before, after = old.fields_and_elements, new.fields_and_elements
    renames = _renames(before, after)
    found: list[Change] = []
    for name, spec in before.items():
        successor = renames.get(name, name)
        if successor not in after:
            found.append(_removed(old, name, spec, today))
            continue
        if successor != name:
            found.append(_renamed(old, name, successor, after[successor]))
        for difference in field_differences(spec, after[successor]):
            if successor == name or difference.kind != "aliases":
                found.append(_change(old, name, difference))
        if spec.deprecated != (until := after[successor].deprecated):
            found.append(_change(old, name, deprecation(spec.deprecated, until, today)))
        had, has = old.tokens_for_null(name), new.tokens_for_null(successor)
        if spec.null_tokens != after[successor].null_tokens and had != has:
            found.append(_change(old, name, null_tokens(spec, after[successor], had, has)))
    for name, spec in after.items():
        if name not in before and name not in renames.values():
            found.append(_added(old, name, spec))
    found += [
        _change(old, None, difference) for difference in _contract_differences(old, new, renames)
    ]
    return [*found, *_consumer_changes(old, new, renames)]


def _change(old: Contract, field: str | None, difference: Difference, **verdict: bool) -> Change:
    """Turn a difference into a Change. `verdict` overrides its `backward` or `forward`."""
    kind, message, looser, stricter, respelled, of_rows = difference
    sides: dict[Side, bool] = {"consumers": looser, "producers": stricter}
    readers = old.consumers_of(field) if field else list(old.consumers)
    compatible = {"backward": not stricter, "forward": not (looser or respelled)}
    return Change(
        kind=kind,
        field=field,
        message=f"{field}: {message}" if field else message,
        breaks=[side for side, broken in sides.items() if broken],
        consumers=readers if looser else [],
        **{side: holds or not of_rows for side, holds in compatible.items()} | verdict,
    )


def _consumer_changes(old: Contract, new: Contract, renames: dict[str, str]) -> Iterator[Change]:
    """A consumer loses its protection for each field that it is no longer listed as reading."""
    for name in old.consumers | new.consumers:
        was, now = old.consumers.get(name), new.consumers.get(name)
        if was != now:
            unlisted = any(
                name in old.consumers_of(field)
                and name not in new.consumers_of(renames.get(field, field))
                for field in old.fields_and_elements
            )
            message = moved(f"consumers.{name}", was, now)
            change = _change(old, None, Difference("setting", message, unlisted, of_rows=False))
            yield change.but(consumers=[name] if unlisted else [])


def _added(old: Contract, name: str, spec: FieldSpec) -> Change:
    # Rows of the old version have no elements to fail, unless they already had the list.
    demanded = not spec.allows_absent and (list_of(name) in old.fields or list_of(name) == name)
    message = f"added as {'optional' if spec.allows_absent else 'a required'} {spec.type}"
    return _change(old, name, Difference("field_added", message, stricter=demanded))


def _removed(old: Contract, name: str, spec: FieldSpec, today: date) -> Change:
    message = "removed"
    notice = spec.deprecated or old.fields[list_of(name)].deprecated
    if notice:
        message += f" {'after' if notice <= today else 'before'} its deprecation date, {notice}"
    retired = notice is not None and notice <= today and not old.consumers_of(name)
    # An old reader copes without an optional field, but a query that names its column does not.
    difference = Difference("field_removed", message, looser=not retired)
    return _change(old, name, difference, forward=spec.allows_absent)


def _renamed(old: Contract, name: str, successor: str, spec: FieldSpec) -> Change:
    was = old.fields_and_elements[name]
    aliased = name in spec.aliases
    message = f"renamed to {successor}"
    if not aliased:
        message = f"looks {message}, and no alias keeps the old name"
    return _change(
        old,
        name,
        Difference("field_renamed", message, looser=True, stricter=not aliased),
        backward=aliased or spec.allows_absent,
        forward=was.allows_absent or successor in was.aliases,
    )


def _renames(before: dict[str, FieldSpec], after: dict[str, FieldSpec]) -> dict[str, str]:
    """Map the old name of each renamed field to its new name.

    A rename is known by an alias, or else by equal settings with a similar name or the same
    position.
    """
    removed = [name for name in before if name not in after]
    added = [name for name in after if name not in before]
    renames = {
        old: new
        for old in removed
        for new in added
        if old in after[new].aliases or new in before[old].aliases
    }
    for old in removed:
        alike = [
            new
            for new in added
            if new not in renames.values()
            and before[old] == after[new]
            and (_similar(old, new) or list(before).index(old) == list(after).index(new))
        ]
        if len(alike) == 1 and old not in renames and not before[old].deprecated:
            renames[old] = alike[0]
    return renames


def _similar(old: str, new: str) -> bool:
    return SequenceMatcher(None, paths.loose(old), paths.loose(new)).ratio() >= 0.6


def _contract_differences(
    old: Contract, new: Contract, renames: dict[str, str]
) -> Iterator[Difference]:
    was, now = {renames.get(name, name) for name in old.key}, set(new.key)
    if was != now:
        # Rows that are unique on some fields are unique on any more.
        yield Difference(
            "key",
            moved("key", old.key, new.key),
            looser=bool(was) and not (now and now < was),
            stricter=bool(now) and not (was and was < now),
        )
    if old.key_scope != new.key_scope and was and now:
        message = moved("key_scope", old.key_scope, new.key_scope)
        yield Difference("key", message, new.key_scope == "batch", new.key_scope == "source")
    if old.null_tokens != new.null_tokens:
        yield _shared_null_tokens(old, new, renames)
    yield from check_differences(old, new)
    yield from setting_differences(old, new)


def _shared_null_tokens(old: Contract, new: Contract, renames: dict[str, str]) -> Difference:
    """Describe how new contract-wide null tokens affect the fields with none of their own."""
    after = new.fields_and_elements
    per_field = [
        null_tokens(spec, successor, old.null_tokens, new.null_tokens)
        for name, spec in old.fields_and_elements.items()
        if (successor := after.get(renames.get(name, name)))
        and spec.null_tokens is None
        and successor.null_tokens is None
    ]
    return Difference(
        "setting",
        moved("null_tokens", old.null_tokens, new.null_tokens),
        stricter=any(difference.stricter for difference in per_field),
        respelled=any(difference.respelled for difference in per_field),
    )
