"""Steps 2 and 3, validate and analyse: the work on a batch that needs no warehouse."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from driftdesk.engine.contract.load import Document
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.contract.scope import Scope
from driftdesk.engine.detect.diagnose import diagnose
from driftdesk.engine.detect.inputs import Diagnosis, EarlierBatch, Observed
from driftdesk.engine.detect.worker import Worker
from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.gate.repairs import fields_changed
from driftdesk.engine.gate.run import GateResult, violations_of
from driftdesk.engine.ledger import moves
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.reports import BatchRecord
from driftdesk.engine.pipeline.executor import Output
from driftdesk.engine.system import sql


@dataclass(frozen=True)
class Analysis:
    observed: Observed
    diagnosis: Diagnosis


@dataclass(frozen=True)
class Revision:
    """What an action keeps of a batch that has landed, when it reads the landed rows again."""

    before: BatchRecord
    landed: moves.RowNumbers
    scope: Scope
    changed: frozenset[str]
    """The fields whose values can differ now."""
    rewritten: frozenset[str]
    """Those of them that have a new repair, or a setting such as their zone replaced."""


@dataclass(frozen=True)
class Validated:
    """A batch's rows, as the gate found them."""

    batch: Batch
    document: Document
    recipe: Recipe
    """For rows that have never landed."""
    output: Output
    analysis: Analysis | None = None
    """None where only some rows of a landed batch were validated again."""
    groups: Sequence[tuple[Recipe, moves.RowNumbers]] = ()
    """Where rows were read again, the recipe that each got. All have the same columns."""
    revision: Revision | None = None

    @property
    def contract(self) -> Contract:
        return self.recipe.contract

    @property
    def table(self) -> str:
        return self.output.result.table


def analyse(
    db: sql.Connection,
    validated: Validated,
    history: Sequence[EarlierBatch],
    worker: Worker | None = None,
) -> Validated:
    """Compare the batch with its history."""
    observed = observed_in(db, validated)
    diagnosis = (worker.diagnose if worker else diagnose)(observed, history)
    return replace(validated, analysis=Analysis(observed, diagnosis))


def observed_in(db: sql.Connection, validated: Validated) -> Observed:
    batch, repairs = validated.batch, validated.recipe.steps
    return replace(
        observe(db, validated.contract, validated.output.result, batch.arrived_at),
        repaired=frozenset(name for repair in repairs for name in fields_changed(repair)),
        timed=batch.timed,
    )


def observe(db: sql.Connection, contract: Contract, result: GateResult, at: datetime) -> Observed:
    assert result.measured is not None
    profile, sample = result.measured.profile, result.measured.sample
    violations = violations_of(db, result)
    return Observed(contract, at, result.layouts[0], profile, sample, violations, timed=False)


def newest_event(contract: Contract, result: GateResult) -> datetime | None:
    events = result.measured and result.measured.profile.fields.get(contract.event_time or "")
    if not (events and events.quantiles):
        return None
    try:
        # Not the very last one, which could be a stray far in the future.
        return datetime.fromtimestamp(events.quantiles[-2], UTC)
    except (OverflowError, ValueError):
        return None
