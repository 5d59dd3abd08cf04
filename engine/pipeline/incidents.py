"""Opening and resolving a source's incidents to match its batches' findings."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from driftdesk.engine.checks.findings import UNEVALUATED
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.ledger import batches, contracts, findings, incidents, reports, totals
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.findings import Entry
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Approve, Edit, Fix, MapValue
from driftdesk.engine.model.report import FRESHNESS, LIVE, Cause, Finding, Report
from driftdesk.engine.pipeline.keys import landed_collisions
from driftdesk.engine.pipeline.settle import unsettled_keys
from driftdesk.engine.pipeline.timeliness import keep_incidents, raised_by_clock, timeliness_of

_PASSING = ("distribution", "late_arrivals", "layout_change", "skew", UNEVALUATED)
"""These do not say that a landed row is wrong or missing, so a later batch can clear them."""
AGAINST_ANOTHER_SOURCE = (
    "broken_reference",
    "disagreement",
    "fan_out",
    UNEVALUATED,
    "unreconciled",
)
"""These can come and go with another source's rows, while the batch stays as it is."""
_STATISTICAL = ("distribution", "skew")
_LEAST_SIZE = 0.1
"""A statistical test has not passed again on a batch of less than this share of the rows."""
_BLINDING = ("missing_field", "renamed_field")
"""A batch with one of these shows nothing about that field."""
_MOST_PER_CAUSE = 10
"""Further values join the newest incident, so that a field of junk cannot flood the list."""
COLLISIONS = "repeated_keys"


@dataclass(frozen=True)
class _Group:
    """The findings that make one incident."""

    incident: Incident | None
    """None if it has not been opened yet."""
    entries: list[Entry]
    new_values: list[str]


@dataclass
class _Source:
    """What the ledger says of a source's batches, each part read only if it is needed."""

    commit: Commit
    unresolved: list[Incident]

    @cached_property
    def sequence(self) -> dict[str, int]:
        return batches.sequence(self.commit.db, self.commit.source)

    @cached_property
    def links(self) -> dict[str, dict[str, int | None]]:
        return incidents.links(self.commit.db, (known.incident for known in self.unresolved))

    @cached_property
    def entries_with_notes(self) -> list[Entry]:
        return findings.of_source(self.commit.db, self.commit.source, info=True)

    @cached_property
    def waiting_totals(self) -> list[str]:
        """The reconciliations that run again for a batch when their other source lands rows."""
        contract = contracts.head(self.commit.db, self.commit.source)
        return [n for n, check in contract.reconcile.items() if check.source] if contract else []

    def report(self, batch: str) -> Report:
        db = self.commit.db
        return self.commit.reports.get(batch) or reports.of(db, batches.get(db, batch))


def update_after_load(commit: Commit, contract: Contract, report: Report, replacing: bool) -> None:
    """Update the incidents after a new batch. A clean one can only end those that pass."""
    unresolved = incidents.unresolved(commit.db, commit.source)
    kinds = {incident.finding.kind for incident in unresolved}
    troubled = any(finding.alarming for finding in report.findings)
    if troubled or replacing or len(commit.reports) > 1 or kinds & {*_PASSING, COLLISIONS, "stale"}:
        _update_all(commit, unresolved)
    too_old = any(finding.check == FRESHNESS for finding in report.findings)
    if too_old or raised_by_clock(unresolved):
        db, source = commit.db, commit.source
        settings = contract.model_dump(exclude_defaults=True)
        timeliness = timeliness_of(db, source, settings, totals.times(db, [source])[source])
        keep_incidents(commit, timeliness, opening=["stale"] if too_old else [])


def update_incidents(commit: Commit, undoes: int | None = None) -> None:
    """Give each finding that needs a person an incident, and resolve the incidents with none.

    A fault that comes back, by an undo or as another source loses rows, gets the incident it had.
    """
    _update_all(commit, incidents.unresolved(commit.db, commit.source), undoes)


