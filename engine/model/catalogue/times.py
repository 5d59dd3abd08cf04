"""Causes in a batch's times: a clock that has moved, and events too new or too old."""

from datetime import timedelta

from driftdesk.engine.model.catalogue.causes import cause
from driftdesk.engine.model.catalogue.parts import Place, only_where, rows_of, subject
from driftdesk.engine.model.catalogue.words import Words
from driftdesk.engine.model.fixes import Repair
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import percent, span


@cause
def shifted(
    fields: list[str],
    hours: float,
    *,
    certain: bool,
    offset_dropped: bool,
    place: Place,
    against: str | None,
    either_moved: bool,
) -> Words:
    """`against` is the other time of the row, if the shift was measured from one."""
    size = f"{'' if certain else 'about '}{abs(hours):g} {'hour' if abs(hours) == 1 else 'hours'}"
    usual = f"its usual distance from {against}" if against else "the usual clock"
    what = (
        f"{subject(fields, 'runs', 'run')} {size} {'ahead of' if hours > 0 else 'behind'} {usual}"
    )
    guess = "local time, with its offset dropped" if offset_dropped else "written in another zone"
    if either_moved:
        action = "Ask the producer which of the two has moved, shift it back, and replay."
    elif certain:
        action = "Shift the times back, and replay."
    else:
        action = "Ask the producer for the exact shift, undo it, and replay."
    return Words(
        sentence(what, only_where(place), f": {guess}?"),
        action,
        expected=usual if against else "the usual hours of the day",
        observed=f"{size} {'later' if hours > 0 else 'earlier'}",
    )


@cause
def odd_hours(field: str, share: float) -> Words:
    return Words(
        f"{field} is at hours that usually have no rows in {percent(share)} of rows:"
        " some written in another zone?",
        "Ask the producer whether one of its clocks or zones has changed.",
        expected="the usual hours of the day",
        observed=f"{percent(share)} outside them",
    )


@cause
def in_the_future(field: str, share: float, furthest: timedelta) -> Words:
    return Words(
        f"{field} is in the future in {percent(share)} of rows, by up to {span(furthest)}.",
        "Ask the producer to check its clock and its time zone.",
        expected="before the batch arrived",
        observed=f"up to {span(furthest)} after",
    )


@cause
def old_on_arrival(field: str, age: timedelta, usual: timedelta) -> Words:
    return Words(
        f"The newest {field} was {span(age)} old on arrival, where {span(usual)} is usual.",
        "Ask the producer whether its source has stopped updating.",
        expected=f"{span(usual)} old",
        observed=f"{span(age)} old",
    )


@cause
def older_than_declared(field: str, age: timedelta, limit: timedelta) -> Words:
    return Words(
        f"The newest {field} was {span(age)} old on arrival, and the contract allows"
        f" {span(limit)}.",
        "Ask the producer about a backlog, or whether its source has stopped updating.",
        expected=f"at most {span(limit)} old",
        observed=f"{span(age)} old",
    )


@cause
def nothing_to_count(check: str, counted_field: str | None) -> Words:
    having = f" has a value for {counted_field} and" if counted_field else ""
    return Words(
        f"{check} cannot be evaluated: no row{having} is in a recent period.",
        "Ask the producer whether those rows are being sent.",
    )


@cause
def came_twice(field: str, rows: int, read: int, first_pass: Repair | None) -> Words:
    action = "Ask the producer for times with an offset, or repair the rows with one."
    if first_pass:
        action = sentence(
            "If they are from after the clocks went back, apply the fix. If from before, repair"
            " them: ",
            first_pass.describe(),
            ". If from both, ask the producer for times with an offset.",
        )
    return Words(
        f"{field} is in the hour that comes twice when clocks go back, in {rows_of(rows, read)},"
        " and their order does not show which of the two is meant.",
        action,
    )
