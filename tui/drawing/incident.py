"""What the home screen says about the selected source: the trouble, and the key that ends it."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from rich.text import Text

from driftdesk.engine.model.wording import counted, listed, span
from driftdesk.engine.types import (
    DriftReport,
    Impact,
    Incident,
    LogEntry,
    SourceStatus,
    Trait,
)
from driftdesk.engine.views.layout.blocks import Baseline
from driftdesk.engine.views.layout.report import headline, schema_blocks
from driftdesk.engine.views.layout.text import row_counts, when
from driftdesk.text import plain
from driftdesk.tui.drawing.comparison import metric_facts
from driftdesk.tui.drawing.report import draw_blocks, draw_entry
from driftdesk.tui.drawing.words import (
    BAD,
    DIM,
    age,
    ago,
    clipped,
    facts,
    fit,
    hanging,
    heading,
    line,
    offer,
    state,
)

_MOST_COMPARED = 2
_FEWEST_LINES = 2
Offers = Sequence[Sequence[tuple[str, str]]]
"""Lines of keys, each key with what it would do."""


def incident_card(
    status: SourceStatus,
    incident: Incident,
    impact: Impact | None,
    notes: Sequence[LogEntry],
    offers: Offers,
    size: tuple[int, int],
) -> list[Text]:
    """Say what happened, whether bad data is live, and what to press.

    All three stay within the `size`: a long finding gives way, as its report has it in full.
    """
    width, height = size
    since = impact.since if impact else incident.since
    own = [incident.waiting_for] if incident.waiting_for else []
    others = [file for file in status.waiting_sql if file not in own]
    state_now = facts(
        [
            ("bad data", _where(impact)),
            ("since", f"{when(since)} UTC ({age(since)}){_answered(incident)}"),
            (
                "read by",
                clipped(listed(incident.consumers, 3), width)
                or Text("no consumer is declared", DIM),
            ),
            *_to_run("Its fix", own),
        ],
        width,
    )
    keys = _keys(offers, width)
    what = draw_entry(headline(incident.finding, _state(incident)), width)
    room = max(height - len(state_now) - len(keys), _FEWEST_LINES)
    what = _at_most(what, room, width)
    written = [
        ("note", line(clipped(note.why or "", 600), (f"  {note.actor}, {ago(note.at)}", DIM)))
        for note in reversed(notes)
    ]
    more = facts([*_to_run("Another fix", others), *written, *_repairs(status)], width)
    gap = [Text()] if keys and len(what) + len(more) + 2 <= room else []
    return [*what, *state_now, *gap, *keys, *gap, *more]


def _at_most(lines: list[Text], most: int, width: int) -> list[Text]:
    """Keep the first lines, and end them with an ellipsis if there were more."""
    if len(lines) <= most:
        return lines
    return [*lines[: most - 1], fit(line(lines[most - 1], " " * width), width)]


def _state(incident: Incident) -> str:
    if incident.by_the_clock:
        return "overdue"
    return "held" if incident.held and incident.severity == "critical" else incident.severity


def _where(impact: Impact | None) -> Text:
    if not impact:
        return Text("…", DIM)
    return plain(impact.description, BAD if impact.live else "")


def _keys(offers: Offers, width: int) -> list[Text]:
    lines = []
    for hints in offers:
        if len(hints) == 1:
            lines += _at_most(offer(*hints[0], width), _FEWEST_LINES, width)
        else:
            lines.append(Text("   ").join(offer(key, what, width)[0] for key, what in hints))
    return lines


def _answered(incident: Incident) -> str:
    said = f", {incident.acknowledged_by} is on it" if incident.acknowledged_by else ""
    if incident.snoozed_until and incident.snoozed_until > datetime.now(UTC):
        said += f", snoozed for {age(incident.snoozed_until)}"
    return said


def _to_run(which: str, files: Sequence[str]) -> list[tuple[str, Text]]:
    how = "in your database and then driftdesk monitor, or delete the file."
    return [
        ("to do", plain(f"{which} waits as SQL. Run {file} {how}", "bold yellow")) for file in files
    ]


def _repairs(status: SourceStatus) -> list[tuple[str, Text]]:
    """Describe the repairs that every new batch gets, as they can be the cause of what follows."""
    return [
        ("repair", plain(f"Every new batch gets: {known.repair.describe()}. S stops it.", "yellow"))
        for known in status.onward_repairs
    ]


def background(
    status: SourceStatus,
    incident: Incident,
    report: DriftReport | None,
    traits: Sequence[Trait],
    width: int,
) -> list[Text]:
    """Draw what helps to choose a fix, and whom to ask."""
    finding = incident.finding
    return facts(
        [
            ("advice", finding.action),
            ("in common", traits[0].describe() if traits else None),
            *metric_facts(report.metrics if report else []),
            ("owner", finding.owner or _owner(status)),
            ("runbook", finding.runbook or status.owner.runbook),
        ],
        width,
    )


def _owner(status: SourceStatus) -> str:
    return ", ".join(filter(None, [status.owner.team, status.owner.contact]))


def broken_contract(problem: str, offers: Offers, width: int) -> list[Text]:
    """Draw why the contract cannot be used, to stand above an incident's card."""
    said = hanging(fit(state("broken"), 11), plain(problem, "bold"), width)
    return [*said, *_keys(offers, width), Text()]


def source_card(status: SourceStatus, offers: Offers, width: int) -> list[Text]:
    """Draw the state of a source that has no incident to show."""
    every = span(timedelta(seconds=status.cadence_seconds)) if status.cadence_seconds else None
    last, due = status.last_arrival, status.overdue_at
    if status.problem:
        said = status.problem
    elif status.blocked:
        said = status.blocked
    elif last is None:
        said = f"No batch yet. To load one: driftdesk ingest {status.source} FILE"
    elif status.stale:
        said = "Its newest event is older than its freshness allows."
    elif status.overdue:
        said = f"Nothing has arrived for {age(last)}, and a batch is expected every {every}."
    elif status.waiting_sql:
        said = "No incident is open, but its table has yet to be changed."
    elif status.learning:
        said = "Nothing here needs you so far. It is still learning what is usual."
    else:
        said = "Nothing here needs you."
    lines = [*hanging(fit(state(status.health), 11), plain(said, "bold"), width), Text()]
    if offers:
        lines += [*_keys(offers, width), Text()]
    return lines + facts(
        [
            *_to_run("A fix", status.waiting_sql),
            *_repairs(status),
            (
                "late since" if status.overdue else "next due",
                _deadline(due, status.overdue) if due else "",
            ),
            *(
                ("lag", f"{counted(lag.messages, 'message')} of {lag.topic}, {ago(lag.seen_at)}")
                for lag in status.lag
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


def other_incidents(status: SourceStatus, shown: Incident, width: int) -> list[Text]:
    others = [
        fit(
            line(
                fit(state(_state(incident)), 11),
                (_holder(incident), "cyan"),
                incident.finding.message,
            ),
            width,
        )
        for incident in status.incidents
        if incident is not shown
    ]
    return [Text(), heading("Also open", width, "← → to select"), *others] if others else []


def _holder(incident: Incident) -> str:
    return f"{incident.acknowledged_by}: " if incident.acknowledged_by else ""


def evidence(incident: Incident, report: DriftReport, width: int) -> list[Text]:
    """Draw the schema's changes, and the incident's fields beside their baselines."""
    page = schema_blocks(report) if report.schema_changes else []
    named = [field for field in report.comparisons if field.field in incident.finding.fields]
    page += map(Baseline, named[:_MOST_COMPARED])
    return draw_blocks(page, width)
