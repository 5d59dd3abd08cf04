"""The one loop over an input, which `ingest`, `monitor` and `watch` all run."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeAlias

from driftdesk.engine.gate.many import SMALL_BYTES
from driftdesk.engine.inputs.protocol import Bookmark, Checkpoint, Delivery, Input
from driftdesk.engine.ledger import positions
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.report import Report
from driftdesk.engine.pipeline.departures import Departures, commit_departures
from driftdesk.engine.pipeline.ingest import ingest
from driftdesk.engine.pipeline.receive import Arrival
from driftdesk.engine.pipeline.standing import keep_incident
from driftdesk.engine.system.failures import plain_errors

if TYPE_CHECKING:
    from driftdesk.engine.pipeline.table_changes import TableChanges

AnyInput: TypeAlias = "Input[Delivery | TableChanges | Departures]"
Item: TypeAlias = "Delivery | TableChanges | Departures | Checkpoint"
Result: TypeAlias = Report | Outcome | InputError

_NO_BATCH = (Checkpoint, Departures)
_TURN_SECONDS = 1.0
"""How long a run of small batches keeps the warehouse before other commands get their turn."""
_PAUSE_SECONDS = 0.02


def load(
    store: Store,
    source: str,
    input: AnyInput,
    arrival: Arrival,
    after_batch: Callable[[Report], Report] = lambda report: report,
) -> Iterator[list[Result]]:
    """Poll the input, and commit each thing that it yields.

    Opening the warehouse costs more than a small batch does, so several share a turn at it. The
    results are yielded after each turn, when the warehouse is free again.
    """

    def position(kind: str) -> dict[str, Bookmark]:
        with store.query() as db:
            return positions.read(db, source, kind)

    turn, done = _Turn(store), 0
    with closing(input.poll(position)) as polled, closing(turn):
        try:
            item = next(polled, None)
            while item is not None:
                shares = is_small(item) and not arrival.dry_run
                if not shares:
                    yield from turn.end()
                remaining = 0 if isinstance(item, _NO_BATCH) else item.remaining
                try:
                    if shares:
                        # Another database can keep us waiting, so that comes before the turn.
                        arrival.copies.for_checks(store, store.contracts.load(source).contract)
                        turn.begin()
                    for result in _commit(store, source, item, _paced(arrival, done, remaining)):
                        turn.results.append(
                            after_batch(result) if isinstance(result, Report) else result
                        )
                except Exception as error:
                    yield from turn.end()
                    item = polled.throw(error)
                    continue
                finally:
                    done += not isinstance(item, _NO_BATCH)
                if not (shares and remaining) or turn.is_over:
                    yield from turn.end(pause=shares and remaining > 0)
                item = next(polled, None)
        except StopIteration:  # The input caught an error, and had nothing more to yield.
            pass
        except Exception:
            yield from turn.end()  # These are committed.
            raise
        yield from turn.end()


def _commit(store: Store, source: str, item: Item, arrival: Arrival) -> list[Result]:
    if isinstance(item, Delivery):
        return [ingest(store, source, item, arrival)]
    if isinstance(item, Departures):
        return [*commit_departures(store, source, item, arrival)]
    if not isinstance(item, Checkpoint):
        from driftdesk.engine.pipeline.table_changes import commit_changes

        return [*commit_changes(store, item, arrival)]
    if (item.bookmarks or item.incident_kind) and not arrival.dry_run:
        with store.session() as db, store.writing(db):
            positions.save(db, source, item.bookmarks)
            if item.incident_kind:
                keep_incident(db, source, item.incident_kind, item.finding, item.log_as)
    return [item.error] if item.error else [*item.skipped]


def is_small(item: Item) -> bool:
    """Tell whether an item takes so little time that the warehouse can stay open meanwhile."""
    size = None if isinstance(item, _NO_BATCH) else item.size
    return size is not None and size <= SMALL_BYTES


def _paced(arrival: Arrival, done: int, remaining: int) -> Arrival:
    """Turn the progress of one batch into that of the run. Its last tenth is its commit."""
    if not (tell := arrival.on_progress):
        return arrival
    total = done + 1 + remaining
    return replace(arrival, on_progress=lambda read: tell((done + 0.9 * read) / total))


@dataclass
class _Turn:
    """A stretch of time in which the warehouse stays open, with the results of its commits."""

    store: Store
    results: list[Result] = field(default_factory=list)
    _locks: ExitStack = field(default_factory=ExitStack)
    _ends_at: float | None = None

    def begin(self) -> None:
        if self._ends_at is None:
            with plain_errors():
                # A prune takes the two locks in this order too.
                self._locks.enter_context(self.store.archive_lock(shared=True))
                self._locks.enter_context(self.store.warehouse.kept_open())
            self._ends_at = time.monotonic() + _TURN_SECONDS

    @property
    def is_over(self) -> bool:
        return self._ends_at is None or time.monotonic() > self._ends_at

    def close(self) -> None:
        self._ends_at = None
        with plain_errors():
            self._locks.close()

    def end(self, *, pause: bool = False) -> Iterator[list[Result]]:
        """Free the warehouse, and yield the results if there are any."""
        self.close()
        results, self.results = self.results, []
        if results:
            yield results
        if pause:
            time.sleep(_PAUSE_SECONDS)
