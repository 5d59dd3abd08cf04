"""What one commit sets out to do: which rows to validate, with which recipes, and what else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import pyarrow as pa

from driftdesk.engine.contract.load import Document
from driftdesk.engine.contract.scope import Scope
from driftdesk.engine.detect.inputs import EarlierBatch
from driftdesk.engine.gate.profile import Profile
from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.gate.run import Part
from driftdesk.engine.inputs.protocol import Bookmark
from driftdesk.engine.ledger import batches, commits, profiles, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.monitors import Slice
from driftdesk.engine.ledger.moves import RowNumbers
from driftdesk.engine.ledger.repairs import RecordedRepair
from driftdesk.engine.ledger.reports import BatchRecord
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.earlier_state import EarlierState
from driftdesk.engine.model.fixes import Edit
from driftdesk.engine.model.patch import Patch
from driftdesk.engine.model.report import BaselinePolicy, State
from driftdesk.engine.model.values import Progress
from driftdesk.engine.pipeline.executor import Executor, LocalExecutor
from driftdesk.engine.system import sql
from driftdesk.engine.tables.copies import TableCopies

if TYPE_CHECKING:
    from driftdesk.engine.tables.row_changes import RowChanges

Origins: TypeAlias = dict[State, RowNumbers]
"""The rows that are validated again, by the state that they are in."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to run the steps."""

    author: Author = field(default_factory=Author)
    dry_run: bool = False
    on_progress: Progress | None = None
    executor: Executor = field(default_factory=LocalExecutor)
    copies: TableCopies = field(default_factory=TableCopies)
    """The monitored tables that checks read. The batches of one run share them."""


class RowGroup(NamedTuple):
    """The rows of a batch that are read with one recipe."""

    recipe: Recipe
    rows: RowNumbers


@dataclass(frozen=True)
class Revision:
    """What an action may change in a landed batch whose landed rows it reads again."""

    passed: RowNumbers
    """The rows that have landed, or have only given way to another with their key."""
    scope: Scope
    changed: frozenset[str]
    """The fields whose values can differ now."""
    rewritten: frozenset[str]
    """Those of them that have a new repair, or a setting such as their zone replaced."""


@dataclass(frozen=True)
class TableScan:
    """What was found of one batch in a monitored table, apart from the values of its rows."""

    table: str
    slice: Slice
    repeated_keys: pa.Table | None = None
    """The `_row` and `key` of each row whose key an earlier row of the table has."""
    rejects: pa.Table | None = None
    """Its rows in the team's quarantine table, as `Rejects.for_quarantine` gives them."""
    changes: "RowChanges | None" = None
    """None where its rows were not compared with those that it had."""
    answers_from: BatchRecord | None = None
    """The record that says what was accepted, where that is not the current one."""
    table_empty: bool = False
    """Whether the table has no rows left, which is never a way of mending them."""


@dataclass(frozen=True)
class EarlierRows:
    """What was recorded of the rows that a table's batch had before it changed."""

    state: EarlierState
    profile: Profile
    record: BatchRecord


@dataclass(frozen=True)
class Target:
    """One batch, or some of its rows, to take through the steps."""

    batch: Batch
    """A new batch has no commit yet."""
    recipe: Recipe
    """The recipe for rows that have never landed."""
    parts: Sequence[Part] | None = None
    """The files to read. By default, those in the archive. With none, no row is validated."""
    groups: Sequence[RowGroup] = ()
    """The rows to read again, with their recipes. By default, all rows are read with `recipe`."""
    origins: Origins = field(default_factory=dict)
    detect: bool = True
    """Whether the detectors run, which they do only when all of its rows are read."""
    revision: Revision | None = None
    scan: TableScan | None = None
    """Set for a batch of a monitored table."""
    bookmarks: Sequence[Bookmark] = ()
    taken: pa.Table | None = None
    """For a delivery from a table, the digests of its rows."""
    record: BatchRecord | None = None
    history: Sequence[EarlierBatch] = ()
    earlier: EarlierRows | None = None
    """`with_history` fills in these last three."""


@dataclass
class Plan:
    """All that one commit is to do to one source."""

    action: str
    """The commit's name in the audit log."""
    before: Document
    after: Document
    """The contract as it is, and as the commit leaves it."""
    targets: list[Target] = field(default_factory=list)
    contract_file: str = ""
    """The name of the contract's file, for the diff of its text."""
    request: list[str] = field(default_factory=list)
    """What was asked for, in words."""
    notes: list[str] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    known_repairs: list[RecordedRepair] = field(default_factory=list)
    new_repairs: list[RecordedRepair] = field(default_factory=list)
    stopped_repairs: list[int] = field(default_factory=list)
    accept: BaselinePolicy | None = None
    undoes: int | None = None
    settles_every_key: bool = False
    """Whether it chooses the row for each key again, also in batches that it does not read."""
    always_commits: bool = False
    """Whether it is logged even if no batch and no contract changes."""
    quiet: bool = False
    """Whether its incidents alert nobody."""
    report_only: bool = False
    """Whether it stops before any row moves, as `check` does."""
    table: str | None = None
    """The name of the table, if the source is monitored."""
    patch: Patch | None = None
    """The change to that table which goes with it."""
    patch_has_run: bool = False
    still_holds: Callable[[sql.Connection], bool] = lambda db: True
    """Is asked under the lock if any other commit was made since the plan."""
    last_commit: int = 0
    """The last commit when the plan was made."""

    @property
    def source(self) -> str:
        return self.before.contract.source


def with_history(store: Store, db: sql.Connection, plan: Plan) -> Plan:
    """Add what the later steps need from the ledger, so that they can run without its lock."""
    known = [target.batch for target in plan.targets if target.batch.commit]
    records = reports.records(db, known)
    targets = [
        replace(
            target,
            record=records.get(target.batch.batch),
            history=store.history.before(db, target.batch) if target.detect else (),
            earlier=_earlier_rows(db, target) if target.detect else None,
        )
        for target in plan.targets
    ]
    return replace(plan, targets=targets, last_commit=commits.last_commit(db))


def _earlier_rows(db: sql.Connection, target: Target) -> EarlierRows | None:
    """Look up a monitored batch's earlier state, or the landed batch that a table has corrected."""
    state = target.scan.slice.earlier if target.scan else None
    if target.batch.replaces and target.batch.from_table:
        landed = [old for old in batches.replaced_by(db, target.batch) if old.status == "landed"]
        for old in landed[-1:]:
            state = EarlierState(batch=old.batch, profiled_in=old.profiled_in, rewritten=True)
    if not state:
        return None
    batch = batches.get(db, state.batch).but(profiled_in=state.profiled_in)
    profile = profiles.of(db, [batch]).get(batch.batch, Profile())
    return EarlierRows(state, profile, reports.record(db, batch, state.profiled_in))
