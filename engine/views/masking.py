"""Hiding the values of fields that the contract marks `sensitive`, wherever they are shown."""

from collections.abc import Callable, Iterable, Set
from contextlib import nullcontext, suppress

from driftdesk.engine.contract import paths
from driftdesk.engine.ledger import contracts, findings, repairs
from driftdesk.engine.ledger.commits import LogEntry
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome
from driftdesk.engine.model.diff import LandedDiff, RowChange
from driftdesk.engine.model.errors import ContractError
from driftdesk.engine.model.fixes import Fix, Repair
from driftdesk.engine.model.report import MISPLACED, REJECTED, Example, Finding, Report, Violation
from driftdesk.engine.model.sentence import MASK, Datum, UntypedText, masked
from driftdesk.engine.system import sql

_MOVES = ("renamed_field", "swapped_fields", MISPLACED)
_HIDDEN_SQL = "-- Not shown, as it can hold the values of sensitive fields."


def is_sensitive(name: str | None, sensitive: Set[str]) -> bool:
    """Tell whether a field is sensitive, lies inside or holds one that is, or respells one."""
    return bool(name and sensitive) and paths.overlaps(name or "", sensitive)


def outermost(name: str, sensitive: Set[str]) -> str:
    """Cut a path short at a sensitive field, since the keys inside that are its data too."""
    keys, marked = name.split("."), {paths.loose(paths.flat(other)) for other in sensitive}
    starts = (".".join(keys[:depth]) for depth in range(1, len(keys)))
    return next((start for start in starts if paths.loose(start) in marked), name)


def sensitive_fields(store: Store, source: str, db: sql.Connection | None = None) -> set[str]:
    """Name the sensitive fields, and those that a rename, a swap or a slip put their values in."""
    with suppress(ContractError):
        if not (db or store.contracts.load(source).contract.sensitive_fields):
            return set()
    with nullcontext(db) if db else store.query() as db:
        sensitive = _declared(store, db, source)
        entries = findings.of_source(db, source, info=True) if sensitive else []
        made = repairs.recorded(db, source) if sensitive else []
    sensitive = _with_copies(sensitive, (recorded.repair.describe() for recorded in made))
    related = [
        entry
        for entry in entries
        if any(is_sensitive(name, sensitive) for name in entry.cause.fields)
    ]
    moved = [entry for entry in related if entry.cause.kind in _MOVES]
    # A new field that comes just as a sensitive one goes may be that one, though nothing shows it.
    lacking = {
        entry.batch for entry in related if entry.cause.kind in ("missing_field", "null_rate")
    }
    moved += [
        entry for entry in entries if entry.cause.kind == "new_field" and entry.batch in lacking
    ]
    # A team's own words about a row can quote any of its values.
    if sensitive:
        sensitive.add(REJECTED)
    return sensitive.union(*(entry.cause.fields for entry in moved))


def _with_copies(sensitive: Set[str], described: Iterable[str]) -> set[str]:
    """Add the fields that a repair's SQL fills from a sensitive one."""
    found = set(sensitive)
    for part in (part for text in described for part in getattr(text, "parts", ())):
        if isinstance(part, Datum) and part.field and part.is_from(_among(found)):
            found.add(part.field)
    return found


def _declared(store: Store, db: sql.Connection, source: str) -> set[str]:
    """Name the fields marked sensitive. One that left the contract stays as it last was."""
    versions = contracts.with_sensitive_fields(db, source)
    try:
        versions.append(store.contracts.load(source).contract)
    except ContractError:  # A broken file must not unmask anything, nor hide the source.
        if not contracts.head_hash(db, source) and source not in store.contracts.sources():
            raise
    sensitive: set[str] = set()
    for contract in versions:
        sensitive = (sensitive - contract.fields_and_elements.keys()) | contract.sensitive_fields
    return sensitive


def mask_text(text: str, sensitive: Set[str]) -> str:
    if isinstance(text, UntypedText):
        return (
            MASK
            if Datum(field="", value=text, style="sql").is_from(_among(sensitive))
            else str(text)
        )
    return masked(text, _among(sensitive))


def _among(sensitive: Set[str]) -> Callable[[str], bool]:
    return lambda field: is_sensitive(field, sensitive)


def mask_repair(repair: Repair, sensitive: Set[str]) -> Repair:
    parts = getattr(repair.describe(), "parts", ())
    hidden = {
        datum.value
        for datum in parts
        if isinstance(datum, Datum) and datum.is_from(_among(sensitive))
    }
    return repair.but(**{n: MASK for n in ("argument", "where") if getattr(repair, n) in hidden})


