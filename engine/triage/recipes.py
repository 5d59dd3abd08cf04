"""Editing the recipes of a batch's rows, so that an action changes only what it names.

Rows that have never landed follow today's contract. Those that have, and the quarantined rows
beside them, take on what has been added to it, and keep each setting that it has since dropped or
replaced. Landed rows do even that only in the fields that the action names.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from driftdesk.engine.contract import reading
from driftdesk.engine.contract.model import Contract, FieldSpec, RowCheck
from driftdesk.engine.contract.scope import Scope
from driftdesk.engine.gate.recipe import Recipe, with_repairs
from driftdesk.engine.gate.repairs import fields_changed, fields_read
from driftdesk.engine.model.fixes import Repair

Checked = TypeVar("Checked", bound=RowCheck)


@dataclass(frozen=True)
class Today:
    """What holds for a batch now."""

    contract: Contract
    repairs: dict[int, Repair]
    columns: dict[str, FieldSpec]
    """Of the landing table."""
    departed: list[str]
    """The fields that have left the contract, and that some of its rows were read with."""


def carried_forward(old: Recipe | None, today: Today, scope: Scope, *, landed: bool) -> Recipe:
    """`landed` is false for rows that only lie beside those that landed with the `old` recipe."""
    contract = today.contract
    if old is None:
        return Recipe.of(contract, today.repairs, today.columns)
    read = {name.lower(): name for name in old.contract.fields if name not in old.unread}
    needed = {name for step in old.steps for name in fields_read(step, old.contract)}
    fields, unread = {}, []
    for name in [*contract.fields, *today.departed]:
        column, follows = today.columns[name], name in contract.fields and scope.covers(name)
        before = reading.spec_of(old.contract, read[name.lower()]) if name.lower() in read else None
        if follows:
            spec, replacing = reading.spec_of(contract, name), scope.replaced_in(name)
            fields[name] = reading.extended(before or spec, spec, reading.OF_FIELD, replacing)
        elif before and (landed or name in needed):
            fields[name] = reading.as_read(before, column)
        else:
            fields[name] = reading.as_read(FieldSpec(type=column.type), column)
            unread.append(name)

    def only_named(checks: Mapping[str, Checked]) -> dict[str, Checked]:
        return {
            name: check if scope.covers_check(contract, name) else _silenced(check)
            for name, check in checks.items()
        }

    changes = {"rules": only_named(contract.rules), "elements": only_named(contract.elements)}
    derived = contract.model_copy(update={"fields": fields, **changes})
    if scope.fields is None:
        derived = reading.extended(old.contract, derived, reading.OF_FILE, scope.replaced_in(None))
    else:
        derived = derived.model_copy(update={n: getattr(old.contract, n) for n in reading.OF_FILE})
    named = {id: r for id, r in today.repairs.items() if scope.covers(*fields_changed(r))}
    new = Recipe.of(derived, with_repairs(old.repairs, named), today.columns)
    # A field that is not named keeps the repairs that it had, and gets no others.
    successors = {n: o for n, o in new.successors.items() if scope.covers(n) or n in old.successors}
    return new.but(unread=unread, successors=successors)


def _silenced(check: Checked) -> Checked:
    return check.model_copy(update={"on_fail": "info"})


def read_differently(old: Recipe, new: Recipe) -> set[str]:
    """The fields whose values can differ between the two."""

    def readings(recipe: Recipe) -> dict[str, object]:
        contract = recipe.contract
        of_file = [getattr(contract, name) for name in reading.OF_FILE]
        return {
            name: (reading.reading_of(reading.spec_of(contract, name)), of_file)
            for name in contract.fields
            if name not in recipe.unread
        }

    before, after = readings(old), readings(new)
    return {name for name in after if before.get(name) != after[name]} | newly_repaired(old, new)


def newly_repaired(old: Recipe, new: Recipe) -> set[str]:
    return {name for step in new.steps if step not in old.steps for name in fields_changed(step)}


def kept_settings(recipe: Recipe, contract: Contract) -> Iterator[tuple[str, str]]:
    """Each field and setting in which the recipe departs from the contract."""
    for name in contract.fields:
        own, now = (reading.spec_of(each, name) for each in (recipe.contract, contract))
        yield from ((name, n) for n in reading.OF_FIELD if getattr(own, n) != getattr(now, n))
