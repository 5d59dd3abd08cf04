"""Opening the incidents that no ingest can raise, and doing what else falls due with time."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from datetime import UTC, datetime
from typing import TypeVar

from driftdesk.engine.alerts.send import send
from driftdesk.engine.ledger import commits, incidents
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import Report
from driftdesk.engine.ops.blocked import record_blockages
from driftdesk.engine.ops.publish.follow import catch_up
from driftdesk.engine.ops.review import review_migrated_sources
from driftdesk.engine.pipeline.timeliness import KINDS, Timeliness, keep_incidents, raised_by_clock
from driftdesk.engine.system import sql
from driftdesk.engine.views.status import timeliness_in

Result = TypeVar("Result")


def run_due_tasks(
    store: Store, arriving: Set[str] = frozenset(), *, check_copies: bool = False
) -> None:
    """Open incidents for overdue sources, then publish and send alerts.

    A source in `arriving` has a file on its way in, and is not counted as overdue.
    """
    if store.warehouse.writable:
        review_migrated_sources(store)
        record_blockages(store)
        _raise_overdue(store, lambda source: source not in arriving)
        catch_up(store, check=check_copies)
        send(store)


def noticing_silence(store: Store, source: str, results: Iterable[Result]) -> Iterator[Result]:
    """Pass on what a look at a table finds. Only one that finds no batch can make it overdue."""
    arrived = False
    for result in results:
        arrived = arrived or (isinstance(result, Report) and result.status != "skipped")
        yield result
    if _raise_overdue(store, lambda other: other == source, () if arrived else KINDS):
        send(store)


def review_deadlines(store: Store, source: str, *, after_undo: bool) -> None:
    """Resolve what an action has made timely, as a longer `cadence` does. An undo can reopen it."""
    opening: list[str] = []
    if after_undo:
        with store.query() as db:
            opening += raised_by_clock(incidents.resolved(db, source))
    _raise_overdue(store, lambda other: other == source, opening)


def _raise_overdue(
    store: Store, wanted: Callable[[str], bool], opening: Sequence[str] = KINDS
) -> bool:
    """Open or resolve the incidents of these sources' deadlines, and say if any had to be."""

    def out_of_step(db: sql.Connection) -> Iterator[tuple[str, Timeliness]]:
        now, unresolved = datetime.now(UTC), incidents.find(db)
        if not (opening or raised_by_clock(unresolved)):
            return
        for source, timeliness in timeliness_in(store, db, wanted).items():
            own = [incident for incident in unresolved if incident.source == source]
            if not timeliness.agrees_with(own, now, opening=opening):
                yield source, timeliness

    with store.session() as db:
        with store.reading(db):
            if not any(out_of_step(db)):
                return False
        with store.writing(db):  # A batch may have arrived since, so look again.
            for source, timeliness in out_of_step(db):
                commit = commits.begin(db, source, Author())
                changes = keep_incidents(commit, timeliness, opening=opening)
                commit.finish("overdue", "; ".join(changes))
    return True
