"""Causes that belong to a source and to no batch: something has stopped running."""

from datetime import datetime, timedelta

from driftdesk.engine.model.catalogue.causes import cause
from driftdesk.engine.model.catalogue.parts import utc
from driftdesk.engine.model.catalogue.words import Words
from driftdesk.engine.model.fixes import Fix
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import counted, span


@cause
def overdue(last_arrival: datetime, cadence: timedelta) -> Words:
    return Words(
        f"No batch has arrived since {utc(last_arrival)}, and one is expected every"
        f" {span(cadence)}.",
        "Ask the producer whether the feed is running. The next batch resolves this.",
    )


@cause
def stopped(newest: datetime, cadence: timedelta) -> Words:
    return Words(
        f"The newest batch is from {utc(newest)}, and one is expected every {span(cadence)}.",
        "Ask the producer whether the feed is running. No batch has come live yet, so this alerts"
        " nobody. A current batch resolves it.",
    )


@cause
def not_fresh(field: str, limit: timedelta) -> Words:
    return Words(
        f"The newest {field} is older than the {span(limit)} that the contract allows.",
        "Ask the producer whether the feed is running, or has a backlog. Newer events resolve"
        " this.",
    )


@cause
def no_events(field: str) -> Words:
    return Words(
        f"No recent batch has a value for {field}, so nothing shows that the source is fresh.",
        f"Ask the producer for {field}, or name another `event_time`.",
    )


@cause
def unloaded_files(file: str, problem: str, others: int) -> Words:
    more = f" and {counted(others, 'more file')}" if others else ""
    return Words(
        f"{file}{more} could not be loaded: {problem}",
        "Put that right, or take the file out of the inbox. Either resolves this.",
    )


@cause
def blocked_warehouse(holder: str) -> Words:
    return Words(
        f"{holder} kept the warehouse open, so a load failed. Readers belong on a published copy,"
        " which blocks nothing: see `driftdesk publish`.",
        "Close that connection, and load again. The next load resolves this.",
    )


@cause
def copies_behind(copies: list[tuple[str, datetime | None, str]]) -> Words:
    """Each copy is its destination, since when it is behind, and the problem."""
    said = [
        f"The copy at {destination} is behind since {utc(since)}: {problem}"
        if since
        else f"The copy at {destination} may lack rows: {problem}"
        for destination, since, problem in copies
    ]
    return Words(
        " ".join(said),
        "Loads go on. Put that right, and the next load, `watch` or `driftdesk publish` catches up"
        " and resolves this.",
    )


@cause
def reverted_edits(source: str, edits: Fix) -> Words:
    return Words(
        sentence("The contract file no longer has what was changed here: ", edits.describe(), "."),
        f"Apply it again, then carry it into git with `driftdesk contract patch {source}`. If it"
        " was meant to go, acknowledge this.",
    )
