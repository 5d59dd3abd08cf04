"""The home screen's list: one line for each source."""

from datetime import UTC, datetime

from rich.text import Text

from driftdesk.engine.types import SourceStatus
from driftdesk.tui.drawing.charts import sparkline
from driftdesk.tui.drawing.words import BAD, DIM, age, ago, line, state, widest
from driftdesk.tui.widgets.listing import Column

_MISSED = {"overdue": "no batch when due", "stale": "its events are too old"}


def source_columns(statuses: list[SourceStatus]) -> list[Column[SourceStatus]]:
    name = widest([status.source for status in statuses], 6, 40)
    narrow = min(name, 16)

    def volume(status: SourceStatus, width: int) -> Text:
        return sparkline(status.volumes, width)

    def quarantine(status: SourceStatus, width: int) -> Text:
        return sparkline(status.quarantine_rates, width, least_top=0.05, style="yellow")

    def held(status: SourceStatus, width: int) -> Text:
        return line((age(status.oldest_hold) if status.oldest_hold else "", BAD))

    return [
        Column("health", lambda status, _: state(status.health), 9),
        Column("source", lambda status, _: status.source, narrow, name, main=True),
        Column("what is wrong", _trouble, 24, 44),
        Column("who", _who, 7, 12),
        Column("last batch", _arrival, 10),
        Column("rows", volume, 6, 30, needs=narrow + 62, drawn=True),
        Column("bad rows", quarantine, 9, 30, needs=narrow + 76, drawn=True),
        Column("held", held, 4, right=True, needs=110),
    ]


def _trouble(status: SourceStatus, width: int) -> Text:
    if status.problem or status.blocked:
        return Text("its contract is broken" if status.problem else "loads are blocked")
    if not status.incidents:
        if status.overdue:
            return Text(_MISSED["stale" if status.stale else "overdue"])
        if status.waiting_sql:
            return Text("a fix waits as SQL", "yellow")
        if status.onward_repairs:
            return Text("each batch is being repaired", "yellow")
        if status.learning:
            return Text("still learning", DIM)
        return Text("not all is checked yet" if status.unchecked else "", DIM)
    first, more = status.incidents[0].finding, len(status.incidents) - 1
    cause = first.cause._replace(
        fields=first.cause.fields[: 1 if first.kind == "renamed_field" else None]
    )
    said = _MISSED[first.kind] if status.incidents[0].by_the_clock else cause.describe()
    return line((f"{more + 1} open: " if more else "", DIM), said)


def _who(status: SourceStatus, width: int) -> Text:
    """Name who is on the source's incidents, and count them unless that is all of them."""
    now, incidents = datetime.now(UTC), status.incidents
    holders = [incident.acknowledged_by for incident in incidents if incident.acknowledged_by]
    if holders:
        some = f" {len(holders)}/{len(incidents)}" if len(holders) < len(incidents) else ""
        return line((", ".join(dict.fromkeys(holders)), "cyan"), (some, DIM))
    return Text(("snoozed" if status.snoozed_at(now) else "nobody") if incidents else "", DIM)


def _arrival(status: SourceStatus, width: int) -> Text:
    if not status.last_arrival:
        return Text("never", DIM)
    return Text(ago(status.last_arrival), "bold magenta" if status.overdue else "")
