"""Work on the next small deliveries of a source, done ahead of their turn.

They are archived and validated together, and each is diagnosed while the one before it commits.
A result is used only if the delivery's own turn asks for just the same work.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from driftdesk.engine.detect.inputs import Observed
from driftdesk.engine.detect.stats.evidence import Evidence, gather
from driftdesk.engine.detect.worker import Worker
from driftdesk.engine.gate.run import Gate, GateResult, Part
from driftdesk.engine.gate.together import SMALL, Job, Together, together
from driftdesk.engine.inputs.protocol import Delivery
from driftdesk.engine.inputs.stamps import stamp_of
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import Report
from driftdesk.engine.pipeline.analyse import Validated, newest_event, observed_in
from driftdesk.engine.pipeline.executor import LocalExecutor, LocalOutput, Output
from driftdesk.engine.pipeline.receive import Arrival, Received, receive
from driftdesk.engine.system import sql

_Prepared: TypeAlias = tuple[Batch, Observed, Evidence]


def is_small(delivery: Delivery) -> bool:
    path = Path(delivery.data) if isinstance(delivery.data, str | os.PathLike) else None
    return bool(path and path.is_file() and path.stat().st_size <= SMALL)


def _stamp(delivery: Delivery) -> str:
    assert isinstance(delivery.data, str | os.PathLike)
    return stamp_of(Path(delivery.data))


@dataclass
class Lookahead(LocalExecutor):
    store: Store
    source: str
    loads: Sequence[tuple[Delivery, Arrival]]
    shared: Together
    worker: Worker | None
    _jobs: list[tuple[Received, Job]] = field(default_factory=list)
    _results: dict[int, GateResult] = field(default_factory=dict)
    _ready: dict[int, _Prepared] = field(default_factory=dict)
    """Both by position in `_jobs`."""
    _turn: int = 0

    @cached_property
    def _received(self) -> dict[int, tuple[str, Received]]:
        """By the delivery's `id`."""
        found = {}
        for delivery, arrival in self.loads:
            # What is wrong with a delivery is reported when its own turn comes.
            with suppress(DriftdeskError, OSError):
                stamp, store = _stamp(delivery), self.store
                with receive(self.source, delivery, arrival, store.archive, store.root) as received:
                    found[id(delivery)] = stamp, received
        return found

    def received(self, delivery: Delivery) -> Received | None:
        """None where the file has changed since it was archived."""
        stamp, received = self._received.get(id(delivery), ("", None))
        return received if stamp == _stamp(delivery) else None

    def validate(
        self, store: Store, db: sql.Connection, gate: Gate, parts: list[Part]
    ) -> AbstractContextManager[Output]:
        plain = replace(gate, on_progress=None)
        if not self._jobs:
            self._jobs = [(each, Job(plain, each.parts)) for _, each in self._received.values()]
            self.shared.run(db, [job for _, job in self._jobs])
        same = (n for n, (_, j) in enumerate(self._jobs) if j.parts is parts and j.gate == plain)
        self._turn = next(same, len(self._jobs))
        if not (output := self._output(db, self._turn)):
            return super().validate(store, db, gate, parts)
        if gate.on_progress:
            gate.on_progress(1)
        return nullcontext(output)

    def go_on(self, commit: Commit, current: Validated, report: Report) -> None:
        """Start on the next batch, whose history is known now that this one is decided."""
        assert current.analysis
        analysis = current.analysis
        self._results.pop(self._turn, None)
        self._ready.pop(self._turn, None)
        self.store.history.add(
            current.batch.but(reported_in=commit.number),
            analysis.observed.profile,
            analysis.diagnosis.evidence,
            report.findings,
        )
        if not (self.worker and self.worker.is_ready()):
            return
        # Not on the commit's connection, where a metric that fails would end the transaction.
        with self.store.session() as db:
            if following := self._prepared(db, current, self._turn + 1):
                batch, observed, evidence = following
                self.worker.begin(observed, self.store.history.before(commit.db, batch), evidence)
            self._prepared(db, current, self._turn + 2)  # Now, so that the worker need not wait.

    def _prepared(self, db: sql.Connection, like: Validated, position: int) -> _Prepared | None:
        if position in self._ready or not (output := self._output(db, position)):
            return self._ready.get(position)
        received = self._jobs[position][0]
        batch = received.batch
        if received.undated and (newest := newest_event(like.contract, output.result)):
            batch = batch.but(arrived_at=newest)
        observed = observed_in(db, replace(like, batch=batch, output=output))
        self._ready[position] = batch, observed, gather(observed)
        return self._ready[position]

    def _output(self, db: sql.Connection, position: int) -> LocalOutput | None:
        if position >= len(self._jobs) or not self.shared.has(job := self._jobs[position][1]):
            return None
        if position not in self._results:
            self._results[position] = self.shared.result(db, job)
        return LocalOutput(job.gate, list(job.parts), self._results[position])


@contextmanager
def looking_ahead(
    store: Store,
    source: str,
    loads: Sequence[tuple[Delivery, Arrival]],
    worker: Worker | None = None,
) -> Iterator[Lookahead]:
    with store.archive_lock(shared=True), together() as shared:
        yield Lookahead(store, source, loads, shared, worker)
