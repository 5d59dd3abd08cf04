"""Taking one new batch through the steps, whether it was delivered or found in a table."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from functools import partial

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.many import Job
from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.gate.run import Gate, Part
from driftdesk.engine.inputs import controls, delta
from driftdesk.engine.inputs.files import path_of
from driftdesk.engine.inputs.names import time_in_path
from driftdesk.engine.inputs.protocol import Delivery
from driftdesk.engine.ledger import batches, contracts, monitors, positions, repairs
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.diff import LandedDiff
from driftdesk.engine.model.errors import DriftdeskError, InputError
from driftdesk.engine.model.report import LIVE, Report
from driftdesk.engine.model.wording import counted
from driftdesk.engine.pipeline import identity
from driftdesk.engine.pipeline.analyse import newest_event
from driftdesk.engine.pipeline.apply import Decision
from driftdesk.engine.pipeline.evidence import Case
from driftdesk.engine.pipeline.identity import AlreadyLoaded
from driftdesk.engine.pipeline.incidents import update_after_load
from driftdesk.engine.pipeline.overlaps import RowsOverlap
from driftdesk.engine.pipeline.plan import Options, Plan, Target
from driftdesk.engine.pipeline.receive import Arrival, declared_identity, receive
from driftdesk.engine.pipeline.steps import run_steps
from driftdesk.engine.system import sql
from driftdesk.engine.system.failures import plain_errors
from driftdesk.engine.tables.columns import columns_after
from driftdesk.engine.tables.diff import landed_diff


def ingest(store: Store, source: str, delivery: Delivery, arrival: Arrival) -> Report:
    """Archive a delivery and commit it as one batch, unless it has been loaded before."""
    store.refuse_newer_format()
    try:
        with delta.through_log(delivery, path_of(delivery.data, store.root)) as readable:
            return _ingest(store, source, readable, arrival)
    except AlreadyLoaded as known:
        if delivery.bookmarks and not arrival.dry_run:
            bookmarks = [replace(mark, batch=known.report.batch) for mark in delivery.bookmarks]
            with store.session() as db, store.writing(db):
                positions.save(db, source, bookmarks)
        return known.report


def _ingest(store: Store, source: str, delivery: Delivery, arrival: Arrival) -> Report:
    contract = store.contracts.load(source).contract  # Before a large file is copied for nothing.
    totals = controls.control_totals(contract, delivery.data, arrival.control)
    arrival = replace(arrival, at=arrival.at or delivery.arrived_at)
    if delivery.version:
        arrival = replace(arrival, replaces=_earlier_version(store, source, delivery, arrival))
    archive = None if arrival.dry_run else store.archive
    with (
        plain_errors(),
        nullcontext() if arrival.dry_run else store.archive_lock(shared=True),
        receive(source, delivery, arrival, archive, store.root) as received,
    ):
        batch = received.batch
        if totals:
            batch = batch.but(context=batch.context | {controls.CONTEXT: totals})
        if delivery.may_be_updates:
            batch = batch.but(context=batch.context | {batches.DELETED_ROWS: True})
        if delivery.copies:
            batch = batch.but(context=batch.context | {batches.COPIES: delivery.copies})
        if delivery.carried != 0:
            batch = batch.but(context=batch.context | {batches.CARRIED: delivery.carried})
        if received.undated:
            batch = _dated(batch, time_of_events(store, contract, received.parts, arrival))

        def make_plan(db: sql.Connection, overlaps: str | None = None) -> Plan:
            document = store.contracts.load(source)

            def identified(db: sql.Connection) -> tuple[Batch, Recipe]:
                path, contract = received.parts[0].path, document.contract
                given = (arrival.replaces, delivery.former_name, bool(delivery.id), overlaps)
                return _identify(Case(db, store.archive, batch, path, contract, *given), arrival)

            first = identified(db)
            target = Target(
                *first, parts=received.parts, bookmarks=delivery.bookmarks, taken=delivery.digests
            )
            return Plan(
                "ingest",
                document,
                document,
                [target],
                quiet=arrival.backfill,
                report_only=arrival.dry_run,
                still_holds=lambda db: identified(db) == first,
            )

        def finish(commit: Commit, plan: Plan, decisions: list[Decision]) -> Report:
            if arrival.on_judged and (judged := decisions[0].judged):
                arrival.on_judged(commit.db, judged)
            return finish_load(store, commit, plan, decisions)

        try:
            return run_steps(store, make_plan, finish, arrival)
        except RowsOverlap as found:
            # What it corrects decides its history and its repairs, so the steps start again.
            return run_steps(store, partial(make_plan, overlaps=found.batch), finish, arrival)


def _earlier_version(store: Store, source: str, delivery: Delivery, arrival: Arrival) -> str | None:
    """Name the batch that a delivery with a version corrects. A known version is not even read."""
    origin = list(delivery.table or [delivery.name or ""])
    with store.query() as db:
        known = declared_identity(delivery, arrival) or ""
        same = batches.find(db, source=source, delivery=known, status=(*LIVE, "discarded"))
        earlier = batches.namesakes(db, source, delivery.name, origin, delivery.former_name)[:1]
        same += [old for old in earlier if old.delivery.endswith(f" {delivery.version}")]
        if same and not arrival.on_judged:
            raise AlreadyLoaded(identity.skip_report(db, same[0], delivery.name))
    return earlier[0].batch if earlier else None


def _identify(case: Case, arrival: Arrival) -> tuple[Batch, Recipe]:
    """Find out which batch the new one corrects, if any, and which repairs apply to it."""
    db, batch = case.db, case.batch
    if monitors.exists(db, batch.source):
        raise DriftdeskError(
            f"{batch.source} is monitored, so its own loader fills it. Run `driftdesk monitor"
            f" {batch.source}`, or load this under another source."
        )
    # Most files resemble no earlier batch, which one query shows.
    if arrival.replaces or batch.origin[1:] or batches.any_resembles(db, batch):
        try:
            batch = identity.identify(case, keeps_its_time=bool(arrival.at))
        except AlreadyLoaded as known:
            if not arrival.on_judged:
                raise
            # Its rows are wanted all the same, and must not compete with their earlier selves.
            batch = batch.but(replaces=known.report.batch)
    applying = repairs.applying(repairs.recorded(db, batch.source), batch)
    columns = columns_after(contracts.models(db, batch.source).values()) if applying else {}
    return batch, Recipe.of(case.contract, applying, columns)


def time_of_events(
    store: Store, contract: Contract, parts: Sequence[Part], options: Options
) -> datetime | None:
    """Read a batch for its newest event, as its time decides which repairs and history apply."""
    if not contract.event_time:
        return None
    job = Job("undated", Gate(contract, limits=store.settings.limits), parts)
    with store.session() as db, options.executor.validate(store, db, [job]) as outputs:
        return newest_event(contract, next(outputs).result)


def _dated(batch: Batch, newest: datetime | None) -> Batch:
    if when := newest or time_in_path(batch.name):
        return batch.but(arrived_at=when)
    raise InputError(
        f"Cannot tell when {batch.name or 'the data'} arrived: its name has no date like"
        " 2025-03-04, and its rows have no event time. Set `event_time` in the contract, or use"
        " --at."
    )


def finish_load(store: Store, commit: Commit, plan: Plan, decisions: list[Decision]) -> Report:
    """Log the commit of a new batch, update the incidents, and return the batch's report."""
    new, *others = decisions
    assert new.record is not None and new.analysis is not None
    batch, report = new.batch, new.record.report
    if plan.report_only:
        moved = (move for decision in others for move in decision.moves)
        leaving = new.displaces + sum(len(move.rows) for move in moved if move.before == "landed")
        predicted = LandedDiff(entered=report.rows.landed, left=leaving)
        return report.but(batch=None).with_diff(predicted)
    profile, evidence = new.analysis.observed.profile, new.analysis.diagnosis.evidence
    store.history.add(batch.but(reported_in=commit.number), profile, evidence, report.findings)
    update_after_load(commit, plan.after.contract, report, replacing=bool(batch.replaces))
    if batch.observed:
        rows = counted(report.rows.landed, "row")
        commit.finish(plan.action, f"{batch.batch} observed: {rows} in {batch.name}")
        return report
    summary = f"{batch.batch} {report.status}: {counted(report.rows.read, 'row')}"
    if batch.name:
        summary += f" from {batch.name}"
    if report.rows.quarantined:
        summary += f", {report.rows.quarantined:,} quarantined"
    if batch.replaces:
        summary += f", to replace {batch.replaces}"
    diff = landed_diff(commit) if commit.left_landing else None
    if diff:
        summary += f"; in landing, {diff.describe()}"
    commit.finish(plan.action, summary, diff=diff or LandedDiff(entered=report.rows.landed))
    return report.with_diff(diff)
