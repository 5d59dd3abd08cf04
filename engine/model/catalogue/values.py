"""Causes in which values a field has: gaps, defaults, and values that went or came."""

from typing import Literal, TypeAlias

from driftdesk.engine.model.catalogue.causes import cause
from driftdesk.engine.model.catalogue.parts import Extent, Place, condition, datum, subject
from driftdesk.engine.model.catalogue.words import Words
from driftdesk.engine.model.sentence import join, sentence
from driftdesk.engine.model.wording import counted, percent

Blank: TypeAlias = Literal["empty", "null", "absent"]

_BLANKS = {"empty": "an empty string", "null": "null", "absent": "absent"}
_ASK_FOR_THE_ROWS = "Ask the producer for the missing rows, or accept the batch."
_ENTITIES_SHOWN = 3


@cause
def more_blanks(
    fields: list[str], blank: Blank, replaces: Blank | None, extent: Extent, fixable: bool
) -> Words:
    usual = (
        f"in place of {_BLANKS[replaces]}"
        if replaces
        else f"against {percent(extent.usual)} as a rule"
    )
    return extent.words(
        sentence(
            f"{fields[0]} is {_BLANKS[blank]}",
            extent.in_rows(),
            f", {usual}.",
            _also(fields, "missing"),
        ),
        "Read the empty string as null, and replay."
        if fixable
        else "Ask the producer why the values are missing, or accept the batch if that is right.",
    )


@cause
def fewer_blanks(fields: list[str], extent: Extent) -> Words:
    return extent.words(
        f"{fields[0]} has a value in {percent(extent.share)} of rows,"
        f" against {percent(extent.usual)} as a rule.{_also(fields, 'filled')}",
        "Check that the new values are real and no placeholder, then accept the batch.",
    )


@cause
def constant(field: str, value: str, replaces_null: bool, extent: Extent) -> Words:
    guess = f": a default in place of {'null' if replaces_null else 'the real values'}?"
    return extent.words(
        sentence(f"{field} is ", datum(field, [value]), extent.against_usual(), guess),
        "Ask the producer for the real values: they cannot be worked out from this batch.",
    )


@cause
def stuck(
    field: str, value: float, place: Place, readings: int, since: str | None, others: int
) -> Words:
    run = f", for {readings:,} readings in a row"
    if since:
        run += f" since {since}"
    if others:
        run += f", and so are {others:,} more"
    shown = datum(field, value)
    return Words(
        sentence(f"{field} is stuck at ", shown, " where ", condition(place), f"{run}."),
        "Ask the producer whether the sensor or the job behind it has stopped.",
        expected="a reading that changes",
        observed=sentence("always ", shown),
    )


@cause
def silent_entities(
    fields: list[str], names: list[tuple[str, ...]], count: int, batches: int, usual_rows: int
) -> Words:
    """Each name has a value for each field. There are none if some of them were not kept."""
    named = [
        join(" / ", [datum(field, [value]) for field, value in zip(fields, name, strict=True)])
        for name in names[:_ENTITIES_SHOWN]
    ]
    more = f" and {len(names) - len(named):,} more" if len(names) > len(named) else ""
    lost = sentence(join(", ", named), more) if names else counted(count, "regular")
    record = f", which came in each of the last {batches} batches."
    return Words(
        sentence(f"{' / '.join(fields)} has lost ", lost, record),
        _ASK_FOR_THE_ROWS,
        expected=f"about {counted(usual_rows, 'row')}",
        observed="none",
    )


@cause
def vanished(field: str, lost: list[str] | int, rows: int, successors: dict[str, str]) -> Words:
    """`lost` is only a count for a sensitive field. `successors` has the new value for an old."""
    usual = f"about {counted(rows, 'row')}"
    loss = sentence(f"{field} has lost ", _lost(field, lost), f", usually {usual}")
    if not successors:
        return Words(sentence(loss, "."), _ASK_FOR_THE_ROWS, expected=usual, observed="none")
    old, new = datum(field, list(successors)), datum(field, list(successors.values()))
    verb = f" {'seem' if len(successors) > 1 else 'seems'} to have replaced "
    return Words(
        sentence(loss, ": ", new, verb, old, "."),
        "Map the new value onto the old one if they are the same thing, and replay.",
        expected=usual,
        observed=new,
    )


@cause
def all_replaced(field: str, lost: list[str] | int, now: list[str]) -> Words:
    old, new = _lost(field, lost), datum(field, now)
    return Words(
        sentence(f"{field} holds something else: ", new, " in place of ", old, "."),
        "Ask the producer what the field means now, or accept the batch.",
        expected=old,
        observed=new,
    )


def _also(fields: list[str], state: str) -> str:
    """Name the further fields apart, as the figures are those of the first."""
    return f" {subject(fields[1:], 'is', 'are')} {state} more often too." if fields[1:] else ""


def _lost(field: str, lost: list[str] | int) -> str:
    return counted(lost, "value") if isinstance(lost, int) else datum(field, lost)


@cause
def not_seen_lately(field: str, values: list[str], share: float) -> Words:
    seen = datum(field, values)
    return Words(
        sentence(f"{field} has ", seen, f", not seen lately, in {percent(share)} of rows."),
        "Nothing to do, unless the contract should list the field's values.",
        observed=seen,
    )
