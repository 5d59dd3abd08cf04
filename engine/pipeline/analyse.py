"""Step 3, analyse: compare each batch with its history. It needs no warehouse."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.detect.diagnose import diagnose
from driftdesk.engine.detect.inputs import EarlierBatch, Observed, trimmed
from driftdesk.engine.detect.thresholds import LEARNING_BATCHES
from driftdesk.engine.gate.profile import Profile
from driftdesk.engine.gate.repairs import fields_changed
from driftdesk.engine.gate.run import GateResult, violations_of
from driftdesk.engine.inputs.protocol import CURSOR
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.values import Progress
from driftdesk.engine.pipeline.findings import after_revision
from driftdesk.engine.pipeline.plan import Plan, Target
from driftdesk.engine.pipeline.rehearse import rehearsed
from driftdesk.engine.pipeline.validate import Analysis, Validated
from driftdesk.engine.system import sql


def analyse(
    db: sql.Connection, plan: Plan, validated: Iterable[Validated], on_progress: Progress | None
) -> list[Validated]:
    """Run the detectors on each target that wants them, in order."""
    done: list[Validated] = []
    for current in validated:
        target = current.target
        if target.detect:
            steps = target.recipe.steps
            observed = replace(
                observe(db, current.contract, current.result, target.batch.arrived_at),
                repaired=frozenset(name for repair in steps for name in fields_changed(repair)),
                timed=target.batch.timed,
                period=target.batch.period,
                carried=target.batch.carried,
                reported=target.record.diagnosed if target.record else (),
            )
            history = _without_rival(current, _history(plan, current, done))
            diagnosis = diagnose(observed, history)
            inherited = _inherited_repairs(plan, target)
            found = rehearsed(db, current, observed, history, diagnosis, inherited)
            if target.batch.from_table:
                found = _without_history(db, current, observed.profile, found)
            if observed.layout.schemas:
                from driftdesk.engine.pipeline.schema_changes import with_schema_changes

                found = with_schema_changes(current, history, found, learning=diagnosis.learning)
            diagnosis = replace(diagnosis, findings=found)
            current = replace(current, analysis=Analysis(observed, diagnosis))
        done.append(current)
        if on_progress:
            on_progress(len(done) / len(plan.targets))
    return done


def _without_history(
    db: sql.Connection, current: Validated, profile: Profile, found: list[Finding]
) -> list[Finding]:
    """Add what a table's batch shows against its own earlier rows."""
    from driftdesk.engine.pipeline.doubled import with_doubling
    from driftdesk.engine.pipeline.own_profile import against_own_profile

    if _is_early_for_cursor(current) and not current.contract.drift.rows:
        found = [finding for finding in found if finding.kind != "volume" or finding.check]
    return with_doubling(db, current, profile, against_own_profile(db, current, profile, found))


def _inherited_repairs(plan: Plan, target: Target) -> list[int]:
    """Number the onward repairs that were made for another batch, and that this one can shed."""
    if target.batch.status == "landed" or target.scan:
        return []
    own = {r.id for r in (*plan.known_repairs, *plan.new_repairs) if r.batch == target.batch.batch}
    return [number for number in target.recipe.repairs if number not in own]


def _is_early_for_cursor(current: Validated) -> bool:
    """A cursor's first batch is the table's whole past, and outweighs the next few in size."""
    return current.batch.origin[2:3] == [CURSOR] and len(current.target.history) <= LEARNING_BATCHES


def observe(db: sql.Connection, contract: Contract, result: GateResult, at: datetime) -> Observed:
    """Gather what the detectors need of a batch that the gate has profiled."""
    assert result.measured is not None
    profile, sample = result.measured.profile, result.measured.sample
    violations = violations_of(db, result)
    return Observed(contract, at, result.layouts[0], profile, sample, violations, timed=False)


def newest_event(contract: Contract, result: GateResult) -> datetime | None:
    """Return about the latest event time in a batch, if it has any."""
    events = result.measured and result.measured.profile.fields.get(contract.event_time or "")
    if not (events and events.quantiles):
        return None
    try:
        # Not the very last one, which could be a stray far in the future.
        return datetime.fromtimestamp(events.quantiles[-2], UTC)
    except (OverflowError, ValueError):
        return None


def _without_rival(current: Validated, history: Sequence[EarlierBatch]) -> Sequence[EarlierBatch]:
    """Leave out the batch that this one may replace. That it repeats those rows is its question."""
    question = current.batch.question
    return [past for past in history if past.batch != question.batch] if question else history


def _history(plan: Plan, current: Validated, done: list[Validated]) -> Sequence[EarlierBatch]:
    """Return the history as it will be once the plan's earlier batches have been committed."""
    at = current.batch.arrived_at
    earlier = [other for other in done if other.analysis and other.batch.arrived_at <= at]
    # A table's batches can share a time, and what is recorded of those still to come is outdated.
    names = {target.batch.batch for target in plan.targets if target.scan and target.detect}
    if not earlier and len(names) < 2:
        return current.target.history
    names |= {other.batch.batch for other in earlier}
    history = [past for past in current.target.history if past.batch not in names]
    if not plan.accept:
        history += filter(None, map(_if_it_lands, earlier))
    return trimmed(history, at, current.batch.period)


def _if_it_lands(validated: Validated) -> EarlierBatch | None:
    """Describe the batch as history, unless it will be held."""
    assert validated.analysis is not None
    batch, observed = validated.batch, validated.analysis.observed
    found = after_revision(validated, validated.analysis.diagnosis.findings)
    allowed = validated.contract.halt_share * observed.profile.rows
    too_many_fail = any(violation.rows > allowed for violation in observed.violations)
    if any(finding.holds for finding in found) or (too_many_fail and batch.status != "landed"):
        return None
    return EarlierBatch(
        batch=batch.batch,
        at=batch.arrived_at,
        timed=batch.timed,
        period=batch.period,
        carried=batch.carried,
        layout=observed.layout,
        profile=observed.profile,
        evidence=validated.analysis.diagnosis.evidence,
        findings=found,
        baseline_policy=batch.baseline_policy,
    )
