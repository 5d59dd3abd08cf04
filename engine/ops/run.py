"""A load or an action, with all that follows its commit: waiting rows, copies and alerts."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from itertools import groupby

from driftdesk.engine.alerts.send import send
from driftdesk.engine.detect import worker
from driftdesk.engine.inputs import delta
from driftdesk.engine.inputs.files import name_of
from driftdesk.engine.inputs.protocol import Cursor, Delivery, Input
from driftdesk.engine.ledger import cursors
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Action, Outcome
from driftdesk.engine.model.errors import DriftdeskError, InputError
from driftdesk.engine.model.report import Report
from driftdesk.engine.model.values import Progress
from driftdesk.engine.ops.blocked import noting_blockage, record_blockages
from driftdesk.engine.ops.publish.follow import catch_up
from driftdesk.engine.pipeline.ingest import ingest
from driftdesk.engine.pipeline.lookahead import Lookahead, is_small, looking_ahead
from driftdesk.engine.pipeline.receive import Arrival
from driftdesk.engine.system.failures import plain_errors
from driftdesk.engine.triage.perform import perform
from driftdesk.engine.triage.waiting import replay_waiting
from driftdesk.engine.views.masking import mask_outcome, mask_report, sensitive_fields

_AHEAD = 32
_WORTH_A_PROCESS = 10
"""A second process takes about as long to start as this many small files take to load."""
_TURN, _PAUSE = 1.0, 0.02
"""In seconds: how long a run of loads keeps the warehouse, and then leaves it to others."""


def run_loads(
    store: Store, source: str, input: Input, arrival: Arrival, spark: str | None
) -> Iterator[Report | InputError]:
    """Load all that an input offers. One delivery that cannot be read does not stop the others."""

    def reached(table: str) -> Cursor | None:
        with noting_blockage(store, source, arrival.dry_run), store.query() as db:
            return cursors.last(db, source, table)

    with input.open(reached) as deliveries, ExitStack() as stack:
        if spark:
            from driftdesk.engine.pipeline.spark.executor import connect

            arrival = replace(arrival, executor=stack.enter_context(connect(spark)))
        tell, done = arrival.on_progress or (lambda share: None), 0
        # The last tenth of a batch is its commit.
        arrival = replace(
            arrival, on_progress=lambda read: tell((done + 0.9 * read) / len(deliveries))
        )
        for small, run in groupby(deliveries, is_small):
            alike = list(run)
            sharing = small and len(alike) > 1 and not (spark or arrival.dry_run)
            load = _load_together if sharing else _load_apart
            for result in load(store, source, alike, arrival):
                done += 1
                yield result


def _load_apart(
    store: Store, source: str, deliveries: list[Delivery], arrival: Arrival
) -> Iterator[Report | InputError]:
    for delivery in deliveries:
        yield from _load_in_turns(store, source, [delivery], arrival, None)


def _load_together(
    store: Store, source: str, deliveries: list[Delivery], arrival: Arrival
) -> Iterator[Report | InputError]:
    worthwhile = len(deliveries) >= _WORTH_A_PROCESS and (os.cpu_count() or 1) > 1
    with worker.started() if worthwhile else nullcontext() as second:
        for start in range(0, len(deliveries), _AHEAD):
            some = deliveries[start : start + _AHEAD]
            with looking_ahead(store, source, [(each, arrival) for each in some], second) as ahead:
                yield from _load_in_turns(store, source, some, arrival, ahead)


def _load_in_turns(
    store: Store, source: str, deliveries: list[Delivery], arrival: Arrival, ahead: Lookahead | None
) -> Iterator[Report | InputError]:
    """Each is its own commit. With a lookahead, several share each turn at the warehouse."""
    waiting = list(deliveries)
    while waiting:
        results: list[Report | InputError] = []
        try:
            with (
                noting_blockage(store, source, arrival.dry_run),
                plain_errors(),
                store.warehouse.kept_open() if ahead else nullcontext(),
            ):
                ending = time.monotonic() + _TURN
                while waiting and not (results and time.monotonic() > ending):
                    try:
                        results.append(_load(store, source, waiting.pop(0), arrival, ahead))
                    except InputError as error:
                        results.append(error)
        except DriftdeskError:
            yield from _followed_up(store, source, results, arrival)  # These are committed.
            raise
        yield from _followed_up(store, source, results, arrival)
        if ahead and not store.warehouse.is_kept_open:
            time.sleep(_PAUSE)


def run_load(
    store: Store, source: str, delivery: Delivery, arrival: Arrival, ahead: Lookahead | None = None
) -> Report:
    [result] = _load_in_turns(store, source, [delivery], arrival, ahead)
    if isinstance(result, InputError):
        raise result
    return result


def _load(
    store: Store, source: str, delivery: Delivery, arrival: Arrival, ahead: Lookahead | None
) -> Report:
    with delta.through_log(delivery, name_of(delivery.data, store.root)) as readable:
        report = ingest(store, source, readable, arrival, ahead)
    if report.status != "landed" or arrival.dry_run:
        return report
    notes = replay_waiting(store, source, replace(arrival.author, quiet=arrival.backfill))
    return report.but(findings=[*report.findings, *notes])


def _followed_up(
    store: Store, source: str, results: list[Report | InputError], arrival: Arrival
) -> list[Report | InputError]:
    """The warehouse is closed by now, as what follows can wait on the network."""
    if not any(isinstance(each, Report) for each in results):
        return results
    if not arrival.dry_run:
        record_blockages(store, loaded=source)
        catch_up(store)
        send(store)
    sensitive = sensitive_fields(store, source)
    return [mask_report(each, sensitive) if isinstance(each, Report) else each for each in results]


def run_action(
    store: Store,
    action: Action,
    why: str | None,
    dry_run: bool,
    previewed: Outcome | None,
    on_progress: Progress | None,
) -> Outcome:
    from driftdesk.engine.monitor.actions import monitored, perform_in_place

    token = previewed.token if previewed else None
    if found := monitored(store, action):
        done = perform_in_place(store, *found, action, Author(why), dry_run=dry_run, token=token)
    else:
        done = perform(
            store, action, Author(why), dry_run=dry_run, token=token, on_progress=on_progress
        )
    if not dry_run:
        if done.gained("landed") > 0:
            replay_waiting(store, done.source, Author())
        catch_up(store)
        send(store)
    return mask_outcome(done, sensitive_fields(store, done.source))
