"""A hand-over as one page: what is open, what was changed, what is in force and what is due."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from driftdesk.engine.model.wording import counted, listed, shorten
from driftdesk.engine.views.handover import Change, Handover, OpenIncident
from driftdesk.engine.views.layout.blocks import Entry, Fact, Heading, Items, PageBlock, Paragraph
from driftdesk.engine.views.layout.text import when
from driftdesk.engine.views.status import SourceStatus

_MOST_CHANGES = 50
_MOST_DUE = 15
_LONGEST_SUMMARY = 300


def handover_blocks(page: Handover) -> Iterator[PageBlock]:
    troubled = sum(status.troubled and not status.snoozed_at(page.at) for status in page.sources)
    yield Heading(f"Hand-over, {when(page.at)} UTC", level=1)
    yield Paragraph(
        f"{troubled:,} of {counted(len(page.sources), 'source')} "
        f"{'needs' if troubled == 1 else 'need'} a person. All times are UTC."
    )
    unresolved = [*map(_incident, page.open), *_other_trouble(page)]
    yield Heading("Open", "" if unresolved else "nothing")
    yield from unresolved
    yield from _section(f"Changed since {when(page.since)}", _changes(page.changes))
    yield from _section("Still in force", list(_in_force(page)))
    yield from _section("Due next", _due(page))


def _section(title: str, items: Sequence[str]) -> list[PageBlock]:
    return [Heading(title, "" if items else "nothing"), Items(items)]


def _incident(found: OpenIncident) -> Entry:
    incident, finding = found.incident, found.incident.finding
    facts: list[Fact] = [
        ("who has it", incident.acknowledged_by or "nobody"),
        ("bad data", found.impact.description),
        ("since", when(found.impact.since)),
        ("read by", listed(incident.consumers)),
        *(("note", f"{note.why} ({note.actor}, {when(note.at)})") for note in found.notes),
    ]
    if incident.waiting_for:
        facts.append(("next", f"Run the SQL in {incident.waiting_for}."))
    elif finding.fix:
        facts.append(("fix", finding.fix.describe()))
    else:
        facts.append(("next", finding.action))
    return Entry(f"{incident.source}, {incident.incident}", finding.message, True, facts)


def _other_trouble(page: Handover) -> Iterator[Entry]:
    """Yield what needs a person, though it has no incident yet."""
    for status in page.sources:
        if problem := status.problem or status.blocked or _unreported_delay(status):
            yield Entry(status.source, problem, True)
        awaited = {incident.waiting_for for incident in status.incidents}
        for file in status.waiting_sql:
            if file not in awaited:
                yield Entry(status.source, f"A fix waits as SQL in {file}.", True)
    if page.undelivered_alerts:
        said = counted(page.undelivered_alerts, "alert is", "alerts are")
        yield Entry("alerts", f"{said} undelivered. See driftdesk alerts.", True)


def _unreported_delay(status: SourceStatus) -> str | None:
    reported = any(incident.by_the_clock for incident in status.incidents)
    if status.overdue and status.overdue_at and not reported:
        return f"It has been overdue since {when(status.overdue_at)}, and nobody has it."
    return None


def _changes(changes: Sequence[Change]) -> list[str]:
    items = [_change(change) for change in changes[-_MOST_CHANGES:]]
    if earlier := len(changes) - len(items):
        items.insert(0, f"{counted(earlier, 'earlier change')}: see driftdesk log.")
    return items


def _change(change: Change) -> str:
    entry = change.entry
    summary = shorten(entry.summary, _LONGEST_SUMMARY)
    said = f"{when(entry.at)}, {entry.source or 'all sources'}, by {entry.actor}: {summary}"
    said += f" (commit {entry.commit}{', since undone' if entry.undone else ''})."
    if change.resolved:
        names = [f"{done.incident} ({done.finding.cause.describe()})" for done in change.resolved]
        said += f" It resolved {listed(names)}."
    return f"{said} Why: {entry.why}" if entry.why else said


def _in_force(page: Handover) -> Iterator[str]:
    for status in page.sources:
        source = status.source
        for recorded in status.onward_repairs:
            yield (
                f"{source}: repair {recorded.id}, {recorded.repair.describe()}, in every batch"
                f" from {recorded.batch} on. To end it: driftdesk repairs {source} --stop"
                f" {recorded.id}"
            )
        for name, until in _snoozes(status, page.at):
            yield f"{source}: {name} is snoozed until {when(until)}."
        if revisions := page.local_edits.get(source):
            edits = "; ".join(revision.change or "a new text" for revision in revisions)
            yield (
                f"{source}: the contract was edited here ({edits}). To carry that into git:"
                f" driftdesk contract patch {source}"
            )


def _snoozes(status: SourceStatus, now: datetime) -> Iterator[tuple[str, datetime]]:
    for incident in status.incidents:
        if incident.snoozed_until and incident.snoozed_until > now:
            yield incident.incident, incident.snoozed_until


def _due(page: Handover) -> list[str]:
    timed = []
    for status in page.sources:
        if status.overdue_at and not status.overdue:
            timed.append((status.overdue_at, f"{status.source} is overdue, if no batch has come."))
        for name, until in _snoozes(status, page.at):
            timed.append((until, f"the snooze of {name} on {status.source} ends."))
    items = [
        f"Now: run the SQL in {file}, and then driftdesk monitor {status.source}."
        for status in page.sources
        for file in status.waiting_sql
    ]
    items += [f"{when(at)}: {what}" for at, what in sorted(timed)[:_MOST_DUE]]
    if later := len(timed[_MOST_DUE:]):
        items.append(f"And {later:,} more after that.")
    return items