def _update_all(commit: Commit, unresolved: list[Incident], undoes: int | None = None) -> None:
    source, known = _Source(commit, unresolved), defaultdict[Cause, list[Incident]](list)
    for incident in unresolved:
        if incident.batch:
            known[incident.finding.cause].append(incident)
    entries = [e for e in findings.of_source(commit.db, commit.source) if e.status in LIVE]
    needed, continuing = _needing_a_person(source, entries), set()
    spare = [each for cause, own in known.items() if cause not in needed for each in own]
    unclaimed = {cause.kind for cause in needed if not known[cause]}
    if unclaimed.intersection(AGAINST_ANOTHER_SOURCE) or undoes:
        ended = incidents.resolved(commit.db, commit.source)
        spare += [each for each in ended if undoes or each.finding.kind in AGAINST_ANOTHER_SOURCE]
    for cause, same in needed.items():
        split = _by_new_value if cause.kind == "new_value" else _by_overlap
        free = [each for each in spare if each.incident not in continuing]
        for group in split([*known[cause], *_continued(source, free, same)], same):
            _update(source, group, entries)
            if group.incident:
                continuing.add(group.incident.incident)
    for incident in unresolved:
        if incident.batch and incident.incident not in continuing:
            incidents.resolve(commit, incident)
    if commit.rekeyed or any(incident.finding.kind == COLLISIONS for incident in unresolved):
        update_collisions(commit, undoes)


def _continued(source: _Source, spare: list[Incident], entries: list[Entry]) -> Iterator[Incident]:
    """Yield the incidents that were about this very fault in one of these batches."""
    cause = entries[0].cause
    for incident in (each for each in spare if each.finding.kind == cause.kind):
        had = {*incident.batches, *source.links.get(incident.incident, {})}
        batch = next((entry.batch for entry in entries if entry.batch in had), None)
        if batch and _finding(source.report(batch), cause, []).continues(incident.finding):
            yield incident


def _needing_a_person(source: _Source, entries: list[Entry]) -> dict[Cause, list[Entry]]:
    """Damage needs one until it is mended, accepted or dismissed, whatever later batches bring."""
    found, causes = defaultdict(list), {entry.cause for entry in entries}
    cleared = {
        cause: _cleared_batches(source, cause, entries)
        for cause in causes
        if _later_batch_can_clear(source, cause)
    }
    for entry in entries:
        held = entry.status == "held"
        passed = not (held or entry.quarantined) and entry.batch in cleared.get(entry.cause, ())
        if (entry.cause.kind, entry.cause.check) == ("stale", FRESHNESS):
            continue  # The source has one incident for that, which follows the clock.
        if entry.alarming and not passed and (held or not entry.dismissed):
            found[entry.cause].append(entry)
    return found


def _later_batch_can_clear(source: _Source, cause: Cause) -> bool:
    if cause.kind == "stale":
        return bool(cause.fields)  # A feed that was behind can catch up.
    if cause.kind == UNEVALUATED and cause.check in source.waiting_totals:
        return False  # That the other source has none of a batch is the largest difference of all.
    return cause.kind in _PASSING and cause.check != "band"


def _cleared_batches(source: _Source, cause: Cause, entries: list[Entry]) -> set[str]:
    """Return those before one that landed enough rows to have shown the finding, and did not."""
    sequence = source.sequence
    if cause.kind == "late_arrivals":  # What it has said before, or cannot tell, is only a note.
        entries = source.entries_with_notes
    doubtful = {
        entry.batch
        for entry in entries
        if (entry.cause == cause and not entry.accepted)
        or (entry.cause.kind in _BLINDING and set(entry.cause.fields) & set(cause.fields))
        or (entry.cause.kind == UNEVALUATED and entry.cause.check == cause.check)
        or (entry.cause.kind == "stale" and entry.severity == "critical")  # No other detector ran.
    }
    cleared, largest = set(), 0
    least = _LEAST_SIZE if cause.kind in _STATISTICAL else 0
    for batch, rows in reversed(sequence.items()):
        if largest > least * rows:
            cleared.add(batch)
        if batch not in doubtful:
            largest = max(largest, rows)
    return cleared


def _by_overlap(known: list[Incident], entries: list[Entry]) -> Iterator[_Group]:
    """Make one incident of the findings, unless they are about values and have none in common."""
    groups: list[set[str]] = []
    for subjects in dict.fromkeys(tuple(entry.subjects) or ("",) for entry in entries):
        overlapping = [group for group in groups if not group.isdisjoint(subjects)]
        groups = [group for group in groups if group.isdisjoint(subjects)]
        groups.append(set(subjects).union(*overlapping))
    free = list(known)
    for values in groups:
        incident = next((i for i in free if values & set(i.finding.subjects or [""])), None)
        free = [other for other in free if other is not incident]
        own = [entry for entry in entries if (entry.subjects or [""])[0] in values]
        yield _Group(incident, own, [])


