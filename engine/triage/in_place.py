"""What an action needs beyond the five steps when its source is a monitored table.

The team's tables are the truth, and the ledger only says what was seen there. So rows are changed
by a patch, which is recorded before it runs, and committed by the next poll that finds it done:
after `--write`, after a person has run its SQL, and after a crash alike.
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from driftdesk.engine.ledger import batches, monitors
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import actions
from driftdesk.engine.model.actions import Action, Outcome
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.patch import Patch
from driftdesk.engine.model.settings import Monitor
from driftdesk.engine.monitor import patches
from driftdesk.engine.monitor.input import MonitoredTable
from driftdesk.engine.monitor.proposal import propose
from driftdesk.engine.monitor.source import their_tables
from driftdesk.engine.pipeline.load import load
from driftdesk.engine.pipeline.plan import Options, Plan
from driftdesk.engine.pipeline.receive import Arrival
from driftdesk.engine.pipeline.table_changes import refuse_changed_contract
from driftdesk.engine.system import files, sql
from driftdesk.engine.tables.monitor_settings import location_of, settings_for_action
from driftdesk.engine.tables.selection import selected_rows
from driftdesk.engine.triage import undo
from driftdesk.engine.triage.plan import add_whole, every_batch, new_plan


class Run(Protocol):
    def __call__(
        self, make_plan: Callable[[sql.Connection], Plan], dry_run: bool, confirm: bool
    ) -> Outcome:
        """Take a plan through the steps, and if asked, confirm it against its preview."""


def perform_in_place(
    store: Store,
    source: str,
    recorded: Monitor,
    action: Action,
    planner: Callable[[Store, sql.Connection, Any], Plan] | None,
    run: Run,
    options: Options,
    token: str | None,
) -> Outcome:
    """Commit the action's part in the ledger, and then run or save its patch."""
    if isinstance(action, actions.RepairRows) and action.onward:
        raise DriftdeskError(
            f"{source} is monitored, so later batches land before driftdesk sees them. Mend the"
            " loader, and repair those that have landed with `driftdesk fix INCIDENT`."
        )
    monitor, author = settings_for_action(store, source, recorded), options.author
    with (
        store.source_lock(source),
        store.session() as db,
        TemporaryDirectory(prefix="driftdesk-") as folder,
    ):
        _catch_up(store, db, source, monitor)
        with store.reading(db):
            plan = planner(store, db, action) if planner else _plan_moves(store, db, source, action)
        proposal = propose(store, db, monitor, plan, action, Path(folder))
        if patch := proposal.patch:
            proposal.patch = patch = patch.but(why=author.why, actor=author.name)
        script = patch and patches.script(patch, source, location_of(store, monitor.database))

        def commit(planned: Plan, *, dry_run: bool, confirm: bool) -> Outcome:
            def make_plan(db: sql.Connection) -> Plan:
                refuse_changed_contract(store, planned.before)
                return planned

            return run(make_plan, dry_run, confirm).but(sql=script)

        notes: list[str] = []
        if options.dry_run or (patch and (token or not monitor.write)):
            preview = commit(proposal.plan_as_if_run(), dry_run=True, confirm=True)
            notes = [*preview.notes, *_how_it_runs(source, monitor, patch)]
            if options.dry_run:
                return preview.but(notes=notes)
            if patch and not monitor.write:
                proposal.patch = patch.but(incidents=preview.resolved)
        done = commit(proposal.plan_now(), dry_run=False, confirm=not patch)
        if not (patch and script):
            return done
        if monitor.write:
            return _write(store, source, monitor, patch, done)
        path = _save(store.root / monitors.saved_sql(source, patch.id), script)
        return done.but(sql_file=str(path), notes=notes, landed_diff=patch.diff)


def _plan_moves(store: Store, db: sql.Connection, source: str, action: Action) -> Plan:
    """Plan a discard or an undo, whose batches are checked again like those of any other action."""
    if isinstance(action, actions.Discard):
        plan = new_plan(store, db, "discard", source)
        plan.request.append("discard from the quarantine table")
        chosen = batches.find(db, batch=selected_rows(db, source, action.selection))
    else:
        assert isinstance(action, actions.Undo)
        plan, entry = new_plan(store, db, "undo", source), undo.entry_to_undo(db, action.commit)
        plan.request.append(f"undo commit {entry.commit} ({entry.action})")
        if entry.undone:
            return plan
        plan.undoes, plan.after = entry.commit, undo.contract_before(store, db, entry, plan.before)
        chosen = batches.changed_in(db, entry.commit)
        if plan.after != plan.before:
            chosen = [batch for batch in every_batch(db, plan) if batch.reported_in >= entry.commit]
    for batch in chosen:
        add_whole(db, plan, batch)
    return plan


def _poll(store: Store, source: str, monitor: Monitor) -> list[Outcome]:
    """Compare every batch with the table, and return the outcome of each patch that has run."""
    turns = load(store, source, MonitoredTable(store, source, monitor, full=True), Arrival())
    return [result for turn in turns for result in turn if isinstance(result, Outcome)]


def _catch_up(store: Store, db: sql.Connection, source: str, monitor: Monitor) -> None:
    """Put SQL that has run on the record before more is made, or a repair could come twice."""
    with store.reading(db):
        pending = monitors.pending_patches(db, source)
    if pending:
        with their_tables(store, db, monitor) as theirs:
            pending = [p for p in pending if patches.fits(p, theirs.landing, theirs.quarantine)]
            states = [patches.state_of(theirs.landing.database, patch) for patch in pending]
        if "applied" in states:
            _poll(store, source, monitor)


def _how_it_runs(source: str, monitor: Monitor, patch: Patch | None) -> list[str]:
    if not patch:
        return []
    if monitor.write:
        return [f"This is written to {monitor.database}, in one transaction."]
    return [
        f"{monitor.table} stays as it is until you run the SQL in {monitor.database}. To let"
        f" driftdesk run it: driftdesk monitor {source} --write"
    ]


def _save(path: Path, script: str) -> Path:
    files.make_folder(path.parent)
    with files.replacing(path) as draft:
        draft.write_text(script, encoding="utf-8")
        files.share(draft)
    return path


def _write(store: Store, source: str, monitor: Monitor, patch: Patch, first: Outcome) -> Outcome:
    """Run the patch and commit it. `first` is the outcome of the commit that recorded it."""
    try:
        patches.run(patch, location_of(store, monitor.database), store.warehouse.wait)
    except DriftdeskError as error:
        if not first.diff:
            raise
        raise type(error)(
            f"{error} The contract's new version stands, as commit {first.commit}."
        ) from None
    if not (outcomes := _poll(store, source, monitor)):
        with store.session() as db, store.writing(db):
            monitors.drop_pending(db, source, patch)
        raise DriftdeskError(
            f"The SQL ran, but {monitor.table} does not have the rows as it wrote them. Look for a"
            " trigger or another writer. It cannot be undone from here."
        )
    second = outcomes[-1]
    changes = {change.report.batch: change for change in [*first.batches, *second.batches]}
    return first.but(
        summary=second.summary,
        commit=second.commit,
        changed=second.changed,
        landed_diff=second.landed_diff,
        batches=sorted(changes.values(), key=lambda change: change.report.batch or ""),
        notes=[*first.notes, *second.notes],
        resolved=[*first.resolved, *second.resolved],
    )
