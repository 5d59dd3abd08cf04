"""Causes in a batch's set of fields: those that are gone, new, renamed or swapped."""

from datetime import date

from driftdesk.engine.model.catalogue.causes import cause
from driftdesk.engine.model.catalogue.parts import datum, subject
from driftdesk.engine.model.catalogue.words import MEND_IN_PLACE, Words
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import listed, percent


@cause
def collapsed_object(field: str, inner: list[str], share: float, examples: list[str]) -> Words:
    seen = datum(field, examples)
    what = f"{field} is no longer an object in {percent(share)} of rows"
    return Words(
        sentence(f"{what}, so {listed(inner)} cannot be read: ", seen, "."),
        "Ask the producer to send an object again, or change the contract.",
        expected="an object",
        observed=seen,
    )


@cause
def renamed(old: str, new: str, fields: int, old_left_empty: bool) -> Words:
    inside = f", with its {fields} fields" if fields > 1 else ""
    left = ", and the old name is left empty" if old_left_empty else ""
    return Words(
        f"{old} now arrives as {new}{inside}{left}.",
        "Alias the new name to the field, and replay.",
        expected=old,
        observed=new,
    )


@cause
def new_layout(renames: dict[str, str], reformatted: list[str]) -> Words:
    pairs = listed([f"{old} as {new}" for old, new in renames.items()])
    more = f" {subject(reformatted, 'is', 'are')} written another way too." if reformatted else ""
    return Words(
        f"The export has a new layout, which sends {pairs}.{more}",
        "Apply the fix, which reads the new layout as well as the old, and replay.",
        expected=listed(list(renames)),
        observed=listed(list(renames.values())),
    )


@cause
def missing(fields: list[str]) -> Words:
    return Words(
        f"{subject(fields, 'is', 'are')} missing from every row.",
        "Ask the producer for it, alias its new name, or make it optional and accept.",
        expected="present",
        observed="absent",
    )


@cause
def all_missing(undeclared: list[str]) -> Words:
    return Words(
        "No row has any of the contract's fields.",
        "Alias the fields if they were renamed, or discard the batch.",
        observed=listed(undeclared),
        monitored_action=MEND_IN_PLACE,
    )


@cause
def new(field: str, filled: float, others: list[str]) -> Words:
    opening = f"{field} is new, with a value in {percent(filled)} of rows, and is"
    more = f" So are {listed(others)}." if others else ""
    return Words(
        f"{opening} kept in the archive only.{more}",
        "Adopt it to land it as a column.",
        expected="not in the contract",
        observed=field,
        monitored_message=f"{opening} not in the contract.{more}",
        monitored_action="Adopt it to have it checked.",
    )


@cause
def first_values(field: str, examples: list[str]) -> Words:
    seen = datum(field, examples)
    return Words(
        sentence(f"{field} has its first values, and its type is still unknown: ", seen, "."),
        "Set its type in the contract, and replay.",
        expected="null",
        observed=seen,
    )


@cause
def swapped(first: str, second: str) -> Words:
    return Words(
        f"{first} and {second} have changed places: each holds the other's values.",
        "Swap them back, and replay.",
        expected=f"{first}, {second}",
        observed=f"{second}, {first}",
    )


@cause
def misplaced(field: str, sensitive: str) -> Words:
    return Words(
        f"{field} has values like those of the sensitive field {sensitive}, so it is masked too.",
        "Ask the producer whether cells have slipped, as they do after an unquoted delimiter.",
    )


@cause
def deprecated(field: str, removal: date, readers: list[str]) -> Words:
    return Words(
        f"{field} may be removed from {removal}, and is still read by {listed(readers)}.",
        "Move them off the field, and take it out of `consumers`.",
    )


@cause
def missing_but_read(field: str, readers: list[str]) -> Words:
    return Words(
        f"{field} is missing from every row, and is read by {listed(readers)}.",
        "Send it again, or move them off the field and take it out of `consumers`.",
        expected="present",
        observed="absent",
    )
