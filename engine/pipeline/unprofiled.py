"""The gate without its profile and its sample, for a frame that has no history to be compared with.

The detectors can then only test what the contract declares, or name the cause of rows that do not
fit it. Where they have neither to do, they are given no rows.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from driftdesk.engine.gate.in_arrow import validate_in_arrow
from driftdesk.engine.gate.many import Job
from driftdesk.engine.gate.matching import match_columns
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
    """Run the gate, and return its result with a profile that has only the number of rows."""
    contract, part = job.gate.contract, job.parts[0]
    if not part.rows or contract.drift.fields or contract.metrics or contract.freshness:
        return None
    records = job.gate.open(part)
    matched = match_columns(contract, records.cells, header=True).values()
    if not all(matched) or sum(map(len, matched)) < len(records.cells):
        return None  # A field or a column is left over, so one may have been renamed.
    if not (result := validate_in_arrow(db, job.gate, records)):
        return None
    assert result.index is not None and result.violations is not None
    rows, failing = len(result.index.rows), len(result.index.failing)
    unreadable = any(broken.rule in ("type", "malformed") for broken in result.violations)
    if unreadable or halts(contract, failing, rows):
        return None
    profile = Profile(rows=rows, fields=dict.fromkeys(contract.fields, FieldProfile()))
    sample = take_sample(sql.scanner(db, f"(FROM {result.table} LIMIT 0)"), contract, [], rows)
    return replace(result, measured=Measured(profile, sample))
