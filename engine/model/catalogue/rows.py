"""Causes in a batch's rows as a whole: too few, too many, sent before, or changed."""

from datetime import datetime

from driftdesk.engine.model.catalogue.causes import cause
from driftdesk.engine.model.catalogue.parts import Extent, subject
from driftdesk.engine.model.catalogue.words import MEND_IN_PLACE, Words
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import counted, listed, percent

_WHEN = {"any": "", "weekday": " for a %A", "hour": " at %H:00", "week_hour": " on a %A at %H:00"}


@cause
def odd_volume(
    rows: int, usual: float, fewer: bool, slot: str, local_arrival: datetime, covered: float | None
) -> Words:
    """`slot` says which earlier batches `usual` comes from, such as those of the same weekday."""
    part = f"{percent(rows / usual)} of" if fewer else "more than"
    early = f" They cover {percent(covered)} of the usual time." if covered else ""
    return Words(
        f"The batch has {counted(rows, 'row')}, {part} the {usual:,.0f} that usually"
        f" arrive{local_arrival.strftime(_WHEN[slot])}.{early}",
        "Ask the producer whether the load was cut short."
        if fewer
        else "Ask the producer whether it holds a backlog, or has changed its grain.",
        expected=f"about {usual:,.0f} rows",
        observed=counted(rows, "row"),
    )


@cause
def sent_before(batch: str | None, share: float, usual: float, whole: bool) -> Words:
    what = "This is old data sent again" if whole else "Part of this batch was sent before"
    return Words(
        f"{what}: {percent(share)} of its rows are the same as in {batch}.",
        "Ask the producer for the current data, and discard this batch.",
        expected=f"{percent(usual)} repeated",
        observed=f"{percent(share)} repeated",
        monitored_action=MEND_IN_PLACE,
    )


@cause
def restamped(batch: str | None, times: list[str]) -> Words:
    return Words(
        f"This looks like old data under a new time: but for {listed(times)}, its rows are those"
        f" of {batch}.",
        "Ask the producer whether its source has stopped, or accept the batch.",
        monitored_action=MEND_IN_PLACE,
    )


@cause
def duplicated(rows: int, extent: Extent) -> Words:
    return extent.words(
        f"{counted(rows, 'row')} ({percent(extent.share)}) repeat another row of the batch in every"
        f" field, where {percent(extent.usual)} is usual.",
        "Look for a retry or a join that multiplies rows at the producer.",
    )


@cause
def snapshot_rewritten(fields: list[str], extent: Extent) -> Words:
    what = f"{subject(fields, 'has', 'have')} changed since the last snapshot"
    return extent.words(
        sentence(what, extent.against_usual(), "."),
        "Check that the field still means the same, then accept the batch.",
    )


@cause
def snapshot_turnover(
    last_batch: str | None,
    *,
    added: int,
    removed: int,
    changed: int,
    by_field: dict[str, int],
    estimated: bool,
    keys_replaced: bool,
) -> Words:
    detail = listed([f"{field} in {rows:,}" for field, rows in by_field.items()])
    counts = f"{counted(added, 'row')} added, {removed:,} removed and {changed:,} changed"
    opening = f"Since {last_batch or 'the last sample'}, {'about ' if estimated else ''}{counts}"
    return Words(
        f"{opening}: {detail}." if detail else f"{opening}.",
        "Ask the producer whether its keys have changed." if keys_replaced else "Nothing to do.",
    )
