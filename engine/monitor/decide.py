"""A monitored batch's way through the gate, the detectors and the checks, to its report."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from driftdesk.engine.checks.run import check_findings, refused_rows
from driftdesk.engine.checks.subject import Subject
from driftdesk.engine.contract.load import Document
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.detect.violations import mark_drafted
from driftdesk.engine.gate.compile import REASONS, reason
from driftdesk.engine.gate.measure import violations_in
from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.gate.run import validate
from driftdesk.engine.ledger import batches, contracts, findings, monitors, moves, profiles, reports
from driftdesk.engine.ledger.batches import OBSERVED, Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.monitors import Slice
from driftdesk.engine.ledger.reports import BatchRecord
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import (
    REJECTED,
    SEVERITIES,
    BaselinePolicy,
    Cause,
    Finding,
    Report,
    Rows,
    Violation,
)
from driftdesk.engine.model.sentence import Datum, join, sentence
from driftdesk.engine.model.wording import counted
from driftdesk.engine.monitor import digests, fates, rejects
from driftdesk.engine.monitor.fates import Fates
from driftdesk.engine.monitor.reading import Reading
from driftdesk.engine.pipeline.analyse import Validated
from driftdesk.engine.pipeline.executor import LocalOutput, Routing
from driftdesk.engine.pipeline.findings import combine_findings, whole_record
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import tables_of

SIZES_UNKNOWN = "sizes_unknown"
"""In a batch's context: some that it is compared with had lost rows when they were first read."""
MOST_KEPT = 10_000
"""How many of a batch's landed rows that break a rule are kept to look at. All are counted."""
_NO_FAILURES = f"(SELECT 0::BIGINT AS _row, NULL::{REASONS} AS _reasons WHERE false)"
_ONLY_WHEN_LOADING = re.compile(r"discard|ingest|\bheld\b|corrected file", re.IGNORECASE)


@dataclass(frozen=True)
class Look:
    """All that was found of a batch before the lock is taken."""

    batch: Batch
    slice: Slice
    reading: Reading | None = None
    validated: Validated | None = None
    """None where its landed rows need no validating: they are as they were, and all passed."""
    rejects: str | None = None
    """A relation from `Rejects.validated`."""
    fates: Fates | None = None
    """None where its rows were not compared with those that it had."""
    accept: BaselinePolicy | None = None
    earlier: BatchRecord | None = field(default=None, repr=False)
    """What to take its waivers from, where that is not its current record."""
    table_empty: bool = False
    """Whether the table has no rows left, which is never a way of mending them."""


def stored_recipe(contract: Contract, batch: Batch) -> Recipe:
    """A map or a repair changes a value on its way in, so it does nothing for one that is there."""
    fields = {name: spec.model_copy(update={"map": {}}) for name, spec in contract.fields.items()}
    snapshot = contract.snapshot or batch.context[OBSERVED] == "snapshot"
    return Recipe(contract=contract.model_copy(update={"fields": fields, "snapshot": snapshot}))


def validated(
    store: Store,
    db: sql.Connection,
    batch: Batch,
    document: Document,
    recipe: Recipe,
    reading: Reading,
) -> Validated:
    gate, parts = recipe.gate(store.settings.limits), [reading.part]
    return Validated(batch, document, recipe, LocalOutput(gate, parts, validate(db, gate, parts)))


