"""A batch's report, with its schema and its values set against the batches before it."""

from collections.abc import Set
from datetime import datetime
from itertools import pairwise
from typing import Literal

from driftdesk.engine.contract.model import NUMERIC, Contract
from driftdesk.engine.detect.inputs import HISTORY
from driftdesk.engine.gate.profile import FieldProfile, merge_fields
from driftdesk.engine.ledger import batches, contracts, incident_history, reports
from driftdesk.engine.ledger.incident_history import PastReport
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import Cause, Finding, Report
from driftdesk.engine.model.values import Value
from driftdesk.engine.system import sql
from driftdesk.engine.views.distributions import Distribution, distribution
from driftdesk.engine.views.history import Profiled, baselines, profiled
from driftdesk.engine.views.masking import (
    is_sensitive,
    mask_finding,
    mask_report,
    mask_text,
    sensitive_fields,
)

_MOST_UNFLAGGED = 40
_MOVING = ("renamed_field", "swapped_fields")


class SchemaChange(Value):
    """One way in which a batch's fields differ from the contract's."""

    change: Literal["added", "missing", "renamed", "retyped"]
    field: str
    detail: str


class Measures(Value):
    null_rate: float | None
    distinct: int
    """In one batch."""
    median: float | None


class Comparison(Value):
    """One field of a batch beside the same field in the baseline."""

    field: str
    arrived_as: str | None = None
    """Its new name, if it was renamed."""
    flagged: bool = False
    masked: bool
    batches: int
    """How many make the baseline."""
    usual: Measures
    batch: Measures
    distribution: Distribution | None


class Mended(Value):
    """A finding that an earlier report of the batch had, and the commit that ended it."""

    finding: Finding
    commit: int
    at: datetime
    actor: str
    summary: str


class DriftReport(Report):
    """A report, with the batch's schema and fields set against the batches before it."""

    mended: list[Mended]
    schema_changes: list[SchemaChange]
    comparisons: list[Comparison]
    """The fields that findings name come first."""


def drift_report(store: Store, name: str, as_of: int | None = None) -> DriftReport:
    """Build a batch's drift report as it stands, or `as_of` a commit that changed it."""
    with store.query() as db:
        batch = batches.get(db, name)
        if as_of:
            then = reports.record(db, batch, as_of)
            batch = batch.but(
                reported_in=as_of, profiled_in=then.profiled_in, rows=then.report.rows
            )
        landed = batches.find(
            db, source=batch.source, status="landed", arrived_by=batch.arrived_at, last=HISTORY + 1
        )
        history = profiled(
            db, [*(b for b in landed if b.batch != batch.batch), batch][-HISTORY - 1 :]
        )
        contract = contracts.by_hash(db, reports.record(db, batch).contract)
        past = incident_history.past_reports(db, [batch.batch])[batch.batch]
        hidden = _with_moved(sensitive_fields(store, batch.source, db), past)
        mended = _mended(
            db, [stored for stored in past if stored.commit <= batch.reported_in], hidden
        )
    report = history[-1].report
    renames = {
        finding.fields[0]: finding.fields[1]
        for finding in report.findings
        if finding.kind == "renamed_field" and len(finding.fields) == 2
    }
    named = [
        name for finding in report.findings if finding.severity != "info" for name in finding.named
    ]
    others = [name for name in contract.fields if name not in named][:_MOST_UNFLAGGED]
    compared = [
        _compare(history, contract, name, renames.get(name), name in named, hidden)
        for name in dict.fromkeys([*named, *others])
        if name in contract.fields
    ]
    return DriftReport(
        **dict(mask_report(report, hidden)),
        mended=mended,
        schema_changes=_schema_changes(history, contract, renames),
        comparisons=[comparison for comparison in compared if comparison],
    )


def _with_moved(sensitive: set[str], past: list[PastReport]) -> set[str]:
    """Add the fields that held sensitive values through a rename or swap, since mended."""
    moved = (
        finding for stored in past for finding in stored.report.findings if finding.kind in _MOVING
    )
    return sensitive.union(
        *(
            finding.fields
            for finding in moved
            if any(is_sensitive(name, sensitive) for name in finding.fields)
        )
    )


def _mended(db: sql.Connection, past: list[PastReport], hidden: Set[str]) -> list[Mended]:
    ended: dict[Cause, tuple[Finding, int]] = {}
    for (_, before), (commit, after) in pairwise(past):
        ended |= {
            finding.cause: (finding, commit) for finding in before.findings if finding.alarming
        }
        for finding in after.findings:
            if finding.severity != "info":
                ended.pop(finding.cause, None)
    log = incident_history.entries(db, [commit for _, commit in ended.values()])
    return [
        Mended(
            finding=mask_finding(finding, hidden),
            commit=commit,
            at=log[commit].at,
            actor=log[commit].actor,
            summary=mask_text(log[commit].summary, hidden),
        )
        for finding, commit in ended.values()
    ]


def _compare(
    history: list[Profiled],
    contract: Contract,
    name: str,
    renamed: str | None,
    flagged: bool,
    hidden: Set[str],
) -> Comparison | None:
    profile = history[-1].profile
    now = profile.undeclared.get(renamed or "") or profile.fields.get(name)
    before = [history[index].profile.fields.get(name) for index in baselines(history, name)[-1]]
    parts = [part for part in before if part]
    if not (now and parts):
        return None
    numeric, masked = contract.fields[name].type in NUMERIC, is_sensitive(name, hidden)
    compared = compare_field(name, parts, now, numeric=numeric, masked=masked)
    return compared.but(arrived_as=renamed, flagged=flagged)


def compare_field(
    name: str, parts: list[FieldProfile], now: FieldProfile, *, numeric: bool, masked: bool
) -> Comparison:
    """Compare a field's profile with the merged profiles of earlier batches."""
    usual = parts[0] if len(parts) == 1 else merge_fields(parts)

    def measures(field: FieldProfile, distinct: int) -> Measures:
        median = field.median if numeric and not masked else None
        return Measures(null_rate=field.null_rate, distinct=distinct, median=median)

    return Comparison(
        field=name,
        masked=masked,
        batches=len(parts),
        usual=measures(usual, sorted(part.distinct for part in parts)[len(parts) // 2]),
        batch=measures(now, now.distinct),
        distribution=None if masked else distribution(usual, now, numeric=numeric),
    )


def _schema_changes(
    history: list[Profiled], contract: Contract, renames: dict[str, str]
) -> list[SchemaChange]:
    """List how the latest batch's fields differ from the contract's.

    An optional field counts as missing only if the batch before had it.
    """
    profile, found = history[-1].profile, []
    previous = history[-2].profile.fields if len(history) > 1 else {}
    for name, field in profile.fields.items():
        # A replay of some rows records a newer contract, and keeps the batch's profile.
        if not (spec := contract.fields.get(name)):
            continue
        before = previous.get(name)
        expected = not spec.allows_absent or (before and before.absent < before.rows)
        if name in renames:
            detail = f"arrives as {renames[name]}"
            found.append(SchemaChange(change="renamed", field=name, detail=detail))
        elif field.rows and field.absent == field.rows and expected:
            detail = f"{spec.type}, in no row"
            found.append(SchemaChange(change="missing", field=name, detail=detail))
        elif field.invalid > field.typed:
            detail = f"not {spec.type} in {field.invalid:,} of {field.rows:,} rows"
            found.append(SchemaChange(change="retyped", field=name, detail=detail))
    return found + [
        SchemaChange(change="added", field=name, detail="not in the contract")
        for name in profile.undeclared
        if name not in renames.values()
    ]
