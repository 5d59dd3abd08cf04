"""The work on a batch that needs no warehouse: the gate, then the detectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from driftdesk.engine.contract.load import Document
from driftdesk.engine.detect.diagnose import diagnose
from driftdesk.engine.detect.inputs import Diagnosis, EarlierBatch, Observed
from driftdesk.engine.gate.measure import violations_in
from driftdesk.engine.gate.repairs import fields_changed
from driftdesk.engine.gate.run import Gate, GateResult, Part, validate
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.moves import RowNumbers
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.fixes import Repair
from driftdesk.engine.model.report import Violation
from driftdesk.engine.system import sql

Progress = Callable[[float], None]


@dataclass(frozen=True)
class Assessed:
    batch: Batch
    document: Document
    repairs: dict[int, Repair]
    gate: Gate
    parts: list[Part]
    judged: GateResult
    violations: list[Violation] | None = None
    diagnosis: Diagnosis | None = None
    """None where only some quarantined rows of a landed batch were judged."""

    @property
    def whole(self) -> bool:
        return self.diagnosis is not None


def run_gate(
    store: Store,
    db: sql.Connection,
    batch: Batch,
    parts: list[Part],
    document: Document,
    repairs: dict[int, Repair],
    *,
    only: RowNumbers | None = None,
    whole: bool = True,
    on_progress: Progress | None = None,
    elsewhere: Callable[[Gate], GateResult] | None = None,
) -> Assessed:
    gate = Gate(document.contract, list(repairs.values()), store.settings.limits, on_progress)
    judged = elsewhere(gate) if elsewhere else validate(db, gate, parts, only=only, profiled=whole)
    parts = [replace(p, layout=layout) for p, layout in zip(parts, judged.layouts, strict=True)]
    violations = violations_in(db, judged.table) if whole else None
    return Assessed(batch, document, repairs, gate, parts, judged, violations)


def observe(assessed: Assessed) -> Observed:
    measured = assessed.judged.measured
    assert measured is not None
    return Observed(
        contract=assessed.document.contract,
        at=assessed.batch.arrived_at,
        layout=assessed.judged.layouts[0],
        profile=measured.profile,
        sample=measured.sample,
        violations=assessed.violations or [],
        repaired=frozenset(n for r in assessed.repairs.values() for n in fields_changed(r)),
        timed=assessed.batch.timed,
    )


def run_detectors(assessed: Assessed, history: Sequence[EarlierBatch]) -> Assessed:
    return replace(assessed, diagnosis=diagnose(observe(assessed), history))
