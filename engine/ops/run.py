"""A load or an action, with all that follows its commit: waiting rows, copies and alerts."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from driftdesk.engine.alerts.send import send
from driftdesk.engine.gate.run import Part
from driftdesk.engine.inputs.files import Files, name_of
from driftdesk.engine.inputs.protocol import Data, Delivery
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Action, Outcome, Undo
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.report import Report
from driftdesk.engine.ops.blocked import noting_blockage, record_blockages
from driftdesk.engine.ops.overdue import review_deadlines
from driftdesk.engine.ops.publish.follow import catch_up
from driftdesk.engine.ops.waiting import replay_waiting
from driftdesk.engine.pipeline.executor import Executor
from driftdesk.engine.pipeline.load import AnyInput, Result, is_small, load
from driftdesk.engine.pipeline.plan import Options
from driftdesk.engine.pipeline.receive import Arrival
from driftdesk.engine.system.failures import plain_errors
from driftdesk.engine.views.masking import mask_outcome, mask_report, sensitive_fields


def run_input(
    store: Store, source: str, input: AnyInput, arrival: Arrival, spark: str | None = None
) -> Iterator[Result]:
    """Load all that an input offers, and yield each result, masked."""

    def release_waiting(report: Report) -> Report:
        if report.status not in ("landed", "observed") or arrival.dry_run:
            return report
        notes = replay_waiting(store, source, replace(arrival.author, quiet=arrival.backfill))
        return report.but(findings=[*report.findings, *notes])

    with noting_blockage(store, source, arrival.dry_run), plain_errors(), ExitStack() as stack:
        arrival = replace(arrival, executor=_executor(store, input, arrival, spark, stack))
        # Between turns the warehouse is closed, as what follows can wait on the network.
        for results in load(store, source, input, arrival, release_waiting):
            if not arrival.dry_run:
                if any(isinstance(result, Outcome) for result in results):  # A patch has run.
                    replay_waiting(store, source, arrival.author)
                loaded = any(isinstance(result, Report) for result in results)
                record_blockages(store, loaded=source if loaded else None)
                catch_up(store)
                send(store)
            yield from _masked(store, source, results)


def _executor(
    store: Store, input: AnyInput, arrival: Arrival, spark: str | None, stack: ExitStack
) -> Executor:
    """Choose where the gate runs. What that starts is ended by the `stack`."""
    if spark:
        from driftdesk.engine.pipeline.spark.executor import connect

        return stack.enter_context(connect(spark))
    if isinstance(input, Files) and len(input.given) > 1 and not arrival.dry_run:
        from driftdesk.engine.pipeline.prefetch import FEWEST_FILES, PrefetchingExecutor

        small = [
            Part(Path(data).absolute(), name_of(data, store.root) or "")
            for data in input.in_order(input.given)
            if isinstance(data, str | os.PathLike) and is_small(Delivery(data))
        ]
        if len(small) >= FEWEST_FILES and (os.cpu_count() or 1) > 1:
            return stack.enter_context(closing(PrefetchingExecutor(small)))
    return arrival.executor


def _masked(store: Store, source: str, results: list[Result]) -> Iterator[Result]:
    if all(isinstance(result, InputError) for result in results):
        yield from results
        return
    sensitive = sensitive_fields(store, source)
    for result in results:
        if isinstance(result, Report):
            yield mask_report(result, sensitive)
        else:
            yield mask_outcome(result, sensitive) if isinstance(result, Outcome) else result


def run_load(store: Store, source: str, data: Data, arrival: Arrival) -> Report:
    """Load one file, folder or frame. Raises InputError if it cannot be read."""
    [result] = run_input(store, source, Files([data], expand_globs=False), arrival)
    if isinstance(result, InputError):
        raise result
    assert isinstance(result, Report)
    return result


def run_action(
    store: Store, action: Action, options: Options, previewed: Outcome | None
) -> Outcome:
    """Carry out an action, and return its outcome, masked."""
    from driftdesk.engine.triage.perform import perform

    done = perform(store, action, options, previewed.token if previewed else None)
    if not options.dry_run:
        lost = [each.report.batch or "" for each in done.batches if each.gained("landed") < 0]
        if lost or done.gained("landed") > 0 or done.landed_diff.changed:
            replay_waiting(store, done.source, replace(options.author, why=None), lost)
        review_deadlines(store, done.source, after_undo=isinstance(action, Undo))
        catch_up(store)
        send(store)
    return mask_outcome(done, sensitive_fields(store, done.source))
