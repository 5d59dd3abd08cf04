"""Opening and resolving a source's incidents to match its batches' findings."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

from driftdesk.engine.checks.findings import UNEVALUATED
from driftdesk.engine.ledger import batches, findings, incidents, reports
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.findings import Entry
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.model.fixes import Approve, Fix, MapValue
from driftdesk.engine.model.report import LIVE, Cause, Finding, Report
from driftdesk.engine.model.sentence import Datum, sentence
from driftdesk.engine.model.wording import counted
from driftdesk.engine.pipeline.keys import landed_collisions

_PASSING = ("distribution", "late_arrivals", "layout_change", "skew", UNEVALUATED)
"""These do not say that a landed row is wrong or missing, so a later batch can clear them."""
_BLINDING = ("missing_field", "renamed_field")
"""A batch with one of these shows nothing about that field."""
_MOST_PER_CAUSE = 10
"""Further values join the newest incident, so that a field of junk cannot flood the list."""
COLLISIONS = "repeated_keys"

_Share: TypeAlias = tuple[Incident | None, list[Entry], list[str]]
"""An incident, or None for a new one, with its findings and the new values that it is about."""


def update_incidents(commit: Commit) -> None:
    db, source = commit.db, commit.source
    unresolved, known = incidents.find(db, source), defaultdict[Cause, list[Incident]](list)
    for each in (each for each in unresolved if each.batch):
        known[each.finding.cause].append(each)
    entries = [each for each in findings.of_source(db, source) if each.status in LIVE]
    sequence = batches.sequence(db, source) if entries else {}
    for cause, same in _needing_a_person(entries, sequence).items():
        split = _by_new_value if cause.kind == "new_value" else _by_overlap
        for incident, own, values in list(split(known[cause], same)):
            _update(commit, incident, own, values, list(sequence))
            known[cause] = [each for each in known[cause] if each is not incident]
    for incident in (each for left in known.values() for each in left):
        incidents.resolve(commit, incident)
    if commit.rekeyed or any(each.finding.kind == COLLISIONS for each in unresolved):
        update_collisions(commit)


def _needing_a_person(entries: list[Entry], sequence: dict[str, int]) -> dict[Cause, list[Entry]]:
    """Damage does until it is mended, accepted or dismissed, whatever later batches bring."""
    found, position = defaultdict(list), {batch: index for index, batch in enumerate(sequence)}
    cleared = {
        cause: position.get(_last_without(cause, entries, sequence), -1)
        for cause in {each.cause for each in entries}
        if cause.kind in _PASSING and cause.check != "band"
    }
    for each in entries:
        waiting = each.status == "held" or each.quarantined
        passed = not waiting and position[each.batch] < cleared.get(each.cause, -1)
        if each.alarming and not passed and (each.status == "held" or not each.dismissed):
            found[each.cause].append(each)
    return found


def _last_without(cause: Cause, entries: list[Entry], sequence: dict[str, int]) -> str:
    """The last batch that landed rows, could have shown the finding, and did not."""
    doubtful = {
        each.batch
        for each in entries
        if (each.cause == cause and each.alarming)
        or (each.cause.kind in _BLINDING and set(each.cause.fields) & set(cause.fields))
        or (each.cause.kind == UNEVALUATED and each.cause.check == cause.check)
        or (each.cause.kind == "stale" and each.severity == "critical")  # No other detector ran.
    }
    return next((b for b, landed in reversed(sequence.items()) if landed and b not in doubtful), "")


def _by_overlap(known: list[Incident], entries: list[Entry]) -> Iterator[_Share]:
    """One incident, unless the findings are about values and have none in common."""
    groups: list[tuple[set[str], set[str]]] = []
    for entry in entries:
        values, members = set(entry.subjects or [""]), {entry.batch}
        for other in [group for group in groups if group[0] & values]:
            groups.remove(other)
            values, members = values | other[0], members | other[1]
        groups.append((values, members))
    free = list(known)
    for values, members in groups:
        incident = next((i for i in free if values & set(i.finding.subjects or [""])), None)
        free = [each for each in free if each is not incident]
        yield incident, [each for each in entries if each.batch in members], []


def _by_new_value(known: list[Incident], entries: list[Entry]) -> Iterator[_Share]:
    """An incident for the values that came first in one batch."""
    unclaimed = {value for each in entries for value in each.subjects}

    def claim(values: list[str]) -> list[str]:
        own = [value for value in values if value in unclaimed]
        unclaimed.difference_update(own)
        return own

    groups: list[tuple[Incident | None, list[str]]] = [
        (each, own) for each in known if (own := claim(each.finding.subjects))
    ]
    for new in filter(None, (claim(each.subjects) for each in entries)):
        if len(groups) < _MOST_PER_CAUSE:
            groups.append((None, []))
        groups[-1][1].extend(new)
    for incident, values in groups:
        yield incident, [each for each in entries if set(values) & set(each.subjects)], values


def _update(
    commit: Commit,
    known: Incident | None,
    entries: list[Entry],
    values: list[str],
    order: list[str],
) -> None:
    db, members = commit.db, {each.batch: each.quarantined for each in entries}
    untouched = all(each.reported_in != commit.number for each in entries)
    same_values = not values or (known and known.finding.values == values)
    if known and untouched and same_values and known.batches == [*members]:
        return
    worst = max(
        reversed(entries),
        key=lambda each: (each.severity == "critical", len(set(values) & set(each.subjects))),
    )
    mixed = [each.batch for each in entries if values and not set(each.subjects) <= set(values)]
    found = reports.current(db, batches.find(db, batch=[worst.batch, *mixed]))
    shown = {name: _finding(report, worst.cause, values) for name, report in found.items()}
    members |= {name: shown[name].quarantined for name in mixed}
    # Damage that comes back after a good batch is news, though its incident never closed.
    before = order[: order.index(entries[-1].batch)][-1:]
    recurred = bool(known and before and not (known.held or known.quarantined))
    recurred &= (
        entries[-1].batch not in (known.batches if known else ()) and not members.keys() & before
    )
    name = incidents.report(
        commit, known, shown[worst.batch], entries[0].arrived_at, worst.batch, recurred=recurred
    )
    incidents.link(commit, name, members)


def _finding(report: Report, cause: Cause, values: list[str]) -> Finding:
    """The report's finding, as far as it is about these values."""
    finding = next(each for each in report.findings if each.cause == cause and each.alarming)
    if not values or set(finding.subjects) == set(values):
        return finding.but(values=values) if values else finding
    field, own = finding.fields[0], [value for value in finding.subjects if value in values]
    counts = [v.values for v in report.violations if (v.field, v.rule) == (field, "values")]
    rows = sum(each.get(value, 0) for each in counts for value in own)
    edits = [
        edit.but(values=[v for v in edit.values if v in values])
        if isinstance(edit, Approve)
        else edit
        for edit in (finding.fix.edits if finding.fix else ())
        if not isinstance(edit, MapValue) or edit.value in values
    ]
    edits = [edit for edit in edits if not isinstance(edit, Approve) or edit.values]
    noun = "a new value" if len(own) == 1 else "new values"
    shown = Datum(field=field, value=own, most=5)
    return finding.but(
        message=sentence(f"{field} has {noun}, ", shown, f", in {counted(rows, 'row')}."),
        observed=sentence(shown),
        values=values,
        rows=rows,
        quarantined=rows,
        examples=[each for each in finding.examples if each.values.get(field) in values],
        fix=Fix(edits=edits) if edits else None,
    )


def update_collisions(commit: Commit) -> None:
    """Rows that landed under one key can repeat another."""
    known = incidents.without_batch(commit, COLLISIONS)
    if rows := landed_collisions(commit.db, commit.source):
        finding = Finding(
            kind=COLLISIONS,
            severity="warn",
            message=f"Since the key was changed, it repeats in {counted(rows, 'landed row')}.",
            rows=rows,
            action="Change the key back, or apply it to those rows with"
            f" `driftdesk replay {commit.source} --whole`.",
        )
        incidents.report(commit, known, finding, commit.at)
    elif known:
        incidents.resolve(commit, known)


def update_after_load(commit: Commit, report: Report, replacing: bool) -> None:
    """Most batches are clean, and can only end an incident that a later batch may."""
    kinds = incidents.open_kinds(commit.db, commit.source)
    troubled = any(finding.alarming for finding in report.findings)
    if troubled or replacing or kinds & {*_PASSING, COLLISIONS}:
        update_incidents(commit)
    if "overdue" in kinds:
        end_overdue(commit)


def end_overdue(commit: Commit) -> None:
    if overdue := incidents.without_batch(commit, "overdue"):
        incidents.resolve(commit, overdue)
