"""Cutting a topic's log into batches, in the same places whenever it is read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftdesk.engine.inputs.topic_log import CLOCK

_MOST_BYTES = 64 * 2**20


def has_time(messages: pa.Table) -> bool:
    """Tell whether any of these messages has a time that is neither missing nor in the future."""
    times = messages["time"].cast(pa.int64()).fill_null(0).to_numpy()
    return bool(((times > 0) & (times <= messages[CLOCK].to_numpy())).any())


@dataclass(frozen=True)
class Cut:
    """The messages for one batch. Times are in milliseconds."""

    messages: pa.Table
    window_end: int
    is_full: bool = False
    """Whether it has reached the cap on size, and the window has more."""


@dataclass
class Cutter:
    length: int
    most_messages: int
    reached_end: bool = False
    """Whether it has seen all of the log."""
    _window_end: int = 0
    _pieces: list[pa.Table] = field(default_factory=list)
    _messages: int = 0
    _bytes: int = 0

    def cuts(self, log: Iterable[pa.Table], closed_by: float) -> Iterator[list[Cut]]:
        """Yield the batches that each part of the log completes, up to a window that ends later."""
        for messages in log:
            found = []
            while len(messages):
                end = (messages[CLOCK][0].as_py() // self.length + 1) * self.length
                # Messages with no usable time say nothing of a window, so they join the next.
                if end > self._window_end and any(map(has_time, self._pieces)):
                    found.append(self.rest())
                if end > closed_by:
                    yield found
                    return
                self._window_end = end
                own = int(np.searchsorted(messages[CLOCK].to_numpy(), end))
                taken = self._take(messages.slice(0, own))
                if taken < own:
                    found.append(self.rest(is_full=True))
                messages = messages.slice(taken)
            yield found
        self.reached_end = True

    @property
    def has_rest(self) -> bool:
        return bool(self._pieces)

    def rest(self, *, is_full: bool = False) -> Cut:
        """Make a batch of the messages since the last one."""
        cut = Cut(pa.concat_tables(self._pieces), self._window_end, is_full)
        self._pieces, self._messages, self._bytes = [], 0, 0
        return cut

    def _take(self, messages: pa.Table) -> int:
        """Add as many of these as the caps allow, and return how many that is."""
        sizes = pc.binary_length(messages["value"]).fill_null(0).to_numpy()
        before = self._bytes + np.append(0, np.cumsum(sizes))
        room = int(np.searchsorted(before[:-1], _MOST_BYTES))
        if taken := min(room, self.most_messages - self._messages):
            self._pieces.append(messages.slice(0, taken))
            self._messages, self._bytes = self._messages + taken, int(before[taken])
        return taken