def safe_fix(finding: Finding, sensitive: Set[str]) -> Fix | None:
    """Return a finding's fix, unless it would write a sensitive value into the contract."""
    edits = Fix(edits=finding.fix.edits).describe() if finding.fix else ""
    return finding.fix if mask_text(edits, sensitive) == edits else None


def mask_log(entry: LogEntry, sensitive: Set[str]) -> LogEntry:
    diff = entry.landed_diff and mask_diff(entry.landed_diff, sensitive)
    return entry.but(summary=mask_text(entry.summary, sensitive), landed_diff=diff)


def mask_diff(diff: LandedDiff, sensitive: Set[str]) -> LandedDiff:
    # Values that a swap moves show under the other field's name, before or after.
    def shown(change: RowChange) -> RowChange:
        sides = {"before": change.before or {}, "after": change.after or {}}
        secret = {
            v for side in sides.values() for n, v in side.items() if is_sensitive(n, sensitive)
        }
        return change.but(
            **{
                name: {n: MASK if v is not None and v in secret else v for n, v in side.items()}
                for name, side in sides.items()
                if side
            }
        )

    return diff.but(examples=[*map(shown, diff.examples)])


def _with_moved(sensitive: Set[str], found: Iterable[Finding]) -> set[str]:
    """Add the fields that these findings saw sensitive values in. A dry run has recorded none."""
    moves = (finding.fields for finding in found if finding.kind in _MOVES)
    return set(sensitive).union(*(names for names in moves if any(map(_among(sensitive), names))))


def mask_report(report: Report, sensitive: Set[str]) -> Report:
    sensitive = _with_moved(sensitive, report.findings)
    return report.but(
        findings=[mask_finding(finding, sensitive) for finding in report.findings],
        violations=[_mask_violation(violation, sensitive) for violation in report.violations],
        repairs=[mask_text(repair, sensitive) for repair in report.repairs],
        landed_diff=report.landed_diff and mask_diff(report.landed_diff, sensitive),
    )


def mask_outcome(outcome: Outcome, sensitive: Set[str]) -> Outcome:
    sensitive = _with_copies(sensitive, outcome.repairs)  # A dry run has recorded none.
    return outcome.but(
        batches=[
            batch_change.but(report=mask_report(batch_change.report, sensitive))
            for batch_change in outcome.batches
        ],
        summary=mask_text(outcome.summary, sensitive),
        repairs=[mask_text(repair, sensitive) for repair in outcome.repairs],
        landed_diff=mask_diff(outcome.landed_diff, sensitive),
        sql=_HIDDEN_SQL if outcome.sql and sensitive else outcome.sql,
    )


def mask_incident(incident: Incident, sensitive: Set[str]) -> Incident:
    return incident.but(finding=mask_finding(incident.finding, sensitive))


def mask_finding(finding: Finding, sensitive: Set[str]) -> Finding:
    """Turn a finding's sentences into plain text, with the sensitive values hidden."""
    # A renamed or swapped field carries the same data under its other name.
    hidden = any(is_sensitive(name, sensitive) for name in finding.named)
    names = {*sensitive, *finding.fields} if hidden else sensitive
    if in_segment := bool(finding.segment and is_sensitive(finding.segment.field, sensitive)):
        finding = finding.but(segment=None)
    if fix := safe_fix(finding, names):
        fix = fix.but(repairs=[mask_repair(repair, names) for repair in fix.repairs])
    finding = finding.but(values=None if hidden else finding.values, fix=fix)

    def words(text: str | None, instead: str | None = None) -> str | None:
        if isinstance(text, UntypedText) and (hidden or in_segment):
            return instead
        return text and masked(text, _among(names))

    return finding.but(
        message=words(
            finding.message, f"Found: {finding.cause.describe()}. The details are {MASK}."
        ),
        expected=words(finding.expected),
        observed=words(finding.observed),
        action=words(finding.action),
        examples=_mask_examples(finding.examples, names),
    )


def _mask_violation(violation: Violation, sensitive: Set[str]) -> Violation:
    if not is_sensitive(violation.field, sensitive):
        return violation
    examples = _mask_examples(violation.examples, sensitive)
    return violation.model_copy(update={"values": {}, "examples": examples})


def _mask_examples(examples: list[Example], sensitive: Set[str]) -> list[Example]:
    return [
        Example(
            row=example.row,
            values={
                name: MASK if value is not None and is_sensitive(name, sensitive) else value
                for name, value in example.values.items()
            },
        )
        for example in examples
    ]
