"""A load or an action, with all that follows its commit: waiting rows, copies and alerts."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from driftdesk.engine.alerts.send import send
from driftdesk.engine.inputs import delta
from driftdesk.engine.inputs.files import name_of
from driftdesk.engine.inputs.protocol import Cursor, Delivery, Input
from driftdesk.engine.ledger import cursors
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Action, Outcome
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.report import Report
from driftdesk.engine.model.values import Progress
from driftdesk.engine.ops.blocked import noting_blockage, record_blockages
from driftdesk.engine.ops.publish.follow import catch_up
from driftdesk.engine.pipeline.ingest import ingest
from driftdesk.engine.pipeline.receive import Arrival
from driftdesk.engine.triage.perform import perform
from driftdesk.engine.triage.waiting import replay_waiting
from driftdesk.engine.views.masking import mask_outcome, mask_report, sensitive_fields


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
        tell = arrival.on_progress or (lambda share: None)
        for done, delivery in enumerate(deliveries):

            def advance(read: float, done: int = done) -> None:
                tell((done + 0.9 * read) / len(deliveries))  # The rest is the commit.

            try:
                yield run_load(store, source, delivery, replace(arrival, on_progress=advance))
            except InputError as error:
                yield error


def run_load(store: Store, source: str, delivery: Delivery, arrival: Arrival) -> Report:
    with (
        noting_blockage(store, source, arrival.dry_run),
        delta.through_log(delivery, name_of(delivery.data, store.root)) as readable,
    ):
        report = ingest(store, source, readable, arrival)
    if not arrival.dry_run:
        if report.status == "landed":
            notes = replay_waiting(store, source, replace(arrival.author, quiet=arrival.backfill))
            report = report.but(findings=[*report.findings, *notes])
        record_blockages(store, loaded=source)
        catch_up(store)
        send(store)
    return mask_report(report, sensitive_fields(store, source))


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
