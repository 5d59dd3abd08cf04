"""Taking what a poll found in a monitored table through the steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from driftdesk.engine.contract.load import Document
from driftdesk.engine.ledger import repairs
from driftdesk.engine.ledger.commits import Author, Commit
from driftdesk.engine.ledger.repairs import RecordedRepair
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome
from driftdesk.engine.model.errors import WorkspaceBusy
from driftdesk.engine.model.patch import Patch
from driftdesk.engine.model.report import Report
from driftdesk.engine.model.wording import listed
from driftdesk.engine.pipeline.apply import Decision
from driftdesk.engine.pipeline.ingest import finish_load, time_of_events
from driftdesk.engine.pipeline.outcome import close, finish_action
from driftdesk.engine.pipeline.plan import Options, Plan, Target
from driftdesk.engine.pipeline.steps import run_steps
from driftdesk.engine.system import sql


@dataclass(frozen=True)
class TableChanges:
    """What a monitored table gives in place of a delivery: a new batch, or the changed ones."""

    document: Document
    """The contract that the table was read with."""
    table: str
    targets: Sequence[Target]
    patch: Patch | None = None
    """The fix that was found to have run, and that explains the changes."""
    is_history: bool = False
    """Whether the batch was in the table before it was monitored, and so alerts nobody."""
    undated: bool = False
    """Whether only its rows can tell when the batch arrived."""
    remaining: int = 0
    """How many more batches the input can give without reading the table again."""

    @property
    def size(self) -> int:
        """The number of bytes that were read."""
        parts = [part for target in self.targets for part in target.parts or ()]
        return sum(part.path.stat().st_size for part in parts)


def commit_changes(store: Store, changes: TableChanges, options: Options) -> list[Report | Outcome]:
    """Commit them. Return the report of each batch with news, or the outcome of the patch."""
    document, patch, targets = changes.document, changes.patch, list(changes.targets)
    if changes.undated:
        [target] = targets
        newest = time_of_events(store, target.recipe.contract, target.parts or (), options)
        arrived_at = min(newest or target.batch.arrived_at, target.batch.arrived_at)
        targets = [replace(target, batch=target.batch.but(arrived_at=arrived_at))]

    def make_plan(db: sql.Connection) -> Plan:
        refuse_changed_contract(store, document)
        plan = Plan("monitor", document, document, targets, table=changes.table)
        return _of_patch(db, plan, patch) if patch else replace(plan, quiet=changes.is_history)

    if patch:
        author = Author(patch.why, patch.actor)
        return [run_steps(store, make_plan, finish_action, replace(options, author=author))]
    if not all(target.batch.commit for target in targets):
        return [run_steps(store, make_plan, partial(finish_load, store), options)]
    return [*run_steps(store, make_plan, _finish_changes, options)]


def refuse_changed_contract(store: Store, document: Document) -> None:
    """The table was read under this contract, so the steps cannot simply start again."""
    if store.contracts.load(source := document.contract.source) != document:
        raise WorkspaceBusy(f"The contract of {source} changed meanwhile. Try again.")


def _of_patch(db: sql.Connection, plan: Plan, patch: Patch) -> Plan:
    """Make the commit that of the action which the patch was made for."""
    first, now = len(repairs.recorded(db, plan.source)) + 1, datetime.now(UTC)
    made = [
        RecordedRepair(id=id, repair=repair, batch=batch, onward=False, since=now)
        for id, (batch, repair) in enumerate(patch.repairs, first)
    ]
    return replace(
        plan,
        action=patch.action,
        request=[patch.summary],
        new_repairs=made,
        undoes=patch.undoes,
        always_commits=True,
        patch=patch,
        patch_has_run=True,
    )


def _finish_changes(commit: Commit, plan: Plan, decisions: list[Decision]) -> list[Report]:
    changed = [(d.batch, d.record.report) for d in decisions if d.record]
    names = listed([batch.batch for batch, _ in changed], 3)
    close(commit, plan.action, f"{names} changed in {plan.table}", changed=bool(changed))
    news = []
    for batch, report in changed:
        before, now = batch.rows, report.rows
        # A merge takes rows from many earlier batches, which is no news.
        merged = now.retracted > before.retracted and now.quarantined == before.quarantined
        if not merged or any(finding.kind == "vanished_rows" for finding in report.findings):
            news.append(report)
    return news
