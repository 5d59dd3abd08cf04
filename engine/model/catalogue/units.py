"""Causes that change the size of numbers: another unit, scale or sign, or fewer digits."""

from typing import TypeAlias

from driftdesk.engine.model.catalogue.causes import cause
from driftdesk.engine.model.catalogue.parts import Extent, Place, about, datum, only_where, subject
from driftdesk.engine.model.catalogue.words import Words
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import figure, percent

Units: TypeAlias = tuple[str, str] | None
"""The names of the old unit and the new, where the factor is a known conversion."""


@cause
def scaled(
    fields: list[str],
    factor: float,
    *,
    between: tuple[float, float] | None,
    units: Units,
    typical: float,
    place: Place,
    scattered_share: float | None,
    repairable: bool,
) -> Words:
    """`typical` is the first field's median in those rows. A rough factor lies `between`."""
    times = figure(max(factor, 1 / factor))
    if between:
        ends = sorted(float(f"{end if factor > 1 else 1 / end:.2g}") for end in between)
        times = f"about {' to '.join(map(figure, dict.fromkeys(ends)))}"
    what = f"{subject(fields, 'is', 'are')} {times} times {'larger' if factor > 1 else 'smaller'}"
    part = (
        only_where(place) if scattered_share is None else f" in {percent(scattered_share)} of rows"
    )
    return Words(
        sentence(what, part, _guess(units)),
        "Scale the values back, and replay."
        if repairable
        else "Ask the producer which rows changed and by what, repair them, and replay.",
        expected=about(fields[0], typical / factor),
        observed=about(fields[0], typical),
    )


@cause
def out_of_proportion(field: str, against: str, factor: float) -> Words:
    times = f"about {figure(factor)} times"
    return Words(
        f"{field} is {times} what is usual for its {against}: another unit, or a new rate?",
        "Ask the producer whether the unit has changed, and by what factor.",
        expected=f"in proportion to {against}",
        observed=f"{times} that",
    )


@cause
def entity_leapt(field: str, was: float, now: float, place: Place, units: Units) -> Words:
    leap = sentence(f"{field} has leapt from ", datum(field, was), " to ", datum(field, now))
    return Words(
        sentence(leap, only_where(place), _guess(units)),
        "Ask the producer whether it is real. If not, repair those rows and replay.",
        expected=about(field, was),
        observed=datum(field, now),
    )


@cause
def temperature_scale(
    field: str, scales: Units, median: float, converted_back: float, place: Place
) -> Words:
    return Words(
        sentence(f"{field} is on another scale", only_where(place), _guess(scales)),
        "Convert the values back, and replay.",
        expected=about(field, converted_back),
        observed=about(field, median),
    )


@cause
def flipped_sign(field: str, negative: bool, extent: Extent) -> Words:
    sign = "negative" if negative else "positive"
    how = f": it is as large as usual, but {sign}."
    return Words(
        sentence(f"{field} has its sign flipped", only_where(extent.place), how),
        "Flip the sign back, and replay.",
        expected=f"{percent(extent.usual)} {sign}",
        observed=f"{percent(extent.share)} {sign}",
    )


@cause
def rounded(field: str, step: float, is_time: bool, extent: Extent) -> Words:
    """The `step` of a time is in seconds."""
    if is_time:
        name = {60: "whole minutes", 3600: "whole hours", 86400: "whole days"}[round(step)]
    elif step == 1:
        name = "whole numbers"
    else:
        name = f"multiples of {step:,.6f}".rstrip("0").rstrip(".")
    return extent.words(
        sentence(f"{field} is rounded to {name}", extent.against_usual(), "."),
        "Ask the producer for the lost digits: they are not in the file.",
    )


def _guess(units: Units) -> str:
    """End a message, with a guess at the two units if there is one."""
    return f": {units[0]} became {units[1]}?" if units else "."
