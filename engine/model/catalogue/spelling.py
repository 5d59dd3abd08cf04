"""Causes in how values are written: those that still land, and those that cannot be read."""

from typing import Literal, TypeAlias

from driftdesk.engine.model.catalogue.causes import cause
from driftdesk.engine.model.catalogue.parts import Extent, datum, only_where, subject
from driftdesk.engine.model.catalogue.words import Words
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import listed, percent

Style: TypeAlias = Literal[
    "null_word",
    "truth_words",
    "comma_thousands",
    "space_thousands",
    "apostrophe_thousands",
    "decimal_comma",
    "dot_thousands",
    "dates",
    "zoneless_dates",
    "no_offset",
    "fractions",
    "other_type",
]
"""The ways of writing a value that its field's type does not read."""

_DECLARE = "Declare it in the contract, and replay."
# What each style is called, and what to do where there is a fix for it.
_STYLES: dict[Style, tuple[str, str]] = {
    "null_word": ("a new word for null", "Read it as null, and replay."),
    "truth_words": ("other words for true and false", "Map them onto true and false, and replay."),
    "comma_thousands": ("commas between thousands", _DECLARE),
    "space_thousands": ("spaces between thousands", _DECLARE),
    "apostrophe_thousands": ("apostrophes between thousands", _DECLARE),
    "decimal_comma": ("a decimal comma", _DECLARE),
    "dot_thousands": (
        "dots between thousands",
        "Set csv.thousands to '.' and csv.decimal to ',' in the contract, and replay.",
    ),
    "dates": ("dates written another way", "Allow it, and replay."),
    "zoneless_dates": ("times written another way, with no offset", ""),
    "no_offset": (
        "times with no offset",
        "They keep their usual hours when read as UTC. Declare that zone, and replay.",
    ),
    "fractions": (
        "fractions instead of whole numbers",
        "Make the field a number if its unit is the same, and replay.",
    ),
    "other_type": ("{0} values instead of {1} values", "Read them as numbers, and replay."),
}
_WITHOUT_A_FIX: dict[Style, str] = {
    "dot_thousands": (
        "Ask for plain numbers: csv.thousands would misread the other fields' decimals."
    ),
    "dates": "Day and month cannot be told apart here. Allow the right format, and replay.",
    "zoneless_dates": "Allow {0}, declare its timezone, and replay.",
    "no_offset": "Ask the producer which zone these are in, assume it, and replay.",
    "other_type": "Repair them, or change the field's type.",
}


@cause
def unreadable(
    fields: list[str],
    style: Style,
    *,
    fixable: bool,
    share: float,
    examples: list[str],
    expected: str,
    types: tuple[str, ...],
    formats: tuple[str, ...],
) -> Words:
    """`types` are the one that came and the declared one. `formats` would read the times."""
    name, action = _STYLES[style]
    seen = datum(fields[0], examples)
    what = f"{subject(fields, 'now has', 'now have')} {name.format(*types)}"
    return Words(
        sentence(f"{what} in {percent(share)} of rows: ", seen, "."),
        action if fixable else _WITHOUT_A_FIX.get(style, action).format(listed(formats)),
        expected=expected,
        observed=seen,
    )


@cause
def respelled(field: str, share: float, values: list[str], usual: list[str]) -> Words:
    what = f"{field} spells known values another way in {percent(share)} of rows: "
    seen, before = datum(field, values), datum(field, usual) if usual else None
    return Words(
        sentence(what, seen, sentence(" for ", before) if before else "", "."),
        "Map the new spellings onto the known ones, and replay.",
        expected=before,
        observed=seen,
    )


@cause
def lost_zeros(field: str, width: float, examples: list[str], extent: Extent) -> Words:
    action = sentence("Pad it to ", datum(field, width), " digits, and replay.")
    return _rewritten(field, "has lost its leading zeros", examples, extent, action)


@cause
def cut_short(field: str, length: int, examples: list[str], extent: Extent) -> Words:
    change = sentence("is cut off at ", datum(field, length), " characters")
    action = "Ask the producer for the full text: a column on its way is too narrow."
    return _rewritten(field, change, examples, extent, action)


@cause
def new_style(field: str, examples: list[str], extent: Extent) -> Words:
    action = "Ask the producer what changed, and repair or accept the batch."
    return _rewritten(field, "is written in a new style", examples, extent, action)


@cause
def harmless(field: str, decimal_point: bool, examples: list[str], extent: Extent) -> Words:
    change = "is written with a decimal point" if decimal_point else "is respelled"
    return _rewritten(field, change, examples, extent, "Nothing to do: the values land as before.")


def _rewritten(field: str, change: str, examples: list[str], extent: Extent, action: str) -> Words:
    rows = sentence(f" in {percent(extent.share)} of rows", only_where(extent.place))
    return extent.words(
        sentence(f"{field} ", change, rows, ": ", datum(field, examples), "."), action
    )
