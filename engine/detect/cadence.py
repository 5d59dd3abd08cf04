"""When a source's next batch is due."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median

ARRIVALS = 60
"""How many recent arrivals a cadence is learned from."""
_FEWEST_GAPS = 4
# Files loaded in one go are one arrival, and say nothing about a schedule.
_ONE_GO = timedelta(seconds=45)


@dataclass(frozen=True)
class Cadence:
    every: timedelta
    allowed: timedelta
    """The longest silence that is still ordinary."""
    declared: bool


def cadence_of(declared: timedelta | None, arrivals: Sequence[datetime]) -> Cadence | None:
    """None while there are too few arrivals to tell."""
    if declared:
        return Cadence(declared, declared * 1.25, declared=True)
    gaps = sorted(gap for a, b in pairwise(sorted(arrivals)) if (gap := b - a) >= _ONE_GO)
    if len(gaps) < _FEWEST_GAPS:
        return None
    every = timedelta(seconds=median(gap.total_seconds() for gap in gaps))
    # A pause that recurs, such as a weekend, is ordinary. The single longest may be an outage.
    return Cadence(every, gaps[-2 if len(gaps) >= 12 else -1] + every / 2, declared=False)
