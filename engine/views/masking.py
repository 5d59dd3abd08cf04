"""Hiding the values of fields that the contract marks `sensitive`, wherever they are shown."""

from collections.abc import Set
from contextlib import nullcontext, suppress

from driftdesk.engine.contract import paths
from driftdesk.engine.ledger import contracts, findings
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome
from driftdesk.engine.model.errors import ContractError
from driftdesk.engine.model.report import Example, Finding, Report, Violation
from driftdesk.engine.model.sentence import MASK, UntypedText, masked
from driftdesk.engine.system import sql


def is_sensitive(name: str | None, sensitive: Set[str]) -> bool:
    """Also true for a field inside a sensitive one or holding one, and for a respelt header."""
    if not name or not sensitive:
        return False
    own = paths.loose(paths.flat(name)).replace("[]", "") + "."
    others = (paths.loose(paths.flat(other)).replace("[]", "") + "." for other in sensitive)
    return any(own.startswith(other) or other.startswith(own) for other in others)


def sensitive_fields(store: Store, source: str, db: sql.Connection | None = None) -> set[str]:
    """With the fields in which their values have arrived, through a rename or a swap."""
    with suppress(ContractError):
        if not store.contracts.load(source).contract.sensitive_fields:
            return set()
    with nullcontext(db) if db else store.query() as db:
        try:
            sensitive = store.contracts.load(source).contract.sensitive_fields
        except ContractError:  # A broken file must not unmask anything, nor hide the source.
            if (
                not (recorded := contracts.head(db, source))
                and source not in store.contracts.sources()
            ):
                raise
            sensitive = recorded.sensitive_fields if recorded else set()
        causes = {each.cause for each in findings.of_source(db, source)}
    pairs = [cause.fields for cause in causes if cause.kind in ("renamed_field", "swapped_fields")]
    return sensitive.union(*(p for p in pairs if any(is_sensitive(n, sensitive) for n in p)))


def mask_report(report: Report, sensitive: Set[str]) -> Report:
    return report.but(
        findings=[mask_finding(finding, sensitive) for finding in report.findings],
        violations=[_mask_violation(each, sensitive) for each in report.violations],
    )


def mask_outcome(outcome: Outcome, sensitive: Set[str]) -> Outcome:
    return outcome.but(
        batches=[c.but(report=mask_report(c.report, sensitive)) for c in outcome.batches]
    )


def mask_incident(incident: Incident, sensitive: Set[str]) -> Incident:
    return incident.but(finding=mask_finding(incident.finding, sensitive))


def mask_finding(finding: Finding, sensitive: Set[str]) -> Finding:
    """The finding in plain words."""
    # A renamed or swapped field carries the same data under its other name.
    hidden = any(is_sensitive(name, sensitive) for name in (*finding.fields, *finding.also))
    names = {*sensitive, *finding.fields} if hidden else sensitive
    if in_segment := bool(finding.segment and is_sensitive(finding.segment.field, sensitive)):
        finding = finding.but(segment=None)
    if hidden:
        carries_values = finding.fix and any(e.op in ("approve", "map") for e in finding.fix.edits)
        finding = finding.but(values=None, fix=None if carries_values else finding.fix)

    def words(text: str | None, instead: str | None = None) -> str | None:
        if isinstance(text, UntypedText) and (hidden or in_segment):
            return instead
        return text and masked(text, lambda field: is_sensitive(field, names))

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