def commit_look(commit: Commit, document: Document, table: str, look: Look) -> Report | None:
    """Record the batch as it is now. None if nothing about it has changed."""
    db, batch, contract = commit.db, look.batch, document.contract
    stored = reports.record(db, batch) if batch.commit else None
    before, failing = look.earlier or stored, _failing(db, look)
    broken = moves.numbers(db, f"SELECT _row FROM {failing}") if failing else moves.NO_ROWS
    slice, diagnosed = look.slice.but(violating=len(broken)), _diagnosed(db, look, before)
    landed, rejected = _violations(db, contract, failing, look.rejects)

    def found(diagnosed: Sequence[Finding]) -> list[Finding]:
        return list(_findings(contract, table, slice, diagnosed, landed, rejected))

    if left := look.fates:
        if not look.table_empty:
            left = _less_mending(db, left, slice, before, found(diagnosed))
        said = [f for f in left.findings(contract, table) if not contract.drift.mutes(f.kind, [])]
        diagnosed = [*said, *(f for f in diagnosed if f.kind not in fates.KINDS)]
        slice = slice.but(
            vanished=left.vanished,
            rewritten=left.rewritten,
            superseded=slice.superseded + left.superseded,
        )
    record = _record(look, document, slice, before).but(diagnosed=diagnosed)
    record = record.reporting(
        findings=_waived(db, look, before, found(diagnosed)), violations=landed
    )
    monitors.save_slice(commit, slice, digests.pack(left.reference) if left else None)
    if stored and _reported(stored) == _reported(record) and not (left and look.validated):
        return None
    if look.validated and (analysis := look.validated.analysis):
        profiles.add(commit, batch.batch, analysis.observed.profile, analysis.diagnosis.evidence)
        record = record.but(profiled_in=commit.number)
    reports.save(commit, batch, record)
    if stored:
        batches.recount(db, batch.batch, record.report.rows)
        tables_of(db, batch.source).delete("quarantine", {batch.batch: None})
    _keep_rows(commit, look, failing, broken)
    return record.report


def _reported(record: BatchRecord) -> tuple[object, ...]:
    report = record.report
    return report.rows, report.findings, report.violations, record.baseline_policy


def _subject(db: sql.Connection, each: Validated) -> Subject:
    return Subject(db, each.contract, each.batch, each.table, whole=True)


def _failing(db: sql.Connection, look: Look) -> str | None:
    """A table of `_row` and `_reasons`, for the landed rows that break a rule."""
    if not (look.validated and look.reading):
        return None
    contract, table = look.validated.contract, sql.unique_name("failing")
    parts = [f"SELECT _row, _reasons FROM {look.validated.table} WHERE _reasons IS NOT NULL"]
    if refused := refused_rows(_subject(db, look.validated), {}):
        parts.append(f"FROM {refused}")
    if look.reading.repeats:
        sensitive = any(contract.fields[name].sensitive for name in contract.key[1:])
        repeat = reason(contract.key[0], "key", "NULL" if sensitive else "key", "'must be unique'")
        parts.append(f"SELECT _row, [{repeat}] FROM {look.reading.repeats}")
    query = " UNION ALL ".join(parts)
    if parts[1:]:
        query = f"""SELECT _row, flatten(list(_reasons ORDER BY _reasons)) AS _reasons
            FROM ({query}) GROUP BY _row"""
    db.execute(f"CREATE TEMP TABLE {table} AS {query}")
    return table if sql.exists(db, table) else None


def _diagnosed(db: sql.Connection, look: Look, before: BatchRecord | None) -> list[Finding]:
    """The findings of the detectors and the checks: new ones if they ran, or else the old."""
    old, slice = before.diagnosed if before else [], look.slice
    own = [each for each in old if each.kind in fates.KINDS]
    if not (look.validated and look.validated.analysis):
        # Damage goes with the last of the rows that had it.
        return old if slice.rows else [f if f in own else f.but(severity="info") for f in old]
    checked = check_findings(_subject(db, look.validated))
    new = whole_record(look.validated, checked, [], Rows(read=slice.rows)).diagnosed
    # A period that is still open has only some of its rows, and so has a batch that lost some.
    partial = (
        slice.late or slice.open_until or slice.superseded or (look.fates and look.fates.superseded)
    )
    partial = partial or (look.fates.vanished if look.fates else slice.vanished)
    if look.batch.context.get(SIZES_UNKNOWN):
        new = [each for each in new if each.kind != "volume"]
    return own + [f for f in new if not (partial and _needs_every_row(f, look.validated))]


