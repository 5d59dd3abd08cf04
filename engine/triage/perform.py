"""The one way of every action. A dry run or a preview is the same transaction, rolled back."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from driftdesk.engine.ledger import batches, commits, contracts, incidents, monitors
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import actions
from driftdesk.engine.model.actions import Action, Outcome
from driftdesk.engine.model.errors import DriftdeskError, StalePreview
from driftdesk.engine.model.wording import listed
from driftdesk.engine.pipeline import versions
from driftdesk.engine.pipeline.apply import Decision
from driftdesk.engine.pipeline.outcome import finish_action
from driftdesk.engine.pipeline.plan import Options, Plan
from driftdesk.engine.pipeline.steps import run_steps
from driftdesk.engine.pipeline.transaction import ensure_standby
from driftdesk.engine.system import sql
from driftdesk.engine.triage import accept, discard, edit, repair, replay, respond, retract, undo

# These read rows again, so they make a plan for the five steps.
_PLANNERS: dict[type, Callable[[Store, sql.Connection, Any], Plan]] = {
    actions.Accept: accept.plan_accept,
    actions.EditContract: edit.plan_edit,
    actions.RepairRows: repair.plan_repair,
    actions.Replay: replay.plan_replay,
}
# These know from the ledger alone where each row goes, so they start at the last step.
_IMMEDIATE: dict[type, Callable[[Store, Commit, Any], Outcome]] = {
    actions.Discard: discard.discard,
    actions.Respond: respond.respond,
    actions.Retract: retract.retract,
    actions.StopRepair: repair.stop_repair,
    actions.Undo: undo.undo,
}


def perform(store: Store, action: Action, options: Options, token: str | None = None) -> Outcome:
    """Carry out an action. With a preview's `token`, refuse if the result would now differ."""
    with store.query() as db:
        source = _source_of(store, db, action)
        monitor = monitors.every(db).get(source) if _reaches_the_table(db, action) else None
    if monitor and isinstance(action, actions.Retract):
        raise DriftdeskError(
            f"{source} is monitored, and driftdesk does not take batches out of {monitor.table}."
            f" Delete its rows there, then run `driftdesk monitor {source}`."
        )
    if not options.dry_run:
        _refuse_without_reason(action, options.author.why)

    def run(make_plan: Callable[[sql.Connection], Plan], dry_run: bool, confirm: bool) -> Outcome:
        finish = partial(_finish, token=token if confirm else None)
        return run_steps(store, make_plan, finish, replace(options, dry_run=dry_run))

    planner = _PLANNERS.get(type(action))
    if monitor:
        from driftdesk.engine.triage.in_place import perform_in_place

        outcome = perform_in_place(store, source, monitor, action, planner, run, options, token)
    elif planner:
        outcome = run(lambda db: planner(store, db, action), options.dry_run, True)
    else:
        with store.session() as db, store.writing(db, dry_run=options.dry_run):
            if _needs_the_contract(db, action):
                versions.current(store, db, source, options.author)
            if _reaches_the_table(db, action) and (head := contracts.head(db, source)) and head.key:
                ensure_standby(store, db, source, options.author)
            commit = commits.begin(db, source, options.author)
            outcome = _IMMEDIATE[type(action)](store, commit, action)
            _confirm(db, outcome, token)
            if commit.contract_text and not options.dry_run:
                store.contracts.stage(source, commit.contract_text)
    return outcome.but(commit=None) if options.dry_run else outcome


def _source_of(store: Store, db: sql.Connection, action: Action) -> str:
    match action:
        case actions.Retract():
            return batches.get(db, action.batch).source
        case actions.Respond():
            return incidents.get(db, action.incident).source
        case actions.Undo():
            return undo.entry_to_undo(db, action.commit).source or ""
    if not contracts.head_hash(db, action.source):
        store.contracts.load(action.source)  # Raises the error for an unknown source.
    return action.source


def _reaches_the_table(db: sql.Connection, action: Action) -> bool:
    """Tell whether the action is about rows or the contract, and not only about the ledger."""
    if isinstance(action, actions.Undo):
        return commits.get(db, action.commit).action not in ("dismiss", *actions.ANSWERS)
    return not isinstance(action, actions.Respond | actions.StopRepair)


def _needs_the_contract(db: sql.Connection, action: Action) -> bool:
    """Tell whether an action that makes no plan must wait for a broken contract to be mended."""
    return (
        isinstance(action, actions.Undo)
        and commits.get(db, action.commit).action not in actions.ANSWERS
    )


def _refuse_without_reason(action: Action, why: str | None) -> None:
    if (why or "").strip():
        return
    if isinstance(action, actions.Discard | actions.Retract):
        raise DriftdeskError("Say why, for the audit log: these rows will not be in landing.")
    if isinstance(action, actions.Respond) and action.response == "dismissed":
        raise DriftdeskError("Say why, for the audit log: the rows stay as they are.")


def _finish(commit: Commit, plan: Plan, decisions: list[Decision], token: str | None) -> Outcome:
    if plan.action in ("approve", "edit"):
        _refuse_to_hold(plan, decisions)
    outcome = finish_action(commit, plan, decisions)
    _confirm(commit.db, outcome, token)
    return outcome


def _refuse_to_hold(plan: Plan, decisions: list[Decision]) -> None:
    """An edit that a landed batch cannot meet is more likely wrong than the batch is."""
    landed = {target.batch.batch for target in plan.targets if target.revision}
    for report in (decision.record.report for decision in decisions if decision.record):
        if report.batch in landed and report.status == "held":
            causes = [finding.cause.describe() for finding in report.findings if finding.holds]
            raise DriftdeskError(
                f"This edit would take {report.batch} out of landing, for a {listed(causes)}."
                " Nothing was changed. Choose a type or a rule that its rows meet, or leave out"
                " --landed."
            )


def _confirm(db: sql.Connection, outcome: Outcome, token: str | None) -> None:
    """Refuse, inside the transaction, an outcome that is not the one that was previewed."""
    if token is None or token == outcome.token:
        return
    source, last = outcome.source, ""
    if others := [
        entry for entry in commits.recent(db, source, 2) if entry.commit != outcome.commit
    ]:
        secret = contracts.with_sensitive_fields(db, source)
        last = f" (last: {others[0].actor}, {others[0].action if secret else others[0].summary})"
    raise StalePreview(f"{source} changed since the preview{last}. Preview it again.")
