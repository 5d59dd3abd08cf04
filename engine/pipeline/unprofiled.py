"""The gate without its profile and its sample, for a frame that has no history to be compared with.

The detectors can then only test what the contract declares, or name the cause of rows that do not
fit it, or find sensitive values where they do not belong. Where they have none of that to do, they
are given no rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import pyarrow as pa

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.in_arrow import validate_in_arrow
from driftdesk.engine.gate.many import Job
from driftdesk.engine.gate.matching import columns_of
from driftdesk.engine.gate.profile import FieldProfile, Profile
from driftdesk.engine.gate.run import GateResult, Measured
from driftdesk.engine.gate.sample import take_sample
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.pipeline.executor import LocalExecutor, Output
from driftdesk.engine.pipeline.findings import halts
from driftdesk.engine.system import sql


class UnprofiledExecutor(LocalExecutor):
    def validate(
        self, store: Store, db: sql.Connection, jobs: Sequence[Job]
    ) -> AbstractContextManager[Iterator[Output]]:
        [job] = jobs
        if result := _unless_detectors_are_needed(db, job):
            return nullcontext(iter([Output(job.gate, job.parts, result)]))
        return super().validate(store, db, jobs)


def _unless_detectors_are_needed(db: sql.Connection, job: Job) -> GateResult | None:
    """Run the gate, and return its result with a profile that has only numbers of rows."""
    contract, part = job.gate.contract, job.parts[0]
    if not part.rows or contract.drift.fields or contract.metrics or contract.freshness:
        return None
    records = job.gate.open(part)
    if not all(columns_of(contract, records).values()):
        return None  # A field is missing, or has been renamed.
    if not (found := validate_in_arrow(db, job.gate, records)):
        return None
    result, filled = found
    assert result.index is not None and result.violations is not None and result.rows is not None
    rows, failing = len(result.index.rows), len(result.index.failing)
    unreadable = any(broken.rule in ("type", "malformed") for broken in result.violations)
    if unreadable or halts(contract, failing, rows):
        return None
    sensitive = contract.sensitive_fields
    if sensitive and any(v.values and v.field not in sensitive for v in result.violations):
        return None  # The report would quote values, which may have slipped out of such a field.
    if _could_stand_in(contract, result.rows, filled):
        return None
    undeclared = {
        name: FieldProfile(kinds={"text": count, "null": rows - count})
        for name, count in filled.items()
    }
    fields = dict.fromkeys(contract.fields, FieldProfile())
    profile = Profile(rows=rows, fields=fields, undeclared=undeclared)
    sample = take_sample(sql.scanner(db, f"(FROM {result.table} LIMIT 0)"), contract, [], rows)
    return replace(result, measured=Measured(profile, sample))


def _could_stand_in(contract: Contract, rows: pa.Table, filled: Mapping[str, int]) -> bool:
    """Tell whether a field lacks enough values for an undeclared column to be its new name.

    The margins are wide, as the detector of renames judges by a sample.
    """
    nulls = {name: rows[column].null_count for name, column in value_columns(contract).items()}
    lacking = [
        count
        for name, count in nulls.items()
        if not contract.fields[name].allows_null or count > 0.99 * len(rows)
    ]
    return any(0 < count <= 2 * max(lacking, default=0) for count in filled.values())
