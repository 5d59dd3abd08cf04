"""Ingesting a slice of the user's own table: a rerun takes it only if it is new or changed."""

from dataclasses import replace

from driftdesk.engine.inputs.database import Slice
from driftdesk.engine.ledger import batches
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import Report
from driftdesk.engine.pipeline.identity import skip_report
from driftdesk.engine.pipeline.ingest import Arrival, ingest


def ingest_slice(store: Store, source: str, rows: Slice, arrival: Arrival) -> Report:
    identity = f"{rows.name} {rows.digest}"
    with store.query() as db:
        where = "source = ? AND name = ? AND status <> 'retracted'"
        earlier = batches.find(db, where, source, rows.name)
        if same := [batch for batch in earlier if batch.delivery == f"id:{identity}"]:
            return skip_report(db, same[0], rows.name)
    live = sorted((b for b in earlier if b.status != "discarded"), key=lambda b: b.commit)
    described = replace(
        arrival,
        id=identity,
        name=rows.name,
        replaces=live[-1].batch if live else None,
        at=arrival.at or rows.at,
        timed=bool(arrival.at or not rows.at),
    )
    return ingest(store, source, rows, described)
