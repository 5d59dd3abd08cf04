"""Carrying out the plan of an action that reads rows again.

Rows are read from the archive and validated by the same gate as at ingest, outside the lock.
Inside it, the plan is confirmed to be current, and committed in order of arrival.
"""

from dataclasses import replace

import numpy as np

from driftdesk.engine.contract import edits as editing
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.detect.inputs import EarlierBatch, trimmed
from driftdesk.engine.gate.repairs import fields_changed
from driftdesk.engine.gate.run import GateResult, Measured, combine
from driftdesk.engine.gate.sample import merge_samples, sample_size
from driftdesk.engine.gate.together import Job, Together
from driftdesk.engine.ledger import batches, contracts, moves, repairs
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome
from driftdesk.engine.model.errors import ConcurrentChange, DriftdeskError
from driftdesk.engine.model.report import STATES, Report
from driftdesk.engine.model.sentence import join
from driftdesk.engine.model.values import Progress
from driftdesk.engine.model.wording import listed
from driftdesk.engine.pipeline import versions
from driftdesk.engine.pipeline.analyse import Validated, analyse
from driftdesk.engine.pipeline.commit import Origins, commit_again
from driftdesk.engine.pipeline.decide import decide
from driftdesk.engine.pipeline.executor import LocalOutput
from driftdesk.engine.pipeline.findings import revised
from driftdesk.engine.pipeline.keys import landed_collisions
from driftdesk.engine.system import sql
from driftdesk.engine.triage.outcome import close, consumers_of
from driftdesk.engine.triage.plan import Plan, Target, newest_batch
from driftdesk.engine.triage.release import release


def validate_again(
    store: Store, db: sql.Connection, shared: Together, plan: Plan, on_progress: Progress | None
) -> list[Validated]:
    done: list[Validated] = []
    jobs = [_jobs(store, target) for target in plan.targets]
    shared.run(db, [job for own in jobs for job in own])
    for target, own in zip(plan.targets, jobs, strict=True):
        result = _as_one(db, target.recipe.contract, [shared.result(db, job) for job in own])
        output = LocalOutput(target.recipe.gate(store.settings.limits), [*own[0].parts], result)
        validated = Validated(
            *(target.batch, plan.after, target.recipe, output),
            groups=target.groups,
            revision=target.revision,
        )
        if target.history is not None:
            # The batches before this one will have landed by its turn, unless they are held.
            again = {each.batch.batch for each in done if each.analysis}
            history = [past for past in target.history if past.batch not in again]
            history += [past for each in done if not plan.accept and (past := _if_it_lands(each))]
            validated = analyse(db, validated, trimmed(history, target.batch.arrived_at))
        done.append(validated)
        if on_progress:
            on_progress(len(done) / len(plan.targets))
    return done


def _jobs(store: Store, target: Target) -> list[Job]:
    """One for each group of rows, with its own recipe."""
    parts, read = store.parts(target.batch), target.batch.rows.read
    return [
        Job(
            recipe.gate(store.settings.limits),
            parts,
            None if len(rows) == read else rows,
            target.history is not None,
        )
        for recipe, rows in target.groups
    ]


def _as_one(db: sql.Connection, contract: Contract, results: list[GateResult]) -> GateResult:
    if len(results) == 1:
        return results[0]
    table, measured = f"({' UNION ALL '.join(f'FROM {each.table}' for each in results)})", None
    if measures := [each.measured for each in results if each.measured]:
        # Each sample was drawn at the rate for the whole file, which must count once.
        lines = max(each.sample.lines for each in measures) // len(measures)
        profiles = [each.profile for each in measures]
        measured = Measured(
            combine(db, table, contract, profiles, sum(each.duplicates for each in profiles)),
            merge_samples(
                [replace(m.sample, lines=lines) for m in measures], sample_size(contract)
            ),
        )
    return GateResult(table, results[0].layouts, measured)


def _if_it_lands(validated: Validated) -> EarlierBatch | None:
    if not validated.analysis:
        return None
    batch, seen, diagnosis = (
        validated.batch,
        validated.analysis.observed,
        validated.analysis.diagnosis,
    )
    allowed = validated.contract.halt_share * seen.profile.rows
    found, landed = revised(validated, diagnosis.findings), batch.status == "landed"
    if any(f.holds for f in found) or any(v.rows > allowed and not landed for v in seen.violations):
        return None
    return EarlierBatch(
        *(batch.batch, batch.arrived_at, batch.timed, seen.layout),
        *(seen.profile, diagnosis.evidence, found, batch.baseline_policy),
    )


def carry_out(store: Store, commit: Commit, plan: Plan, validated: list[Validated]) -> Outcome:
    db, source, old, new = commit.db, commit.source, plan.before.contract, plan.after.contract
    planned = [target.batch for target in plan.targets]
    if (
        contracts.head_hash(db, source) != plan.before.hash
        or repairs.recorded(db, source) != plan.known
        or batches.find(db, batch=[batch.batch for batch in planned]) != planned
        or (plan.newest is not None and plan.newest != newest_batch(db, source))
    ):
        raise ConcurrentChange
    if changed := plan.after.hash != plan.before.hash:
        versions.publish(commit, plan.after, plan.edits)
    for repair in plan.added:
        repairs.add(commit, repair)
    released = set() if plan.accept else release(commit, validated)
    changed |= bool(released)
    for target, each in zip(plan.targets, validated, strict=True):
        name = target.batch.batch
        if name not in released and batches.get(db, name).status != "retracted":  # By a correction.
            decision = decide(db, each, plan.accept)
            if plan.action in ("approve", "edit") and target.revision:
                _refuse_to_hold(decision.record.report)
            changed |= commit_again(commit, each, decision, _without_superseded(commit, target))
    steps = list(dict.fromkeys(each.repair for each in plan.added))
    outcome = close(
        commit,
        plan.action,
        join("; ", plan.request),
        changed=changed or bool(plan.added),
        considered=[batch.batch for batch in planned],
        contract_version=new.version,
        contract_hash=plan.after.hash,
        notes=plan.notes,
        diff=editing.shown_diff(plan.before, plan.after, store.contracts.path(source).name),
        repairs=[step.describe() for step in steps],
        consumers=consumers_of(old, new, [n for step in steps for n in fields_changed(step)]),
    )
    collisions = sum(v.rows for r in outcome.reports for v in r.violations if v.rule == "key")
    if (old.key, old.key_scope) != (new.key, new.key_scope):
        collisions += landed_collisions(db, source)
    return outcome.but(collisions=collisions)


def _refuse_to_hold(report: Report) -> None:
    """An edit that a landed batch cannot meet is more likely wrong than the batch is."""
    if causes := [
        f.cause.describe() for f in report.findings if f.holds and report.status == "held"
    ]:
        raise DriftdeskError(
            f"This edit would take {report.batch} out of landing, for a {listed(causes)}. Nothing"
            " was changed. Choose a type or a rule that its rows meet, or leave out --landed."
        )


def _without_superseded(commit: Commit, target: Target) -> Origins:
    """The rows' origins, after the batches before theirs have taken some of their keys."""
    if batches.get(commit.db, target.batch.batch).rows == target.batch.rows:
        return target.origins
    now = moves.states(commit.db, target.batch.batch)
    planned = np.isin(now.rows, moves.union(target.origins.values()))
    return {state: now.rows[planned & now.being(state)] for state in STATES}
