"""Reading a topic's partitions as one log, in the order of the messages' times."""

import time
import zlib
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.read.messages import COLUMNS
from driftdesk.engine.system.kafka import Client

CLOCK = "clock"
"""The column of the time that places a message, in milliseconds: the latest in its partition so
far, so that a partition keeps its order. A time in the future does not count."""
_SKEW = 300_000
_AT_ONCE = 20_000
_MOST_WAITING = 64 * 2**20
"""The bytes that may wait for the slowest partition, before those that are ahead are paused."""


class OffsetsGone(DriftdeskError):
    """The broker removed messages between saying where a partition starts and sending them."""


@dataclass
class _Partition:
    number: int
    start: int
    end: int
    clock: int
    finished: bool = False
    paused: bool = False
    waiting: deque[pa.Table] = field(default_factory=deque)
    waiting_bytes: int = 0

    def add(self, messages: pa.Table, latest: int) -> None:
        offsets = messages["offset"].to_numpy()
        self.finished = bool(offsets[-1] >= self.end - 1)
        # A broker can send the whole of a compressed batch, from before the offset that was asked.
        first, stop = np.searchsorted(offsets, [self.start, self.end]).tolist()
        if len(messages := messages.slice(first, stop - first)):
            times = messages["time"].cast(pa.int64()).fill_null(0).to_numpy()
            clocks = np.maximum.accumulate(np.where(times > latest, 0, times).clip(self.clock))
            self.start, self.clock = int(offsets[stop - 1]) + 1, int(clocks[-1])
            self.waiting.append(messages.append_column(CLOCK, pa.array(clocks)))
            self.waiting_bytes += self.waiting[-1].nbytes

    def release(self, before: float) -> Iterator[pa.Table]:
        """Give up the waiting messages whose clock is before this one."""
        while self.waiting and self.waiting[0][CLOCK][0].as_py() < before:
            messages = self.waiting.popleft()
            self.waiting_bytes -= messages.nbytes
            ready = int(np.searchsorted(messages[CLOCK].to_numpy(), before))
            if ready < len(messages):
                self.waiting.appendleft(messages.slice(ready))
                self.waiting_bytes += self.waiting[0].nbytes
            yield messages.slice(0, ready)


def fingerprint(messages: pa.Table, position: int) -> int:
    """Return a number that tells a message from another that has taken its offset."""
    time = messages["time"][position].value
    key, value = (messages[name][position].as_py() or b"" for name in ("key", "value"))
    return zlib.crc32(b"%a %b %b" % (time, key, value))