def _needs_every_row(finding: Finding, batch: Validated) -> bool:
    of_time = finding.fields[:1] == [batch.contract.event_time]
    return finding.kind in ("volume", "vanished_value") or (
        of_time and finding.kind in ("distribution", "time_shift")
    )


def _violations(
    db: sql.Connection, contract: Contract, failing: str | None, rejected: str | None
) -> tuple[list[Violation], list[Violation]]:
    """Those of all its rows, and those of the rejected ones alone.

    The team's reason counts only where the contract has none, or each would be an incident.
    """
    if not (failing or rejected):
        return [], []
    theirs = f"(SELECT _row, coalesce(_reasons, reasons) AS _reasons FROM {rejected})"
    theirs = theirs if rejected else _NO_FAILURES
    every = violations_in(db, f"(FROM {failing or _NO_FAILURES} UNION ALL FROM {theirs})")
    if draft := contracts.drafted(db, contract.source):
        every = mark_drafted(every, contract, draft)
    return every, violations_in(db, theirs) if failing else every


def _findings(
    contract: Contract,
    table: str,
    slice: Slice,
    diagnosed: Sequence[Finding],
    every: list[Violation],
    rejected: list[Violation],
) -> Iterator[Finding]:
    """As ingest would give them, in words that are true of rows that nobody could hold."""
    read = slice.rows + len(slice.rejects)

    def combined(violations: list[Violation]) -> list[Finding]:
        ours = [each for each in violations if each.rule != rejects.RULE]
        found = combine_findings(diagnosed, ours, contract, read=read, halted=False)
        return found + [_rejected(each) for each in violations if each.rule == rejects.RULE]

    found = combined(every)
    in_quarantine = {f.cause: f.quarantined for f in combined(rejected)}
    halting = slice.violating + len(slice.rejects) > contract.halt_share * read * (1 + 1e-12)
    worst = max((f.quarantined for f in found), default=0)
    for each in found:
        failed, kept_out = each.quarantined, in_quarantine.get(each.cause, 0)
        if failed and halting and (failed == worst or failed > contract.halt_share * read):
            each = each.but(severity="critical")
        if each.kind == "duplicates" and failed and "with other values" in each.message:
            repeats = f"{counted(failed, 'row repeats', 'rows repeat')} a key: "
            each = each.but(message=sentence(repeats, each.observed or "", "."))
        if each.kind == "new_field":
            message = each.message.replace("kept in the archive only", "not in the contract")
            each = each.but(message=message, action="Adopt it to have it checked.")
        if each.alarming and each.kind not in fates.KINDS:
            each = each.but(action=_next_step(each, table, failed - kept_out, kept_out))
        yield each.but(quarantined=kept_out)


def _rejected(violation: Violation) -> Finding:
    said = Datum(field=REJECTED, value=list(violation.values), total=violation.distinct)
    return Finding(
        kind="violation",
        severity="warn",
        check=rejects.RULE,
        message=sentence(
            f"The quarantine table has {counted(violation.rows, 'row')} that the contract allows: ",
            *(said, "."),
        ),
        observed=sentence(said),
        rows=violation.rows,
        quarantined=violation.rows,
        action="If they are right, replay them. Otherwise discard them, or dismiss this.",
    )


def _next_step(finding: Finding, table: str, landed: int, kept_out: int) -> str:
    action = finding.action or ""
    if kept_out and not landed:
        return action
    if _ONLY_WHEN_LOADING.search(action):
        action = (
            "Repair them, mend them there, or change the contract. If they can stay, dismiss this."
        )
    rows = f"{landed:,} of the rows" if kept_out else "The rows"
    return join(" ", [f"{rows} have already landed in {table}.", action])


