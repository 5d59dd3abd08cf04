"""Which of another source's batches a batch is held against.

Periods decide where both have one. Otherwise only the times of arrival can.

A batch's period is the date in its name, else its newest event, else its arrival. It sees the last
snapshot dated by then, or the first if all are later. Undated snapshots go by their arrival, and
one that comes up to 12 hours after a batch can still clear it.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from driftdesk.engine.ledger.batches import Batch, Timing

LATE = timedelta(hours=12)
"""A batch with no period that comes this soon after one that waits is taken to be late for it."""
ON_TIME = timedelta(days=2)
"""A day's batch that comes the next day is this close to the start of its period."""


def known_by(batch: Batch, as_of: datetime, theirs: Sequence[Timing]) -> list[Timing]:
    """Return those of their batches that are not from this one's future, oldest first.

    `as_of` is the time that the batch's data is for.
    """

    def is_known(other: Timing) -> bool:
        if other.period:
            return other.period <= as_of
        awaited = 0 < batch.commit < other.commit
        return other.arrived_at <= batch.arrived_at + (LATE if awaited else timedelta())

    known = sorted(filter(is_known, theirs), key=order)
    if batch.arrived_at - as_of <= ON_TIME:
        return known
    # Old data meets what had come by its own day, if the other source goes back so far.
    then = [other for other in known if other.period or other.arrived_at.date() <= as_of.date()]
    return then or known


def same_delivery(
    batch: Batch, previous: Timing | None, theirs: Sequence[Timing]
) -> list[list[Timing]]:
    """Return each set of their batches that may hold the same data, the likeliest first.

    `previous` is the batch's own forerunner. There is no such set while the other source is late.
    """
    if batch.period and all(other.period for other in theirs):
        same = [other for other in theirs if other.period == batch.period]
        return [same] if same else []

    def gap(other: Timing) -> timedelta:
        return abs(other.arrived_at - batch.arrived_at)

    def went_with_previous(other: Timing) -> bool:
        nearer = previous is not None and abs(other.arrived_at - previous.arrived_at) < gap(other)
        return nearer and gap(other) > LATE

    ordered = sorted(theirs, key=lambda other: (other.arrived_at, other.commit))
    before = [other for other in ordered if other.arrived_at <= batch.arrived_at][-1:]
    after = [other for other in ordered if other.arrived_at > batch.arrived_at][:1]
    options = sorted([*(b for b in before if not went_with_previous(b)), *after], key=gap)
    return [[other] for other in options if other is options[0] or gap(other) <= LATE]


def order(batch: Timing) -> tuple[object, ...]:
    return batch.period or batch.arrived_at, batch.arrived_at, batch.commit
