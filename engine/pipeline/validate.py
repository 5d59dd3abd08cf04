"""Step 2, validate: run the gate over each target of a plan."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice

from driftdesk.engine.contract.load import Document
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.detect.inputs import Diagnosis, Observed
from driftdesk.engine.gate.many import Job
from driftdesk.engine.gate.measure import RowIndex, index_of
from driftdesk.engine.gate.run import GateResult, Measured, combine
from driftdesk.engine.gate.sample import merge_samples, sample_size
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.values import Progress
from driftdesk.engine.pipeline.executor import Output
from driftdesk.engine.pipeline.plan import Options, Plan, Target
from driftdesk.engine.system import sql
from driftdesk.engine.tables.copies import TableCopy


@dataclass(frozen=True)
class Analysis:
    """What the detectors were given, and what they found."""

    observed: Observed
    diagnosis: Diagnosis

    def having_seen(self, seen: dict[str, tuple[int, int]]) -> "Analysis":
        """Add how many rows each check could look at to the profile, for later batches."""
        profile = self.observed.profile.but(seen=self.observed.profile.seen | seen)
        return replace(self, observed=replace(self.observed, profile=profile))


@dataclass(frozen=True)
class Validated:
    """A target's rows, as the gate found them."""

    target: Target
    document: Document
    output: Output | None
    """None for a batch of a monitored table whose rows did not need to be read."""
    copies: Mapping[str, TableCopy]
    """The rows of the monitored sources that its checks read."""
    analysis: Analysis | None = None

    @property
    def batch(self) -> Batch:
        return self.target.batch

    @property
    def contract(self) -> Contract:
        return self.target.recipe.contract

    @property
    def result(self) -> GateResult:
        assert self.output is not None
        return self.output.result

    @property
    def index(self) -> RowIndex:
        assert self.result.index is not None
        return self.result.index


@contextmanager
def validate(
    store: Store, db: sql.Connection, plan: Plan, options: Options
) -> Iterator[Iterator[Validated]]:
    """Validate the targets as they are asked for. Their rows can be read until the block ends."""
    on_progress = options.on_progress if len(plan.targets) == 1 else None
    jobs = [_jobs(store, target, on_progress) for target in plan.targets]
    copies = options.copies.for_checks(store, plan.after.contract) if any(jobs) else {}
    with options.executor.validate(store, db, [job for own in jobs for job in own]) as outputs:
        yield (
            Validated(
                target, plan.after, _as_one(store, db, target, islice(outputs, len(own))), copies
            )
            for target, own in zip(plan.targets, jobs, strict=True)
        )


def _jobs(store: Store, target: Target, on_progress: Progress | None) -> list[Job]:
    """Make one job for each recipe that the target's rows are read with."""
    batch, limits = target.batch, store.settings.limits
    if not (parts := store.parts(batch) if target.parts is None else target.parts):
        return []
    if not target.groups:
        gate = target.recipe.gate(limits, on_progress)
        return [Job(batch.batch, gate, parts, profiled=target.detect)]
    return [
        Job(
            batch.batch,
            recipe.gate(limits),
            parts,
            only=None if len(rows) == batch.rows.read else rows,
            profiled=target.detect,
        )
        for recipe, rows in target.groups
    ]


def _as_one(
    store: Store, db: sql.Connection, target: Target, of_jobs: Iterable[Output]
) -> Output | None:
    """Put the results of a target's jobs together, with an index of their rows."""
    if not (outputs := list(of_jobs)):
        return None
    result = outputs[0].result
    if len(outputs) > 1:
        result = _union(db, target.recipe.contract, [output.result for output in outputs])
    result = replace(result, index=result.index or index_of(sql.scanner(db, result.table)))
    return replace(outputs[0], gate=target.recipe.gate(store.settings.limits), result=result)


def _union(db: sql.Connection, contract: Contract, results: list[GateResult]) -> GateResult:
    table = f"({' UNION ALL '.join(f'FROM {result.table}' for result in results)})"
    if not (measures := [result.measured for result in results if result.measured]):
        return GateResult(table, results[0].layouts, None)
    # Each sample was drawn at the rate for the whole file, which must count once.
    lines = max(measured.sample.lines for measured in measures) // len(measures)
    samples = [replace(measured.sample, lines=lines) for measured in measures]
    profiles = [measured.profile for measured in measures]
    duplicates = sum(profile.duplicates for profile in profiles)
    profile = combine(db, table, contract, profiles, duplicates)
    sample = merge_samples(samples, sample_size(contract))
    return GateResult(table, results[0].layouts, Measured(profile, sample))