@dataclass
class Log:
    client: Client
    topic: str
    first_offsets: dict[int, int] = field(default_factory=dict)
    """Where each partition's next message was found by `in_order`, or its end if it has none."""

    def bounds(self, partition: int) -> tuple[int, int]:
        """Return a partition's first offset, and its end before any transaction that is open."""
        [place] = self._places({partition: 0})
        low, high = self.client.handle.get_watermark_offsets(place, timeout=self.client.timeout)
        return low, high

    def fingerprints(self, offsets: Mapping[int, int]) -> dict[int, int | None]:
        """Look at one message in each of these partitions. It is None if it has been compacted."""
        found: dict[int, int | None] = {}
        fetches = self._fetch(offsets)
        while len(found) < len(offsets):
            runs, ended = next(fetches)
            for number, messages in runs.items():
                seen = messages["offset"].to_numpy()
                at = int(np.searchsorted(seen, offsets[number]))
                if at < len(seen) and number not in found:
                    is_there = seen[at] == offsets[number]
                    found[number] = fingerprint(messages, at) if is_there else None
            found = dict.fromkeys(ended) | found
        return found

    def last_shared(self, partition: int, read: pa.Table) -> int | None:
        """Return the place of the last of these messages before the partition has other ones."""
        rows = {offset: row for row, offset in enumerate(read["offset"].to_pylist())}
        first, last, shared = min(rows), max(rows), None
        for runs, ended in self._fetch({partition: first}):
            for messages in runs.values():
                for position, offset in enumerate(messages["offset"].to_pylist()):
                    if offset < first:
                        continue
                    row = rows.get(offset)
                    if row is None or fingerprint(read, row) != fingerprint(messages, position):
                        return shared
                    shared = row
                    if offset == last:
                        return shared
            if ended:
                break
        return shared

    def in_order(
        self, starts: Mapping[int, int], ends: Mapping[int, int], clock: int, now: int
    ) -> Generator[pa.Table, None, None]:
        """Yield the messages by their clock, partition and offset. No clock is before `clock`."""
        partitions = [_Partition(n, at, ends[n], clock) for n, at in starts.items() if at < ends[n]]
        reading = partitions
        fetches = self._fetch({each.number: each.start for each in reading})
        self.first_offsets = {}
        while reading:
            runs, ended = next(fetches)
            for each in reading:
                if each.number in runs:
                    each.add(runs[each.number], now + _SKEW)
                each.finished |= each.number in ended
                if each.waiting or each.finished:
                    first = each.waiting[0]["offset"][0].as_py() if each.waiting else each.end
                    self.first_offsets.setdefault(each.number, first)
            reading = [each for each in reading if not each.finished]
            # No message that is still to be fetched can come before the slowest partition's last.
            last, slowest = min(((p.clock, p.number) for p in reading), default=(np.inf, 0))
            ready = [
                messages
                for each in partitions
                for messages in each.release(last + (each.number <= slowest))
            ]
            for each in partitions:
                self._pace(each, _MOST_WAITING // len(partitions))
            if ready:
                joined = pa.concat_tables(ready)
                yield joined.take(np.argsort(joined[CLOCK].to_numpy(), kind="stable"))

    def commit_to_group(self, offsets: Mapping[int, int]) -> None:
        self.client.handle.commit(offsets=self._places(offsets), asynchronous=False)

    def _pace(self, partition: _Partition, share: int) -> None:
        pause = partition.finished or partition.waiting_bytes > share / (1 + partition.paused)
        if pause != partition.paused:
            consumer, partition.paused = self.client.handle, pause
            (consumer.pause if pause else consumer.resume)(self._places({partition.number: 0}))

    def _fetch(self, offsets: Mapping[int, int]) -> Iterator[tuple[dict[int, pa.Table], set[int]]]:
        """Yield what has come for each partition, and the partitions that have no more."""
        from confluent_kafka import KafkaError, KafkaException

        consumer, heard = self.client.handle, time.monotonic()
        consumer.assign(self._places(offsets))
        while True:
            if not (fetched := consumer.consume(_AT_ONCE, 0.02)):
                if time.monotonic() - heard > 2 * self.client.timeout:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
                continue
            ended, errors = set(), _each("error", fetched)
            if any(errors):
                for event in (event for event in fetched if event.error()):
                    if event.error().code() == KafkaError._AUTO_OFFSET_RESET:
                        raise OffsetsGone(
                            f"{self.topic} lost messages while it was being read. Run this again."
                        )
                    if event.error().code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(event.error())
                    ended.add(event.partition())
                fetched = [each for each, error in zip(fetched, errors, strict=True) if not error]
            yield _by_partition(_as_table(fetched)) if fetched else {}, ended
            heard = time.monotonic()

    def _places(self, offsets: Mapping[int, int]) -> list[Any]:
        from confluent_kafka import TopicPartition

        return [TopicPartition(self.topic, number, offset) for number, offset in offsets.items()]


def _each(method: str, messages: list[Any]) -> list[Any]:
    return list(map(getattr(type(messages[0]), method), messages))


def _as_table(messages: list[Any]) -> pa.Table:
    times = np.array([message.timestamp()[1] for message in messages])
    columns = {name: _each(name, messages) for name in ("partition", "offset", "key", "value")}
    columns |= {"time": pa.array(times, COLUMNS.field("time").type, mask=times < 0)}
    return pa.table(columns | {"headers": _each("headers", messages)}, COLUMNS)


def _by_partition(messages: pa.Table) -> dict[int, pa.Table]:
    numbers = messages["partition"].to_numpy()
    return {n: messages.filter(numbers == n) for n in np.unique(numbers).tolist()}
