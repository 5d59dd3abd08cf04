"""Actions on a monitored source.

Its tables are the truth, and the ledger only what was seen there. So an action changes the
contract, or makes a patch, and then looks again at the batches that it names. A patch is recorded
before it runs, and committed by the next look that finds it done: after `--write`, after a person
has run its SQL, and after a crash alike.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from driftdesk.engine.contract import edits as editing
from driftdesk.engine.gate.repairs import fields_changed
from driftdesk.engine.ledger import commits, monitors, reports
from driftdesk.engine.ledger.commits import Author, Commit
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import actions
from driftdesk.engine.model.actions import Action, Outcome
from driftdesk.engine.model.errors import DriftdeskError, WorkspaceBusy
from driftdesk.engine.model.patch import Patch
from driftdesk.engine.model.sentence import join
from driftdesk.engine.model.settings import Monitor
from driftdesk.engine.monitor import patches
from driftdesk.engine.monitor.decide import Look, commit_look
from driftdesk.engine.monitor.outcome import close
from driftdesk.engine.monitor.proposal import Proposal, plan_of, propose
from driftdesk.engine.monitor.run import look
from driftdesk.engine.monitor.source import locked, settings_of, their_tables
from driftdesk.engine.monitor.table import location_of
from driftdesk.engine.pipeline import versions
from driftdesk.engine.system import files, sql
from driftdesk.engine.triage.outcome import confirm, consumers_of
from driftdesk.engine.triage.perform import refuse_without_reason, source_of
from driftdesk.engine.triage.plan import Plan
from driftdesk.engine.triage.undo import restore_contract

FOLDER = "fixes"


def monitored(store: Store, action: Action) -> tuple[str, Monitor] | None:
    """The action's source, if that is monitored and the action is about its rows or contract."""
    if isinstance(action, actions.Respond | actions.StopRepair):
        return None
    with store.query() as db:
        if not (every := monitors.every(db)):
            return None
        if isinstance(action, actions.Undo) and commits.get(db, action.commit).action == "dismiss":
            return None
        source = source_of(store, db, action)
    if source not in every:
        return None
    recorded = every[source][0]
    found = settings_of(store, source, recorded) or recorded
    # The last run can have been given --write, which is for the database that it read.
    given = recorded.write and recorded.database == found.database
    return source, found.model_copy(update={"write": found.write or given})


def perform_in_place(
    store: Store,
    source: str,
    monitor: Monitor,
    action: Action,
    author: Author,
    *,
    dry_run: bool = False,
    token: str | None = None,
) -> Outcome:
    with (
        locked(store, source),
        store.session() as db,
        TemporaryDirectory(prefix="driftdesk-") as folder,
    ):
        _catch_up(store, db, source, monitor)
        with store.reading(db):
            plan = plan_of(store, db, source, monitor, action)
        if not dry_run:
            refuse_without_reason(action, author)
        proposal = propose(store, db, monitor, plan, action, Path(folder))
        patch = proposal.patch and proposal.patch.but(why=author.why, actor=author.name)
        location = location_of(store, monitor.database)
        script = patch and patches.script(patch, source, location)

        def record(looks: Callable[[], list[Look]], *, as_if_run: bool, dry_run: bool) -> Outcome:
            found = looks()
            with store.writing(db, dry_run=dry_run):
                versions.current(store, db, source, author)
                # What is left open until the SQL has run is known to whoever asked for it.
                commit = commits.begin(db, source, replace(author, quiet=bool(patch)))
                outcome = _commit(store, commit, monitor, plan, proposal, found, as_if_run)
                if dry_run or not patch:
                    confirm(db, outcome, token)
                if patch and not dry_run:
                    monitors.add_patch(db, source, patch)
                if commit.contract_text and not dry_run:
                    store.contracts.stage(source, commit.contract_text)
            return outcome.but(sql=script)

        if dry_run or (patch and token):
            preview = record(proposal.looks_after, as_if_run=True, dry_run=True)
            if dry_run:
                notes = [*preview.notes, *_how_it_runs(source, monitor, patch)]
                return preview.but(commit=None, notes=notes)
        looks = proposal.looks_elsewhere if monitor.write else proposal.looks_now
        done = record(looks, as_if_run=False, dry_run=False)
        if not (patch and script):
            return done
        if not monitor.write:
            path = _save(store, f"{source}-{patch.id}.sql", script)
            notes = [*done.notes, *_how_it_runs(source, monitor, patch)]
            return done.but(sql_file=str(path), notes=notes, landed_diff=patch.diff)
        return _write(store, source, monitor, patch, done)


