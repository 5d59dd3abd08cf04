"""Step 1, receive: archive a delivery, and describe the batch that it would be."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from driftdesk.engine.gate.run import Part
from driftdesk.engine.inputs import delta, names
from driftdesk.engine.inputs.archive import Archive
from driftdesk.engine.inputs.files import fetch, files_in, name_of, path_of
from driftdesk.engine.inputs.memory import Unarchived, is_stream, write_rows
from driftdesk.engine.inputs.protocol import Delivery
from driftdesk.engine.ledger.batches import FOUND, ORIGIN, PROMPTED, ArchivedFile, Batch
from driftdesk.engine.model.times import time_in_name
from driftdesk.engine.model.urls import is_url
from driftdesk.engine.pipeline.executor import Executor, Judged, LocalExecutor
from driftdesk.engine.pipeline.plan import Options
from driftdesk.engine.system import sql


@dataclass(frozen=True)
class Arrival(Options):
    """How a delivery comes in: the options of `ingest`."""

    at: datetime | None = None
    id: str | None = None
    replaces: str | None = None
    backfill: bool = False
    control: Mapping[str, object] = field(default_factory=dict)
    """The producer's totals, by the name of their check."""
    on_judged: Callable[[sql.Connection, Judged], None] | None = None
    """Is shown the batch's rows once they are decided on, while they can still be read."""


@dataclass(frozen=True)
class Received:
    batch: Batch
    """The batch that it would be, which has no number or commit yet."""
    parts: list[Part]
    undated: bool
    """Whether it is a backfill that only its rows or its folder can date."""


@contextmanager
def receive(
    source: str, delivery: Delivery, arrival: Arrival, archive: Archive | None, workspace: Path
) -> Iterator[Received]:
    """Archive the delivery's files. With no archive, they are read where they lie."""
    path = name_of(delivery.data, workspace)
    name, now = delivery.name or path_of(delivery.data, workspace), datetime.now(UTC)
    dated = time_in_name(names.base(name)) if arrival.backfill else None
    at = arrival.at or delivery.period or dated
    with tempfile.TemporaryDirectory(prefix="driftdesk-") as scratch:
        rows = delivery.data.rows if isinstance(delivery.data, Unarchived) else None
        kept = _keep(delivery.data, path, arrival.executor, archive, Path(scratch))
        hashes = [digest for _, digest, _ in kept]
        digest = hashlib.sha256(" ".join(hashes).encode()).hexdigest() if kept[1:] else hashes[0]
        batch = Batch(
            batch="this batch",
            source=source,
            name=name,
            hash=digest,
            delivery=declared_identity(delivery, arrival) or f"{digest}:{name or ''}",
            files=[ArchivedFile(name=label, hash=digest) for label, digest, _ in kept],
            arrived_at=at or now,
            timed=not arrival.backfill and bool(arrival.at or not delivery.period),
            received_at=now,
            period=delivery.period or names.period_of(name, now),
            context={ORIGIN: list(delivery.table or [name or ""])},
        )
        if arrival.backfill or (arrival.replaces and not delivery.version):
            batch = batch.but(context=batch.context | {PROMPTED: True})
        if delivery.arrived_at:
            batch = batch.but(context=batch.context | {FOUND: True})
        parts = [Part(path, label, rows=rows) for label, _, path in kept]
        yield Received(batch, parts, arrival.backfill and not at)


@contextmanager
def receive_sample(source: str, sample: Delivery, workspace: Path) -> Iterator[Received]:
    with (
        delta.through_log(sample, path_of(sample.data, workspace)) as delivery,
        receive(source, delivery, Arrival(), None, workspace) as received,
    ):
        yield received


def declared_identity(delivery: Delivery, arrival: Arrival) -> str | None:
    """Return what identifies a delivery in place of its hash, if anything does."""
    own = f"{delivery.name} {delivery.version}" if delivery.version else arrival.id
    own = own or delivery.id
    return f"id:{own}" if own else None


def _keep(
    data: Any, name: str | None, executor: Executor, archive: Archive | None, scratch: Path
) -> list[tuple[str, str, Path]]:
    """Archive the data, and return each file's name, its hash, and where to read it from."""
    if isinstance(data, Unarchived):
        return [("the table", "", scratch)]
    is_path = isinstance(data, str | os.PathLike)
    found = fetch(data, scratch) if is_url(data) else files_in(Path(data)) if is_path else []
    if found and found[0][1].is_file():
        # A copy in this machine's scratch folder is out of a cluster's reach.
        keeper = LocalExecutor() if is_url(data) else executor
        kept = keeper.archive([path for _, path in found], archive)
        labels = [names.of_part(name or "", relative) for relative, _ in found]
        return [(label, *file) for label, file in zip(labels, kept, strict=True)]
    # A stream or a pipe can be read only once, so even a check needs a copy.
    label, copies = name or "the input", archive or Archive(scratch)
    if not is_path and not is_stream(data):
        write_rows(data, scratch / "rows")
        label, data, is_path = "the table", scratch / "rows", True
    with Path(data).open("rb") if is_path else nullcontext(data) as stream:
        digest = copies.keep(stream)
    return [(label, digest, copies.path(digest))]
