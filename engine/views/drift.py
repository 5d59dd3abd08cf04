"""A batch's report, with its schema and its values set against the batches before it."""

from collections.abc import Set
from typing import Literal

from driftdesk.engine.contract.model import NUMERIC, Contract
from driftdesk.engine.detect.inputs import HISTORY
from driftdesk.engine.gate.profile import FieldProfile, merge_fields
from driftdesk.engine.ledger import batches, contracts, reports
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import Report
from driftdesk.engine.model.values import Value
from driftdesk.engine.views.distributions import Distribution, distribution
from driftdesk.engine.views.history import Profiled, baselines, profiled
from driftdesk.engine.views.masking import is_sensitive, mask_report, sensitive_fields

_MOST_UNFLAGGED = 40


class SchemaChange(Value):
    change: Literal["added", "missing", "renamed", "retyped"]
    field: str
    detail: str


class Measures(Value):
    null_rate: float | None
    distinct: int
    """In one batch."""
    median: float | None


class Comparison(Value):
    field: str
    arrived_as: str | None
    """Its new name, if it was renamed."""
    flagged: bool
    masked: bool
    batches: int
    """How many make the baseline."""
    usual: Measures
    batch: Measures
    distribution: Distribution | None


class DriftReport(Report):
    schema_changes: list[SchemaChange]
    comparisons: list[Comparison]
    """The fields that findings name come first."""


def drift_report(store: Store, name: str) -> DriftReport:
    with store.query() as db:
        batch = batches.get(db, name)
        landed = batches.find(
            db, source=batch.source, status="landed", arrived_by=batch.arrived_at, last=HISTORY + 1
        )
        history = profiled(db, [*(each for each in landed if each != batch), batch][-HISTORY - 1 :])
        contract = contracts.by_hash(db, reports.record(db, batch).contract)
        hidden = sensitive_fields(store, batch.source, db)
    report = history[-1].report
    renames = {
        finding.fields[0]: finding.fields[1]
        for finding in report.findings
        if finding.kind == "renamed_field" and len(finding.fields) == 2
    }
    named = [n for f in report.findings if f.severity != "info" for n in (*f.fields, *f.also)]
    others = [name for name in contract.fields if name not in named][:_MOST_UNFLAGGED]
    compared = [
        _compare(history, contract, name, renames.get(name), name in named, hidden)
        for name in dict.fromkeys([*named, *others])
        if name in contract.fields
    ]
    return DriftReport(
        **dict(mask_report(report, hidden)),
        schema_changes=_schema_changes(history, contract, renames),
        comparisons=[each for each in compared if each],
    )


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
    usual, masked = merge_fields(parts), is_sensitive(name, hidden)
    numeric = contract.fields[name].type in NUMERIC

    def measures(field: FieldProfile, distinct: int) -> Measures:
        middle = field.median if numeric and not masked else None
        return Measures(null_rate=field.null_rate, distinct=distinct, median=middle)

    return Comparison(
        field=name,
        arrived_as=renamed,
        flagged=flagged,
        masked=masked,
        batches=len(parts),
        usual=measures(usual, sorted(part.distinct for part in parts)[len(parts) // 2]),
        batch=measures(now, now.distinct),
        distribution=None if masked else distribution(usual, now, numeric=numeric),
    )


def _schema_changes(
    history: list[Profiled], contract: Contract, renames: dict[str, str]
) -> list[SchemaChange]:
    """Against the contract. An optional field is only missed if the batch before had it."""
    profile, found = history[-1].profile, []
    previous = history[-2].profile.fields if len(history) > 1 else {}
    for name, field in profile.fields.items():
        spec, before = contract.fields[name], previous.get(name)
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
