"""The transaction that a plan is committed in, and the order of its batches there."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from driftdesk.engine.ledger import batches, commits, contracts, monitors, moves, repairs, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Author, Commit
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import ConcurrentChange
from driftdesk.engine.model.report import STATES
from driftdesk.engine.pipeline import versions
from driftdesk.engine.pipeline.plan import Options, Plan
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.system import sql
from driftdesk.engine.tables import standby


@contextmanager
def committing(store: Store, db: sql.Connection, plan: Plan, options: Options) -> Iterator[Commit]:
    """Begin the plan's commit with its contract, its repairs and its patch.

    Raises ConcurrentChange if another command has outdated the plan.
    """
    source, author = plan.source, options.author
    if plan.report_only:
        # This needs no right to write, unless the tables must first follow a new contract.
        with store.reading(db):
            if contracts.head_hash(db, source) == plan.before.hash:
                yield commits.begin(db, source, author)
                return
    with store.writing(db, dry_run=options.dry_run):
        if versions.current(store, db, source, author).hash != plan.before.hash:
            raise ConcurrentChange
        if plan.before.contract.key or plan.after.contract.key:
            ensure_standby(store, db, source, author)
        commit = commits.begin(db, source, replace(author, quiet=author.quiet or plan.quiet))
        if commit.number != plan.last_commit + 1 and not plan.still_holds(db):
            raise ConcurrentChange
        if plan.after.hash != plan.before.hash:
            versions.publish(commit, plan.after, plan.edits)
        if plan.patch:
            done_in = commit.number if plan.patch_has_run else None
            patch = plan.patch if done_in else plan.patch.but(saved_in=commit.number)
            monitors.add_patch(db, source, patch, done_in)
        # In a monitored table, a repair counts only once its SQL has run.
        if plan.patch_has_run or not plan.table:
            for repair in plan.new_repairs:
                repairs.add(commit, repair)
            for number in plan.stopped_repairs:
                repairs.stop(commit, id=number)
            if plan.undoes:
                repairs.stop(commit, made_in=plan.undoes)
        yield commit
        if commit.contract_text and not options.dry_run:
            store.contracts.stage(source, commit.contract_text)


def ensure_standby(store: Store, db: sql.Connection, source: str, author: Author) -> None:
    """Give a keyed source its standby table, if it has none yet."""
    if standby.exists(db, source) or monitors.exists(db, source):
        return
    standby.create(db, source)
    if batches.last_loaded(db, source=source):
        from driftdesk.engine.pipeline.adoption import adopt_candidates

        adopt_candidates(store, db, source, author)


def in_turns(commit: Commit, validated: list[Validated]) -> Iterator[list[Validated]]:
    """Yield the targets in order, each as the turns before it have left its batch.

    Targets that cannot affect each other share a turn.
    """
    for turn in _independent_runs(validated):
        if not commit.steps:
            yield turn
            continue
        found = batches.find(commit.db, batch=[current.batch.batch for current in turn])
        now = {batch.batch: batch for batch in found}
        yield [
            _as_it_stands(commit, current, now[current.batch.batch])
            for current in turn
            if now[current.batch.batch].status != "retracted"  # A correction has replaced it.
        ]


def _independent_runs(validated: list[Validated]) -> Iterator[list[Validated]]:
    """Batches affect each other through their keys, their checks and their corrections."""
    run: list[Validated] = []
    keys: set[int] = set()
    for current in validated:
        compares = current.analysis or current.contract.checks or current.batch.replaces
        alone = compares or current.target.scan or len(validated) == 1
        own = set() if alone else set(current.index.key_hashes.tolist())
        if run and (alone or not keys.isdisjoint(own)):
            yield run
            run, keys = [], set()
        if alone:
            yield [current]
        else:
            run.append(current)
            keys |= own
    if run:
        yield run


def _as_it_stands(commit: Commit, validated: Validated, batch: Batch) -> Validated:
    """Update where the rows are, if an earlier batch has taken some of their keys."""
    target = validated.target
    if batch.batch not in commit.moved:
        return validated
    now = moves.states(commit.db, batch.batch)
    planned = np.isin(now.rows, moves.union(target.origins.values()))
    origins = {state: now.rows[planned & now.being(state)] for state in STATES}
    record = reports.record(commit.db, batch)
    return replace(validated, target=replace(target, batch=batch, origins=origins, record=record))
