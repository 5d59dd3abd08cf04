"""Causes in which two fields of a row no longer go together."""

from driftdesk.engine.model.catalogue.causes import cause
from driftdesk.engine.model.catalogue.parts import Extent
from driftdesk.engine.model.catalogue.words import Words
from driftdesk.engine.model.sentence import sentence

_LOOK_FOR_A_BAD_JOIN = "Look for a bad join, or a column sorted on its own, at the producer."


@cause
def part_exceeds_total(part: str, total: str, extent: Extent) -> Words:
    return extent.words(
        sentence(f"{part} is larger than {total}", extent.against_usual(), "."),
        "Ask the producer which of the two amounts has changed.",
    )


@cause
def uncorrelated(field: str, other: str, correlation: float, usual: float) -> Words:
    return Words(
        f"{field} no longer goes with {other}: their correlation is {correlation:.2f},"
        f" against {usual:.2f} as a rule.",
        _LOOK_FOR_A_BAD_JOIN,
        expected=f"correlation {usual:.2f}",
        observed=f"correlation {correlation:.2f}",
    )


@cause
def odd_interval(start: str, end: str, extent: Extent) -> Words:
    what = f"{end} is unusually far from {start}, or on its other side,"
    return extent.words(
        sentence(what, extent.against_usual(), "."),
        "Ask the producer which of the two times has changed.",
    )


@cause
def not_its_time(part: str, time: str, extent: Extent) -> Words:
    return extent.words(
        sentence(f"{part} does not agree with {time}", extent.against_usual(), "."),
        "Ask the producer which of the two has changed its zone or its meaning.",
    )


@cause
def unusual_for_entity(field: str, other: str, target: str, entity: str, extent: Extent) -> Words:
    what = f"{field} no longer goes with {other}: {target} is unusual for its {entity}"
    return extent.words(sentence(what, extent.against_usual(), "."), _LOOK_FOR_A_BAD_JOIN)
