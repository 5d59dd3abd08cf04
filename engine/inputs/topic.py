"""A Kafka topic as an input."""

import hashlib
import logging
import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from driftdesk.engine.inputs.protocol import Bookmark, Checkpoint, Delivery, Position
from driftdesk.engine.inputs.topic_log import CLOCK, Log, OffsetsGone, fingerprint
from driftdesk.engine.inputs.topic_position import LAG, TOPIC, Offset, TopicPosition, key_of
from driftdesk.engine.inputs.topic_schemas import Schemas
from driftdesk.engine.inputs.topic_windows import Cut, Cutter, has_time
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.errors import DriftdeskError, InputError, WorkspaceBusy
from driftdesk.engine.model.kafka import Kafka, Lag, Topic
from driftdesk.engine.model.report import LOST_MESSAGES, UNREADABLE_TOPIC, Explanation
from driftdesk.engine.read import messages
from driftdesk.engine.system import kafka

Polled: TypeAlias = Generator[Delivery | Checkpoint, None, None]

_CONSUMER = {"fetch.wait.max.ms": "20", "fetch.queue.backoff.ms": "10"}
_LONGEST_GRACE = 30.0
_LONGEST_TURN = 30.0
"""After these seconds of a backlog, a watch gives its other sources a turn."""
_REST_FACTOR = 5
"""A topic that is slow to fail is left alone for so many times as long."""


@dataclass
class TopicInput:
    source: str
    topic: Topic
    settings: Kafka
    folder: Path
    """Where a relative path in the URL starts."""
    window: timedelta
    live: bool = False
    """Whether it will be polled again, so that a window which is still open can wait."""
    dry_run: bool = False
    archived: Callable[[], Iterable[pa.Table]] = tuple
    """Reads the messages of each batch that the source has had from the topic, newest first."""
    due_at: float = float("-inf")
    """When a watch should poll it again, by the monotonic clock."""
    has_backlog: bool = False
    """Whether the last poll left closed windows for the next."""
    problems: dict[str, str] = field(default_factory=dict)
    """Why each topic cannot be read. The topics of one source share this, and one incident."""
    last_ends: dict[int, int] = field(default_factory=dict)

    @property
    def grace(self) -> float:
        """The seconds between polls, for which a window also waits for messages on their way."""
        return min(self.window.total_seconds() / 10, _LONGEST_GRACE)

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self.due_at

    def poll(self, position: Position) -> Polled:
        """Yield the windows up to the topic's present end. A failure becomes an incident."""
        began = time.monotonic()
        self.due_at, self.has_backlog = began + self.grace, False
        try:
            try:
                yield from self.read(position)
            except OffsetsGone:  # The next look at the partitions counts what was lost.
                yield from self.read(position)
        except WorkspaceBusy:
            raise
        except DriftdeskError as error:
            took = min(time.monotonic() - began, _LONGEST_TURN)
            self.due_at = time.monotonic() + max(self.grace, _REST_FACTOR * took)
            is_known = self.problems.get(str(self.topic)) == str(error)
            self.problems[str(self.topic)] = str(error)
            yield self.standing(error=None if is_known else InputError(f"{self.source}: {error}"))

    def standing(
        self, bookmarks: Sequence[Bookmark] = (), error: InputError | None = None
    ) -> Checkpoint:
        """Make the checkpoint that keeps the source's incident in step with its `problems`."""
        finding = None
        if self.problems:
            cause = catalogue.topics.unreadable(" ".join(self.problems.values()))
            finding = catalogue.finding(cause, UNREADABLE_TOPIC, "critical")
        return Checkpoint(bookmarks, error, UNREADABLE_TOPIC, finding, log_as="topic")

    def read(self, position: Position) -> Polled:
        """Do as `poll` does, but raise any failure."""
        topic = self.topic
        stored = {key: mark.value or "" for key, mark in position(TOPIC).items()}
        schemas = Schemas.of(topic, self.settings, self.folder)
        defaults = _CONSUMER | {"group.id": f"driftdesk.{self.source}"}
        with (
            kafka.connected("Consumer", topic, self.settings, defaults) as client,
            TemporaryDirectory(prefix="driftdesk-") as scratch,
        ):
            log, path = Log(client, topic.name), Path(scratch, "messages")
            yield from _Reading(self, log, schemas, path, stored).run()


