"""Causes with no diagnosis: values that lie elsewhere than usual, or outside a band."""

from dataclasses import replace
from datetime import datetime
from typing import Literal, TypeAlias

from driftdesk.engine.model.catalogue.causes import cause, remark
from driftdesk.engine.model.catalogue.parts import (
    Extent,
    Place,
    datum,
    only_where,
    utc,
)
from driftdesk.engine.model.catalogue.words import Words
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import counted, listed, percent

Measure: TypeAlias = Literal["rows", "null_rate", "median"]


@cause
def moved(field: str, edge: float, higher: bool, distance: float | None, extent: Extent) -> Words:
    """There is no `distance` for a move that took several batches to show."""
    detail = extent.began() if distance is None else f" (Jensen-Shannon distance {distance:.2f})"
    beyond = f"{percent(extent.share)} of values {'above' if higher else 'at or below'} "
    return _changed(
        f"{field} is {'higher' if higher else 'lower'} than usual{detail}",
        extent.place,
        expected=percent(extent.usual),
        observed=sentence(beyond, datum(field, edge)),
    )


@cause
def out_of_range(field: str, limit: float, above: bool, extent: Extent) -> Words:
    beyond = f"{percent(extent.share)} of values {'above' if above else 'below'} "
    observed = sentence(beyond, datum(field, limit))
    return _changed(f"{field} has left its range", extent.place, "none", observed)


@cause
def other_mix(field: str, value: str | None, distance: float, extent: Extent) -> Words:
    """`value` is the one whose share moved most, or None if no row has it any more."""
    shown = "a usual value" if value is None else datum(field, [value])
    return _changed(
        f"{field} has another mix of values (L-infinity distance {distance:.2f})",
        extent.place,
        expected=percent(extent.usual),
        observed=sentence(shown, f" in {percent(extent.share)} of rows"),
    )


@cause
def distinct_count(field: str, more: bool, count: int, usual: float) -> Words:
    what = f"{field} has far {'more' if more else 'fewer'} distinct values"
    return _changed(what, (), f"about {usual:,.0f}", f"{count:,}")


def _changed(what: str, place: Place, expected: str, observed: str) -> Words:
    return Words(
        sentence(what, only_where(place), ": ", observed, f", against {expected} as a rule."),
        "Check whether this is real. If so accept the batch, as the new normal if it lasts.",
        expected=expected,
        observed=observed,
    )


@remark
def others_moved_too(words: Words, fields: list[str]) -> Words:
    return replace(words, message=sentence(words.message, f" {listed(fields)} moved too."))


@cause
def drifted(
    field: str, measure: Measure, was: float, now: float, batch: str | None, since: datetime
) -> Words:
    before, after = _shown(field, measure, was), _shown(field, measure, now)
    began = f" since {batch or 'the sample'} of {utc(since)}."
    return Words(
        sentence(f"{_name(field, measure)} has drifted from ", before, " to ", after, began),
        "Check whether this is real. If so accept the batch, which starts a new level.",
        expected=sentence("about ", before),
        observed=sentence("about ", after),
    )


@cause
def outside_band(
    field: str,
    measure: Measure,
    value: float,
    low: int | float | str | None,
    high: int | float | str | None,
) -> Words:
    limits = {"at least": low, "at most": high}
    band = " and ".join(f"{word} {limit}" for word, limit in limits.items() if limit is not None)
    shown = _shown(field, measure, value)
    return Words(
        sentence(f"{_name(field, measure)} is ", shown, f", and the contract expects {band}."),
        "Ask the producer about it, or change the band in the contract.",
        expected=band,
        observed=shown,
    )


def _name(field: str, measure: Measure) -> str:
    if measure == "rows":
        return "The number of rows"
    return f"The {measure.replace('_', ' ')} of {field}"


def _shown(field: str, measure: Measure, value: float) -> str:
    if measure == "median":
        return datum(field, value)
    return f"{value:,.0f}" if measure == "rows" else percent(value)


@cause
def outliers(
    field: str, count: int, examples: list[tuple[int, str]], low: float, high: float
) -> Words:
    """Each example is a row's number and its value."""
    seen = datum(field, [value for _, value in examples])
    rows = listed([str(row) for row, _ in examples])
    place = f"row {rows}" if count == 1 else f"{counted(count, 'row')}, such as {rows}"
    return Words(
        sentence(f"{field} is far from its usual values in {place}: ", seen, "."),
        "Give the field a min or a max if such rows should be quarantined.",
        expected=sentence("from ", datum(field, low), " to ", datum(field, high)),
        observed=seen,
    )