def _less_mending(
    db: sql.Connection, found: Fates, slice: Slice, before: BatchRecord | None, now: list[Finding]
) -> Fates:
    """Rows that someone changed or deleted to end a finding are not a finding in their turn."""
    if not before:
        return found
    still = {f.cause: f.rows or 0 for f in now if f.alarming}
    was = [f for f in before.report.findings if f.alarming and f.kind not in fates.KINDS]
    if still.keys() - {f.cause for f in before.report.findings}:
        return found
    whole = before.report.rows.landed
    mended = sum(
        (f.rows or whole * (f.holds and f.cause not in still)) - still.get(f.cause, 0)
        for f in was
        if not f.quarantined
    )
    # A detector only estimates how many rows it is about.
    rewritten = whole if any(f.cause not in still and f in _worded(before) for f in was) else mended
    # Taking a whole batch out answers a critical finding, unless a person had said it could stay.
    reloading = not slice.rows and any(f.holds for f in was)
    if reloading:
        entries = findings.of_source(db, before.report.source)
        dismissed = {each.cause for each in entries if each.batch == slice.batch and each.dismissed}
        reloading = any(f.holds and f.cause not in dismissed for f in was)
    return found.excusing(vanished=whole if reloading else mended, rewritten=rewritten)


def _worded(record: BatchRecord) -> list[Finding]:
    """The detectors' and the checks' findings, as its report has them."""
    causes = {each.cause for each in record.diagnosed}
    return [each for each in record.report.findings if each.cause in causes]


def _waived(
    db: sql.Connection, look: Look, before: BatchRecord | None, found: list[Finding]
) -> list[Finding]:
    """What a person has answered stays so, until more rows go the same way."""
    old: dict[Cause, Finding] = {f.cause: f for f in before.report.findings} if before else {}
    waived = []
    for each in found:
        was = old.get(each.cause)
        counts = each.quarantined or each.kind in fates.KINDS
        if grew := bool(before and counts and (each.rows or 0) > ((was and was.rows) or 0)):
            findings.reopen(db, look.batch.batch, each.cause)
        waived.append(each.but(accepted=bool(look.accept or (was and was.accepted and not grew))))
    return sorted(waived, key=lambda each: -SEVERITIES.index(each.severity))


def _record(
    look: Look, document: Document, slice: Slice, before: BatchRecord | None
) -> BatchRecord:
    batch, analysis = look.batch, look.validated and look.validated.analysis
    places = {
        "landed": slice.rows,
        "quarantined": len(slice.rejects),
        "discarded": slice.discarded,
        "retracted": slice.superseded + slice.vanished,
    }
    report = Report(
        batch=batch.batch,
        source=batch.source,
        status="observed",
        rows=Rows(read=sum(places.values()), **places),
        file=batch.name,
        arrived_at=batch.arrived_at,
        contract_version=document.contract.version,
    )
    if said := analysis.diagnosis if analysis else before and before.report:
        report = report.but(metrics=said.metrics, learning=said.learning)
    policy = look.accept or (before.baseline_policy if before else None)
    if before and not (slice.rows or policy) and any(f.alarming for f in before.diagnosed):
        policy = "once"  # Its findings are over, and it must still not count as normal.
    return BatchRecord(
        contract=document.hash,
        repairs={},
        baseline_policy=policy,
        profiled_in=batch.profiled_in,
        diagnosed=[],
        report=report,
    )


def _keep_rows(commit: Commit, look: Look, failing: str | None, broken: moves.RowNumbers) -> None:
    if failing and look.validated and isinstance(output := look.validated.output, LocalOutput):
        marked = f"""(SELECT _row, list_transform(_reasons, lambda r:
            struct_update(r, message := r.message || ' (already landed)'))
            AS _reasons FROM {failing})"""
        routing = Routing({"quarantined": broken}, marked, amended=True, superseded={})
        output.quarantine(commit, look.batch.batch, routing, broken[:MOST_KEPT])
    if look.rejects:
        tables_of(commit.db, commit.source).insert(
            "quarantine",
            f"""SELECT {sql.literal(look.batch.batch)} AS _batch, _row, {commit.number} AS _commit,
                raw, payload, reasons FROM {look.rejects}""",
        )
