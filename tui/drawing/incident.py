"""What the home screen says about the selected source: the trouble, and the key that ends it."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from rich.text import Text

from driftdesk.engine.model.wording import counted, listed, span
from driftdesk.engine.types import (
    DriftReport,
    Incident,
    LogEntry,
    SourceStatus,
    Trait,
    new_normal_for,
)
from driftdesk.engine.views.layout.blocks import Baseline
from driftdesk.engine.views.layout.report import headline, schema_blocks
from driftdesk.engine.views.layout.text import row_counts, when
from driftdesk.text import plain
from driftdesk.tui.drawing.comparison import metric_facts
from driftdesk.tui.drawing.report import draw_blocks, draw_entry
from driftdesk.tui.drawing.words import (
    DIM,
    age,
    ago,
    facts,
    fit,
    hanging,
    heading,
    line,
    offer,
    state,
)

_MOST_COMPARED = 2
_WHEN_OVERDUE = "load the late file, or change the cadence"
_WHEN_STALE = "load the late file, or change the freshness"


def incident_card(
    status: SourceStatus,
    incident: Incident,
    report: DriftReport | None,
    traits: Sequence[Trait],
    width: int,
    writable: bool,
) -> list[Text]:
    """Draw an incident's finding, the keys that would end it, and whom it concerns."""
    finding, owner = incident.finding, status.owner
    waiting = []
    if incident.held:
        waiting.append(f"{counted(len(incident.held), 'batch', 'batches')} held")
    if incident.quarantined:
        waiting.append(f"{counted(incident.quarantined, 'row')} in quarantine")
    lines = [*draw_entry(headline(finding), width), Text()]
    if writable:
        lines += [text for key, what in _offers(incident) for text in offer(key, what, width)]
        lines.append(Text())
    return lines + facts(
        [
            ("since", ", ".join([f"{when(incident.since)} UTC ({age(incident.since)})", *waiting])),
            ("in common", traits[0].describe() if traits else None),
            ("next", None if finding.fix and writable else finding.action),
            ("reaches", listed(incident.consumers)),
            ("owner", finding.owner or _owner(status)),
            ("runbook", finding.runbook or owner.runbook),
            ("state", _answered(incident)),
            *metric_facts(report.metrics if report else []),
        ],
        width,
    )


def _offers(incident: Incident) -> list[tuple[str, str]]:
    finding = incident.finding
    if finding.fix:
        offers = [("f", f"{finding.fix.describe()}, and replay")]
    else:
        late = _WHEN_STALE if finding.kind == "stale" else _WHEN_OVERDUE
        offers = [("f", late if incident.by_the_clock else "choose what to do")]
    if new_normal_for(incident):
        offers.append(
            ("N", f"it has lasted {len(incident.batches)} batches: make it the new normal")
        )
    return offers


def _answered(incident: Incident) -> str:
    said = [f"{incident.acknowledged_by} is on it"] if incident.acknowledged_by else []
    if incident.snoozed_until and incident.snoozed_until > datetime.now(UTC):
        said.append(f"snoozed until {when(incident.snoozed_until)} UTC")
    if incident.waiting_for:
        said.append(f"waiting for someone to run {incident.waiting_for}")
    return ", ".join(said)


def _owner(status: SourceStatus) -> str:
    named = ", ".join(filter(None, [status.owner.team, status.owner.contact]))
    return named or "none in the contract"


def source_card(status: SourceStatus, width: int, writable: bool) -> list[Text]:
    """Draw the state of a source that has no incident to show."""
    every = span(timedelta(seconds=status.cadence_seconds)) if status.cadence_seconds else None
    last, due = status.last_arrival, status.overdue_at
    key = None
    if status.problem:
        said, key = status.problem, ("E", "open the contract in $EDITOR")
    elif last is None:
        said = f"No batch yet. To load one: driftdesk ingest {status.source} FILE"
    elif status.stale:
        said, key = "Its newest event is older than its freshness allows.", ("f", _WHEN_STALE)
    elif status.overdue:
        said = f"Nothing has arrived for {age(last)}, and a batch is expected every {every}."
        key = ("f", _WHEN_OVERDUE)
    elif status.learning:
        said = "Nothing here needs you so far. It is still learning what is usual."
    else:
        said = "Nothing here needs you."
    lines = [*hanging(fit(state(status.health), 11), plain(said, "bold"), width), Text()]
    if key and writable:
        lines += [*offer(*key, width), Text()]
    return lines + facts(
        [
            (
                "since" if status.overdue else "next due",
                _deadline(due, status.overdue) if due else "",
            ),
            *(("unchecked", what) for what in status.unchecked),
            ("owner", _owner(status)),
            ("runbook", status.owner.runbook),
            ("latest", f"{status.last_batch}, {when(last)} UTC ({ago(last)})" if last else ""),
            ("in all", row_counts(status.rows) if last else ""),
        ],
        width,
    )


def _deadline(due: datetime, passed: bool) -> str:
    return f"{when(due)} UTC ({age(due)})" if passed else f"within {age(due)}"


def other_incidents(status: SourceStatus, shown: Incident | None, width: int) -> list[Text]:
    others = [
        fit(line(fit(state(incident.severity), 11), incident.finding.message), width)
        for incident in status.incidents
        if incident is not shown
    ]
    return [Text(), heading("Also open", width, "← → to select"), *others] if others else []


def notes(entries: Sequence[LogEntry], width: int) -> list[Text]:
    written = [
        ("note", line(entry.why, (f"  {entry.actor}, {ago(entry.at)}", DIM)))
        for entry in reversed(entries)
        if entry.why and entry.action in ("note", "acknowledge", "snooze")
    ]
    return facts(written, width)


def evidence(incident: Incident, report: DriftReport, width: int) -> list[Text]:
    """Draw the schema's changes, and the incident's fields beside their baselines."""
    page = schema_blocks(report) if report.schema_changes else []
    named = [field for field in report.comparisons if field.field in incident.finding.fields]
    page += map(Baseline, named[:_MOST_COMPARED])
    return draw_blocks(page, width)