def _by_new_value(known: list[Incident], entries: list[Entry]) -> Iterator[_Group]:
    """Make one incident of the values that came first in one batch."""
    unclaimed = {value for entry in entries for value in entry.subjects}

    def claim(values: list[str]) -> list[str]:
        own = [value for value in values if value in unclaimed]
        unclaimed.difference_update(own)
        return own

    groups: list[tuple[Incident | None, list[str]]] = [
        (incident, own) for incident in known if (own := claim(incident.finding.subjects))
    ]
    for entry in entries:
        if unclaimed and (new := claim(entry.subjects)):
            if len(groups) < _MOST_PER_CAUSE:
                groups.append((None, []))
            groups[-1][1].extend(new)
    for incident, values in groups:
        wanted = set(values)
        yield _Group(incident, [e for e in entries if not wanted.isdisjoint(e.subjects)], values)


def _update(source: _Source, group: _Group, every: list[Entry]) -> None:
    """Open or update the group's incident, and link the batches whose part in it has changed."""
    commit, known, entries, values = source.commit, group.incident, group.entries, group.new_values
    stored = source.links.get(known.incident, {}) if known else {}
    if known and known.state == "resolved":
        stored = dict.fromkeys(known.batches)
    linked = {batch: rows for batch, rows in stored.items() if rows is not None}
    members, wanted = {entry.batch: entry.quarantined for entry in entries}, set(values)
    same_values = not values or bool(known and known.finding.values == values)
    untouched = all(entry.reported_in != commit.number for entry in entries)
    if known and untouched and same_values and linked.keys() == members.keys():
        return
    for entry in entries if values else ():
        if not wanted.issuperset(entry.subjects):  # Some of its rows belong to another incident.
            if same_values and entry.reported_in != commit.number and entry.batch in linked:
                members[entry.batch] = linked[entry.batch]
            else:
                own = _finding(source.report(entry.batch), entry.cause, values)
                members[entry.batch] = own.quarantined
    worst = max(
        reversed(entries),
        key=lambda entry: (entry.severity == "critical", len(wanted.intersection(entry.subjects))),
    )
    shown = _finding(source.report(worst.batch), worst.cause, values)
    recurred = bool(known) and _has_recurred(source, entries, linked, every)
    name = incidents.report(
        commit, known, shown, entries[0].arrived_at, worst.batch, recurred=recurred
    )
    incidents.link(commit, name, members, stored)


def _has_recurred(
    source: _Source, entries: list[Entry], linked: dict[str, int], every: list[Entry]
) -> bool:
    """Damage that comes back after a good batch is news, though its incident never closed."""
    last = entries[-1].batch
    if last in linked or any(linked.values()):
        return False
    if any(entry.status == "held" and entry.batch in linked for entry in every):
        return False
    order = list(source.sequence)
    position = order.index(last)
    return position > 0 and all(entry.batch != order[position - 1] for entry in entries)


def _finding(report: Report, cause: Cause, values: list[str]) -> Finding:
    """Return the report's finding, as far as it is about these values."""
    finding = next(found for found in report.findings if found.cause == cause and found.alarming)
    if not values or set(finding.subjects) == set(values):
        return finding.but(values=values) if values else finding
    field, own = finding.fields[0], [value for value in finding.subjects if value in values]
    counts = [v.values for v in report.violations if (v.field, v.rule) == (field, "values")]
    rows = sum(by_value.get(value, 0) for by_value in counts for value in own)
    edits: list[Edit] = []
    for edit in finding.fix.edits if finding.fix else ():
        if isinstance(edit, Approve):
            if approved := [value for value in edit.values if value in values]:
                edits.append(edit.but(values=approved))
        elif not isinstance(edit, MapValue) or edit.value in values:
            edits.append(edit)
    return catalogue.violations.only_these_values(finding, field, own, rows).but(
        values=values,
        rows=rows,
        quarantined=rows,
        examples=[example for example in finding.examples if example.values.get(field) in values],
        fix=Fix(edits=edits) if edits else None,
    )


def update_collisions(commit: Commit, undoes: int | None = None) -> None:
    """Keep the incident for the landed rows that are not those which their keys should have.

    That is so after the contract has changed how they are chosen, until it is applied to them.
    """
    db, source = commit.db, commit.source
    known = incidents.without_batch(commit, COLLISIONS)
    if rows := landed_collisions(db, source):
        cause = catalogue.keys.repeats_under_new_key(source, rows)
    elif rows := unsettled_keys(db, source):
        cause = catalogue.keys.wrong_rows_for_keys(source, rows)
    else:
        if known:
            incidents.resolve(commit, known)
        return
    if undoes and not known:
        ended = incidents.named(db, incidents.with_event(db, undoes, "resolved"))
        known = next((each for each in ended if each.finding.kind == COLLISIONS), None)
    finding = catalogue.finding(cause, COLLISIONS, "warn", rows=rows)
    incidents.report(commit, known, finding, commit.at)
