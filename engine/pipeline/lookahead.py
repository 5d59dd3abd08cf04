"""An executor for a run of deliveries, which validates the next small ones along with this one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from driftdesk.engine.gate.run import Gate, Part
from driftdesk.engine.gate.together import SMALL, Job, Together, together
from driftdesk.engine.inputs.protocol import Delivery
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.pipeline.executor import LocalExecutor, LocalOutput, Output
from driftdesk.engine.pipeline.receive import Arrival, receive
from driftdesk.engine.system import sql


def is_small(delivery: Delivery) -> bool:
    path = Path(delivery.data) if isinstance(delivery.data, str | os.PathLike) else None
    return bool(path and path.is_file() and path.stat().st_size <= SMALL)


@dataclass
class Lookahead(LocalExecutor):
    """Results are found by the archive's name for the content, so a file that changes misses."""

    deliveries: Sequence[Delivery]
    shared: Together
    jobs: list[Job] = field(default_factory=list)

    def validate(
        self, store: Store, db: sql.Connection, gate: Gate, parts: list[Part]
    ) -> AbstractContextManager[Output]:
        tell, gate = gate.on_progress, replace(gate, on_progress=None)
        if not self.jobs:
            self.jobs = [Job(gate, each) for each in self._archived(store, gate.contract.source)]
            self.shared.run(db, self.jobs)
        same = (job for job in self.jobs if job.parts == parts and job.gate == gate)
        result = self.shared.result(db, next(same, Job(gate, parts)))
        if tell:
            tell(1)
        return nullcontext(LocalOutput(gate, parts, result))

    def _archived(self, store: Store, source: str) -> Iterator[list[Part]]:
        for delivery in self.deliveries:
            # What is wrong with a delivery is reported when its own turn comes.
            with (
                suppress(DriftdeskError, OSError),
                receive(source, delivery, Arrival(), store.archive, store.root) as received,
            ):
                yield received.parts


@contextmanager
def looking_ahead(store: Store, deliveries: Sequence[Delivery]) -> Iterator[Lookahead]:
    with store.archive_lock(shared=True), together() as shared:
        yield Lookahead(deliveries, shared)
