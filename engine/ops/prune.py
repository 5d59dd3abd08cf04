"""Retention: removing the old files and former quarantine rows that nothing open still needs."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import Field

from driftdesk.engine.detect.inputs import HISTORY
from driftdesk.engine.ledger import batches, commits, retention
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Author, Commit
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.sections import duration_of
from driftdesk.engine.model.values import Value
from driftdesk.engine.model.wording import counted
from driftdesk.engine.system import sql
from driftdesk.engine.system.failures import plain_errors
from driftdesk.engine.tables import standby


class Pruned(Value):
    source: str | None
    """None for archived files that never became a batch."""
    files: int = 0
    bytes: int = 0
    batches: list[str] = Field(default=[])
    """The batches that can no longer be rebuilt, repaired or replayed."""
    landed_rows: int = 0
    """How many landed rows those batches have. They stay in landing."""
    settled_rows: int = 0
    """Rows that had left quarantine, and were kept for undo."""
    kept_open: list[str] = Field(default=[])
    """Batches that are old enough, but still open."""


@dataclass(frozen=True)
class _Plan:
    batches: list[Batch]
    open: set[str]
    old: set[str]
    to_remove: dict[str, int]
    """The size of each file to remove, by hash."""
    released_before: datetime | None


def prune(
    store: Store,
    source: str | None,
    period: timedelta | None,
    author: Author,
    *,
    dry_run: bool,
) -> list[Pruned]:
    """Remove old archived files and former quarantine rows, of one source or of all.

    `period` overrides the retention periods in the settings.
    """
    periods = store.settings.retention
    files_before = _cutoff(period, periods.archive)
    released_before = _cutoff(period, periods.quarantine)
    if not (files_before or released_before):
        raise DriftdeskError(
            "No retention period is set. Use --older-than 90d, or [retention] in driftdesk.toml."
        )
    with plain_errors(), store.archive_lock(shared=False), store.session() as db:
        with store.writing(db, dry_run=dry_run):
            plan = _plan(store, db, source, files_before, released_before)
            sources = sorted({b.source for b in plan.batches if source in (None, b.source)})
            if source and not sources:
                store.contracts.load(source)
            sizes = dict(plan.to_remove)
            done = [_prune_source(commits.begin(db, name, author), plan, sizes) for name in sources]
            paths = [store.archive.path(digest) for digest in plan.to_remove]
            if files_before and not source and (strays := _strays(store, plan, files_before)):
                size = sum(path.stat().st_size for path in strays)
                done.append(Pruned(source=None, files=len(strays), bytes=size))
                summary = f"prune {counted(len(strays), 'file')} that never became a batch"
                commits.begin(db, "", author).finish("prune", summary)
                paths += strays
        # Only after the commit: a crash here leaves files for the next prune, not unexplained gaps.
        if not dry_run:
            for path in paths:
                path.unlink(missing_ok=True)
    return done


def _cutoff(given: timedelta | None, setting: str | None) -> datetime | None:
    period = duration_of(setting) if given is None and setting else given
    return None if period is None else datetime.now(UTC) - min(period, timedelta(days=365_000))


def _plan(
    store: Store,
    db: sql.Connection,
    source: str | None,
    files_before: datetime | None,
    released_before: datetime | None,
) -> _Plan:
    all_batches = batches.find(db)
    still_open = retention.open_batches(db)
    old = retention.batches_older_than(db, files_before) if files_before else set()
    expired = old - still_open
    # Batches with the same bytes share one file.
    needed = _hashes(
        b for b in all_batches if b.batch not in expired or source not in (None, b.source)
    )
    paths = {digest: store.archive.path(digest) for digest in _hashes(all_batches) - needed}
    to_remove = {digest: path.stat().st_size for digest, path in paths.items() if path.exists()}
    return _Plan(all_batches, still_open, old, to_remove, released_before)


def _hashes(some: Iterable[Batch]) -> set[str]:
    return {file.hash for batch in some for file in batch.files}


def _prune_source(commit: Commit, plan: _Plan, uncounted: dict[str, int]) -> Pruned:
    """Record one source's pruning in the ledger, and return what it comes to.

    File sizes are taken out of `uncounted`, so that a file shared by two sources counts once.
    """
    db = commit.db
    own = [batch for batch in plan.batches if batch.source == commit.source]
    losing = [batch for batch in own if any(file.hash in plan.to_remove for file in batch.files)]
    sizes = [uncounted.pop(digest) for digest in _hashes(losing) if digest in uncounted]
    closed = [batch.batch for batch in own if batch.batch not in plan.open]
    released = retention.delete_left_quarantine(db, closed, plan.released_before)
    if losing or released:
        retention.mark_pruned(commit, [batch.batch for batch in losing], _forgotten(own, plan))
        standby.forget_withdrawn(db, commit.source, [batch.batch for batch in losing])
        archived = counted(len(losing), "batch", "batches")
        commit.finish(
            "prune", f"prune the files of {archived}, and {counted(released, 'old quarantine row')}"
        )
    return Pruned(
        source=commit.source,
        files=len(sizes),
        bytes=sum(sizes),
        batches=[batch.batch for batch in losing],
        landed_rows=sum(batch.rows.landed for batch in losing),
        settled_rows=released,
        kept_open=[b.batch for b in own if b.batch in plan.old and b.batch in plan.open],
    )


def _forgotten(own: list[Batch], plan: _Plan) -> list[str]:
    """List the old batches that are in the baseline of neither the next batch nor a kept one."""
    expired = plan.old - plan.open
    baseline: list[str] = []
    needed: set[str] = set()
    for batch in own:
        if batch.batch not in expired:
            needed.update(baseline[-HISTORY:])
        if batch.status == "landed":
            baseline.append(batch.batch)
    unneeded = expired - needed - set(baseline[-HISTORY:])
    return sorted(unneeded & {batch.batch for batch in own})


def _strays(store: Store, plan: _Plan, before: datetime) -> list[Path]:
    """List the old archived files that never became a batch, such as unreadable ones."""
    known = _hashes(plan.batches)
    return [
        path
        for path in store.archive.folder.glob(f"??/{'[0-9a-f]' * 64}")
        if path.name not in known and path.stat().st_mtime < before.timestamp()
    ]