@dataclass
class _Reading:
    """One poll. Its times are in milliseconds."""

    input: TopicInput
    log: Log
    schemas: Schemas
    path: Path
    positions: Mapping[str, str]
    """The source's stored positions, by their keys."""

    def __post_init__(self) -> None:
        self.key = key_of(self.log.topic, self.log.client.cluster)
        self.stored = self.positions.get(self.key, "")
        # On another cluster, a topic of this name may be a copy that goes on where this left off.
        alike = [v for k, v in self.positions.items() if k.startswith(key_of(self.log.topic, ""))]
        known = map(TopicPosition.model_validate_json, [self.stored] if self.stored else alike)
        self.at = max(known, key=lambda at: at.clock, default=TopicPosition())
        self.now = _now()  # Before the ends, so that all until now is within them.
        self.ends: dict[int, int] = {}

    def run(self) -> Polled:
        input, began = self.input, time.monotonic()
        yield from self._find_start()
        starts = self._next_offsets()
        cutter = Cutter(input.window // timedelta(milliseconds=1), input.topic.max_messages)
        closed_by = self.now - 1000 * input.grace if input.live else np.inf
        with closing(self.log.in_order(starts, self.ends, self.at.clock, self.now)) as log:
            for cuts in cutter.cuts(log, closed_by):
                for done, cut in enumerate(cuts, 1):
                    yield from self._deliver(cut, cutter.length, len(cuts) - done)
                if cuts and input.live and time.monotonic() - began > _LONGEST_TURN:
                    input.due_at, input.has_backlog = began, True
                    break
        # Messages with old times can still be coming, as when a mirror of the topic is behind.
        is_growing = input.live and input.last_ends not in ({}, self.ends)
        if cutter.reached_end and cutter.has_rest and not is_growing:
            yield from self._deliver(cutter.rest(), cutter.length, 0)
        input.last_ends = self.ends
        # The offsets between messages, which transactions use, must never count as lag or as loss.
        reached = self._next_offsets()
        past_gaps = {n: at for n, at in self.log.first_offsets.items() if reached[n] == starts[n]}
        at = self.at.moved_to(
            self.ends if cutter.reached_end and not cutter.has_rest else past_gaps
        )
        input.problems.pop(str(input.topic), None)
        yield input.standing(self._bookmarks(at))
        self._committed(at)

    def _find_start(self) -> Polled:
        """Compare the position with what the broker has now, and report what cannot be read."""
        topic, known, present = self.input.topic, self.at.offsets, self.log.client.partitions
        if not (numbers := [n for n in present if n in (topic.partitions or present)]):
            raise DriftdeskError(f"{topic} has only partitions 0 to {present[-1]}. Check the URL.")
        bounds = {number: self.log.bounds(number) for number in numbers}
        self.ends = {number: high for number, (_, high) in bounds.items()}
        same = self._compared(bounds) | dict.fromkeys(known.keys() - set(present), False)
        anew = {number for number, is_same in same.items() if is_same is False}
        # Once one partition is another, only those that are seen to be the same keep their place.
        offsets = {n: offset for n, offset in known.items() if not anew or same.get(n, True)}
        offsets |= self._last_survivors(
            {n: bounds[n] for n in same.keys() - offsets if n in bounds}
        )
        lost = 0
        for number, (low, _) in bounds.items():
            is_new_partition = known and number not in known
            offset = offsets.get(number, Offset(next=0 if is_new_partition else low))
            lost += max(low - offset.next, 0)
            offsets[number] = offset.but(next=max(offset.next, low))
        at = self.at.but(offsets=offsets, lost=self.at.lost + lost)
        cause: Explanation | None = None
        if anew:
            unread = lost + self.at.behind(n for n in same if not same[n])
            at = at.but(lost=self.at.lost + unread)
            cause = catalogue.topics.made_again(topic.name, sorted(anew), unread)
        elif lost:
            cause = catalogue.topics.removed_unread(topic.name, lost, at.lost)
        if cause:
            finding = catalogue.finding(cause, LOST_MESSAGES, "critical", rows=at.lost)
            error = InputError(f"{self.input.source}: {finding.message} {finding.action}")
            yield Checkpoint(self._bookmarks(at), error, LOST_MESSAGES, finding, log_as="topic")
        elif at.but(ends=self.ends) != self.at or not self.stored:  # Lag shows before any batch.
            yield Checkpoint(self._bookmarks(at))
        self._committed(at, tell_group=False)

    def _compared(self, bounds: Mapping[int, tuple[int, int]]) -> dict[int, bool | None]:
        """Say if each known partition is the one that was read, or None if that cannot be seen."""
        known = {n: offset for n, offset in self.at.offsets.items() if n in bounds}
        same = {n: None if offset.next <= bounds[n][1] else False for n, offset in known.items()}
        kept = {n: o.last for n, o in known.items() if same[n] is None and o.last >= bounds[n][0]}
        found = self.log.fingerprints(kept).items()
        return same | {n: own == known[n].fingerprint for n, own in found if own is not None}

    def _last_survivors(self, bounds: Mapping[int, tuple[int, int]]) -> dict[int, Offset]:
        """Find where each of these partitions departs from what was read, if not at its start."""
        found: dict[int, Offset] = {}
        for batch in self.input.archived() if bounds else ():
            numbers, offsets = batch["partition"].to_numpy(), batch["offset"].to_numpy()
            for number in bounds.keys() - found:
                low, high = bounds[number]
                own = batch.filter((numbers == number) & (low <= offsets) & (offsets < high))
                if len(own) and (row := self.log.last_shared(number, own)) is not None:
                    found[number] = _after(own, row)
            if len(found) == len(bounds):
                break
        return found

    def _deliver(self, cut: Cut, length: int, remaining: int) -> Polled:
        table, name = cut.messages, self.input.topic.name
        start, last = max(cut.window_end - length, self.at.clock), table[CLOCK][-1].as_py()
        is_open = cut.is_full or cut.window_end > self.now
        until = max(start, last if cut.is_full else min(cut.window_end, max(self.now, last)))
        if not has_time(table):
            start = until = max(self.now, until)
        offsets = dict(self.at.offsets)
        numbers, from_end = np.unique(table["partition"].to_numpy()[::-1], return_index=True)
        for number, row in zip(numbers.tolist(), (len(table) - 1 - from_end).tolist(), strict=True):
            offsets[number] = _after(table, row)
        carried = self.at.carried if self.at.clock > cut.window_end - length else 0
        at = self.at.but(
            offsets=offsets, clock=until, carried=carried + len(table) if is_open else 0
        )
        messages.write(self.schemas.added_to(table.drop_columns(CLOCK)), name, self.path)
        yield Delivery(
            self.path,
            name=f"{name} {_moment(start):%Y-%m-%dT%H:%M:%S}",
            period=_moment(start),
            arrived_at=_moment(until),
            id=f"{name} {hashlib.sha256(at.to_ledger().encode()).hexdigest()[:16]}",
            bookmarks=self._bookmarks(at),
            carried=None if is_open else carried,
            remaining=remaining,
        )
        self._committed(at, tell_group=not remaining)

    def _next_offsets(self) -> dict[int, int]:
        return {number: self.at.offsets[number].next for number in self.ends}

    def _bookmarks(self, at: TopicPosition) -> list[Bookmark]:
        if self.input.dry_run:
            return []
        name, at = self.input.topic.name, at.but(ends=self.ends)
        lag = Lag(topic=name, messages=at.behind(self.ends), seen_at=_moment(self.now))
        return [
            Bookmark(TOPIC, self.key, at.to_ledger(), self.stored, goes_back=False),
            Bookmark(LAG, name, lag.to_ledger()),
        ]

    def _committed(self, at: TopicPosition, *, tell_group: bool = True) -> None:
        """Move on to a position that is stored. The group hears of it only for lag tools."""
        from confluent_kafka import KafkaException

        self.at = at.but(ends=self.ends)
        self.stored = self.at.to_ledger()
        if tell_group and not self.input.dry_run:
            try:
                self.log.commit_to_group(self._next_offsets())
            except KafkaException as error:
                warning = "%s: the consumer group lacks the offsets, so lag tools are behind: %s"
                logging.getLogger("driftdesk").warning(
                    warning, self.input.source, error.args[0].str()
                )


def _after(table: pa.Table, row: int) -> Offset:
    offset = table["offset"][row].as_py()
    return Offset(next=offset + 1, last=offset, fingerprint=fingerprint(table, row))


def _moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def _now() -> int:
    return int(time.time() * 1000)