def _catch_up(store: Store, db: sql.Connection, source: str, monitor: Monitor) -> None:
    """SQL that has run must be on the record before more is made, or a repair could come twice."""
    with store.reading(db):
        pending = monitors.pending(db, source)
    if pending:
        with their_tables(store, db, monitor) as theirs:
            ran = any(patches.state_of(theirs.landing.database, p) == "applied" for p in pending)
        if ran:
            list(look(store, source, monitor, full=True))


def _commit(
    store: Store,
    commit: Commit,
    monitor: Monitor,
    plan: Plan,
    proposal: Proposal,
    looks: list[Look],
    as_if_run: bool,
) -> Outcome:
    db, patch, document, undone = commit.db, proposal.patch, plan.after, proposal.undone
    if store.contracts.load(commit.source) != plan.before:
        raise WorkspaceBusy(f"The contract of {commit.source} changed meanwhile. Try again.")
    if undone:
        document = restore_contract(store, commit, undone, plan.before)
    elif plan.after.hash != plan.before.hash:
        versions.publish(commit, plan.after, plan.edits)
    if undone and undone.action == "accept":
        looks = [replace(e, earlier=reports.record(db, e.batch, undone.commit - 1)) for e in looks]
    revised = [commit_look(commit, document, monitor.table, each) for each in looks]
    offered = bool(patch) and not (monitor.write or as_if_run)
    changed = document.hash != plan.before.hash or any(revised) or offered
    changed |= bool(patch and as_if_run) or bool(undone and not patch)
    said = [*plan.request, "SQL saved, and not run" * offered]
    diff = patch.diff if patch and as_if_run else None
    said += [f"in {monitor.table}, {diff.describe()}"] if diff else []
    undoes = undone.commit if undone and not patch else None
    outcome = close(
        *(commit, "sql" if offered and not commit.contract_text else plan.action),
        *(join("; ", said), proposal.batches),
        changed=changed,
        diff=diff,
        undoes=undoes,
    )
    steps = list(dict.fromkeys(each.repair for each in plan.added))
    repaired = [name for step in steps for name in fields_changed(step)]
    return outcome.but(
        contract_version=document.contract.version,
        contract_hash=document.hash,
        diff=editing.shown_diff(plan.before, document, store.contracts.path(commit.source).name),
        repairs=[step.describe() for step in steps],
        consumers=consumers_of(plan.before.contract, document.contract, repaired),
        notes=proposal.notes,
    )


def _how_it_runs(source: str, monitor: Monitor, patch: Patch | None) -> list[str]:
    if not patch:
        return []
    if monitor.write:
        return [f"This is written to {monitor.database}, in one transaction."]
    return [
        f"{monitor.table} stays as it is until you run the SQL in {monitor.database}. To let"
        f" driftdesk run it: driftdesk monitor {source} --write"
    ]


def _save(store: Store, name: str, script: str) -> Path:
    files.make_folder(store.root / FOLDER)
    with files.replacing(path := store.root / FOLDER / name) as draft:
        draft.write_text(script, encoding="utf-8")
        files.share(draft)
    return path


def _write(store: Store, source: str, monitor: Monitor, patch: Patch, first: Outcome) -> Outcome:
    try:
        patches.run(patch, location_of(store, monitor.database), store.warehouse.wait)
    except DriftdeskError as error:
        if not first.diff:
            raise
        raise type(error)(
            f"{error} The contract's new version stands, as commit {first.commit}."
        ) from None
    seen = [each for each in look(store, source, monitor, full=True) if isinstance(each, Outcome)]
    if not seen:
        with store.session() as db, store.writing(db):
            monitors.drop_pending(db, source, patch)
        raise DriftdeskError(
            f"The SQL ran, but {monitor.table} does not have the rows as it wrote them. Look for a"
            " trigger or another writer. It cannot be undone from here."
        )
    done, earlier = seen[-1], {change.report.batch: change for change in first.batches}
    return first.but(
        **{name: getattr(done, name) for name in ("summary", "commit", "changed", "landed_diff")},
        batches=[*(earlier | {change.report.batch: change for change in done.batches}).values()],
        resolved=[*first.resolved, *done.resolved],
    )
