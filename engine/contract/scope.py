"""What an action names, and so may change in rows that have landed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from driftdesk.engine.contract import expression
from driftdesk.engine.contract.model import (
    Agreement,
    Contract,
    LateArrivals,
    Reconciliation,
    Reference,
    Rule,
    list_of,
)
from driftdesk.engine.contract.reading import OF_FIELD, spec_of
from driftdesk.engine.model.fixes import Edit, MapValue, SetKey, SetOption
from driftdesk.engine.model.report import FRESHNESS

KEY = "key"
"""The `check` of a finding about repeated keys."""


@dataclass(frozen=True)
class Scope:
    """The fields and settings that an action may change in rows that have landed."""

    fields: frozenset[str] | None = None
    """The fields in scope, or None for all of them."""
    replacing: frozenset[tuple[str | None, str]] = frozenset()
    """The settings, each with its field, whose old value is to go. Others are only added to."""
    checks: frozenset[str] = frozenset()
    """The checks to run again, even where none of their fields is in scope."""

    @classmethod
    def of(cls, edits: Iterable[Edit], repaired: Iterable[str] = ()) -> Self:
        """Return the scope of some contract edits and of the fields that are `repaired`."""
        fields: set[str | None] = set(repaired)
        replacing: set[tuple[str | None, str]] = set()
        for edit in edits:
            fields |= {*edit.fields} if isinstance(edit, SetKey) else {edit.field}
            if isinstance(edit, SetOption | MapValue):
                replacing.add((edit.field, edit.setting if isinstance(edit, SetOption) else "map"))
        named = None if None in fields else frozenset(list_of(name) for name in fields if name)
        return cls(named, frozenset(replacing))

    @classmethod
    def between(cls, old: Contract, new: Contract) -> Self:
        """Return the scope of the fields and settings in which two versions differ."""
        specs = {name: spec_of(new, name) for name in new.fields}
        before = {name: spec_of(old, name) for name in old.fields}
        named = {name for name, spec in specs.items() if before.get(name) != spec}
        replacing = {
            (name, setting)
            for name in named & before.keys()
            for setting in OF_FIELD
            if getattr(before[name], setting) != getattr(specs[name], setting)
        }
        if old.key_settings != new.key_settings:
            named.update(new.key)
        return cls(frozenset(named), frozenset(replacing))

    @classmethod
    def as_today(cls, *fields: str) -> Self:
        """Return a scope in which these fields are read wholly by the current contract."""
        return cls(frozenset(fields), frozenset((f, name) for f in fields for name in OF_FIELD))

    def covers(self, *fields: str) -> bool:
        """Say whether any of the fields is in scope."""
        return self.fields is None or not self.fields.isdisjoint(fields)

    def covers_key(self, contract: Contract) -> bool:
        """Say whether the action can change which of the rows with one key lands."""
        return self.covers(*contract.key, contract.order_by or "")

    def covers_check(self, contract: Contract, name: str) -> bool:
        """Say whether the named check reads a field that is in scope, or is itself."""
        if name in self.checks or self.covers(*_fields_read_by(contract, name)):
            return True
        metric = contract.metrics.get(name)
        return metric is not None and self.covers(
            metric.by or "", *expression.fields_in(metric.value, contract.fields, aggregate=True)
        )

    def replaced_in(self, field: str | None) -> set[str]:
        """Return the settings to replace in a field, or in the contract itself for None."""
        return {setting for owner, setting in self.replacing if owner == field}


def _fields_read_by(contract: Contract, name: str) -> list[str]:
    if name == KEY:
        return contract.key
    match contract.checks.get(name):
        case Rule() as rule:
            return expression.fields_in(rule.check, contract.fields)
        case Reference() as reference:
            return [*reference.match]
        case Agreement() as agreement:
            return [*contract.pairing(agreement), *(agreement.compare or contract.fields)]
        case Reconciliation() as sums:
            return [*sums.match, *expression.fields_in(sums.total, contract.fields, aggregate=True)]
        case LateArrivals() as late:
            return [late.time or contract.event_time or "", late.count or ""]
    return [contract.event_time or "" if name == FRESHNESS else list_of(name)]
