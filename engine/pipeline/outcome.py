"""Closing the commit of an action, and saying what it changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from driftdesk.engine.contract import edits as editing
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.repairs import fields_changed
from driftdesk.engine.ledger import batches, commits, incidents, moves, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.actions import BatchChange, Outcome
from driftdesk.engine.model.diff import LandedDiff
from driftdesk.engine.model.report import CHANGED_COLUMNS, Rows
from driftdesk.engine.model.sentence import join
from driftdesk.engine.model.wording import counted, listed
from driftdesk.engine.pipeline.apply import Decision
from driftdesk.engine.pipeline.incidents import update_incidents
from driftdesk.engine.pipeline.keys import landed_collisions
from driftdesk.engine.pipeline.plan import Plan
from driftdesk.engine.tables.diff import landed_diff


def finish_action(commit: Commit, plan: Plan, decisions: list[Decision]) -> Outcome:
    """Close the commit of a plan that has been through the steps."""
    old, new = plan.before.contract, plan.after.contract
    request, table_diff = plan.request, None
    if plan.patch and plan.patch_has_run and (table_diff := plan.patch.diff):
        request = [*request, f"in {plan.table}, {table_diff.describe()}"]
    changed = plan.always_commits or plan.after.hash != plan.before.hash
    steps = list(dict.fromkeys(recorded.repair for recorded in plan.new_repairs))
    if plan.after.hash != plan.before.hash and incidents.without_batch(commit, CHANGED_COLUMNS):
        from driftdesk.engine.pipeline.changed_columns import follow_contract

        follow_contract(commit, new)
    outcome = close(
        commit,
        plan.action,
        join("; ", request),
        changed=changed or bool(commit.steps) or any(decision.record for decision in decisions),
        considered=[target.batch for target in plan.targets],
        undoes=plan.undoes,
        table_diff=table_diff,
        contract_version=new.version,
        contract_hash=plan.after.hash,
        notes=[*plan.notes, *_advice_to_reload(plan, decisions)],
        diff=editing.shown_diff(plan.before, plan.after, plan.contract_file),
        repairs=[step.describe() for step in steps],
        consumers=consumers_of(old, new, [name for step in steps for name in fields_changed(step)]),
    )
    if plan.table:
        return outcome
    violations = (violation for report in outcome.reports for violation in report.violations)
    collisions = sum(violation.rows for violation in violations if violation.rule == "key")
    if (old.key, old.key_scope) != (new.key, new.key_scope):
        collisions += landed_collisions(commit.db, commit.source)
    return outcome.but(collisions=collisions)


def _advice_to_reload(plan: Plan, decisions: list[Decision]) -> Iterator[str]:
    """Say where scaling the values from a table does not make them what they were."""
    if not plan.new_repairs:
        return
    from driftdesk.engine.pipeline.own_profile import beyond_repair

    targets = {target.batch.batch: target for target in plan.targets if target.batch.from_table}
    analyses = {decision.batch.batch: decision.analysis for decision in decisions}
    spoiled = defaultdict(list)
    for new in plan.new_repairs:
        name, analysis = new.repair.field, analyses.get(new.batch)
        is_checked = new.repair.op == "scale" and new.batch in targets
        if (
            is_checked
            and analysis
            and beyond_repair(targets[new.batch], analysis.observed.profile, name)
        ):
            spoiled[name].append(new.batch)
    for name, names in spoiled.items():
        yield (
            f"This does not bring back the values of {name} in {listed(names, 3)}, as digits were"
            f" rounded away or more has changed than their scale. Load the rows again."
        )


def close(
    commit: Commit,
    action: str,
    request: str,
    *,
    changed: bool = True,
    considered: Sequence[Batch] = (),
    undoes: int | None = None,
    table_diff: LandedDiff | None = None,
    **details: Any,
) -> Outcome:
    """Log the commit if it has `changed` anything, update the incidents, and describe it.

    `considered` has the batches to report on even if none of their rows moved, as they stood.
    `table_diff` is what a patch did to a monitored table, where no moves are logged.
    """
    changes = _changes(commit, considered)
    diff = landed_diff(commit) if commit.steps else LandedDiff()
    lost = f"in landing, {diff.describe()}" if diff.left or diff.changed else ""
    summary = join("; ", [request, _movement(changes), lost])
    basis = commits.last_by_operator(commit.db, commit.source)
    if changed:
        commit.finish(action, summary, undoes, table_diff or diff)
        update_incidents(commit, undoes)
    return Outcome(
        source=commit.source,
        summary=summary if changed else join("; ", [summary, "nothing changed"]),
        commit=commit.number if changed else None,
        changed=changed,
        batches=changes,
        landed_diff=table_diff or diff,
        resolved=incidents.with_event(commit.db, commit.number, "resolved"),
        opened=incidents.with_event(commit.db, commit.number, "opened"),
        basis=basis,
        **details,
    )


def consumers_of(old: Contract, new: Contract, repaired: Iterable[str] = ()) -> list[str]:
    """Name the consumers that read a field which differs between the two, or is repaired."""
    names = old.fields | new.fields
    touched = {name for name in names if old.fields.get(name) != new.fields.get(name)}
    touched.update(repaired)
    if old.key != new.key:
        touched.update(old.key, new.key)
    return [consumer for consumer, reads in old.consumers.items() if touched & set(reads)]


def _changes(commit: Commit, considered: Sequence[Batch]) -> list[BatchChange]:
    db, planned = commit.db, {batch.batch: batch.rows for batch in considered}
    moved = [batch.batch for batch in batches.changed_in(db, commit.number)]
    found = batches.find(db, batch=[*planned, *moved])
    before = {batch.batch: batch.rows.model_dump() for batch in found}
    for name, left, entered, rows in moves.counts(db, commit.number):
        before[name][left or "read"] += rows
        before[name][entered] -= rows
    now = reports.current(db, found)
    return [
        BatchChange(before=planned.get(name, Rows(**rows)), report=now[name])
        for name, rows in before.items()
    ]


def _movement(changes: Sequence[BatchChange]) -> str:
    """Say where rows went. In a monitored table it was not this commit that moved them."""
    changes = [change for change in changes if change.report.status != "observed"]
    said = [
        f"{counted(rows, 'row')} {state}"
        for state in ("landed", "discarded", "retracted")
        if (rows := sum(max(change.gained(state), 0) for change in changes))
    ]
    if quarantined := sum(change.report.rows.quarantined for change in changes):
        said.append(f"{quarantined:,} in quarantine")
    if held := sum(change.report.status == "held" for change in changes):
        said.append(f"{counted(held, 'batch', 'batches')} held")
    return ", ".join(said)
