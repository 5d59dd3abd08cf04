"""The inboxes as inputs: which files wait to be loaded, in which order, and which have failed."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import filterfalse, groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

from driftdesk.engine.inputs import files
from driftdesk.engine.inputs.archive import hash_of
from driftdesk.engine.inputs.inbox_files import InboxFile, files_in
from driftdesk.engine.inputs.protocol import Bookmark, Checkpoint, Delivery, Input, Position
from driftdesk.engine.inputs.stamps import stamp_of
from driftdesk.engine.inputs.writers import writers_of
from driftdesk.engine.ledger import batches, incidents, positions
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.errors import DriftdeskError, InputError, WorkspaceBusy, describe_error
from driftdesk.engine.model.kafka import is_topic
from driftdesk.engine.model.report import LIVE
from driftdesk.engine.model.sections import duration_of
from driftdesk.engine.model.urls import without_passwords
from driftdesk.engine.model.values import Value

_INPUT = "inbox"
_UNLOADED = "unloaded_file"
_RETRY_AFTER = 5.0
_PLACE_KEPT = 600.0
"""For how many seconds a file that is still being written keeps its place in line."""

Polled: TypeAlias = Generator[Delivery | Checkpoint, None, None]


class Taken(Value):
    """A file as it was when it became a batch, or failed to."""

    stamp: str
    problem: str | None = None


@dataclass
class WaitingFile:
    source: str
    file: InboxFile
    noticed: float
    ready_at: float

    @property
    def keeps_its_place(self) -> bool:
        return time.monotonic() - self.noticed < _PLACE_KEPT


@dataclass
class Inbox:
    """What is known of one source's inbox from one poll to the next. Files go by their names."""

    taken: dict[str, Taken] = field(default_factory=dict)
    waiting: dict[str, WaitingFile] = field(default_factory=dict)
    unreadable: set[str] = field(default_factory=set)
    """Forgotten at a restart or a change of settings, either of which may be the cure."""
    changed_problems: dict[str, Taken | None] = field(default_factory=dict)
    """What the last listing found and the ledger lacks: outages, and failed files that went."""
    outages: set[str] = field(default_factory=set)
    """The globs whose store could not be listed."""
    has_incident: bool = False

    def note(self, changes: dict[str, Taken | None], error: InputError | None = None) -> Polled:
        """Record what became of some files, and keep the incident for those that have failed."""
        taken = {name: file for name, file in (self.taken | changes).items() if file}
        finding = None
        if failed := sorted((name, file.problem) for name, file in taken.items() if file.problem):
            cause = catalogue.operations.unloaded_files(*failed[0], others=len(failed) - 1)
            finding = catalogue.finding(cause, _UNLOADED, "critical")
        bookmarks = [_bookmark(name, file) for name, file in changes.items()]
        yield Checkpoint(bookmarks, error, _UNLOADED, finding, log_as="inbox")
        self.taken, self.has_incident = taken, bool(failed)

    @property
    def incident_is_outdated(self) -> bool:
        return self.has_incident and not any(file.problem for file in self.taken.values())


@dataclass
class Inboxes:
    """All the inboxes of a workspace, whose files stand in one line."""

    by_source: dict[str, Inbox]

    @classmethod
    def load(cls, store: Store) -> "Inboxes":
        found = {}
        with store.query() as db:
            failing = {incident.source for incident in incidents.of_kind(db, _UNLOADED)}
            for source in {*positions.sources_with(db, _INPUT), *failing}:
                stored = positions.read(db, source, _INPUT).items()
                taken = {name: Taken.model_validate_json(mark.value or "") for name, mark in stored}
                found[source] = Inbox(taken, has_incident=source in failing)
        return cls(found)

    def look(self, store: Store) -> None:
        """List every inbox, and bring the files that wait up to date."""
        now = time.monotonic()
        ready_at = now + duration_of(store.settings.watch.settle).total_seconds()
        for source in dict.fromkeys([*store.settings.inboxes, *self.by_source]):
            inbox = self.by_source.setdefault(source, Inbox())
            present, outages = _list(store, source)
            before, inbox.waiting = inbox.waiting, {}
            for name, file in present.items():
                known = inbox.taken.get(name)
                done = known and (not known.problem or name in inbox.unreadable)
                if known and done and known.stamp == file.stamp:
                    continue
                waiting = before.get(name) or WaitingFile(source, file, now, ready_at)
                if waiting.file.stamp != file.stamp:
                    waiting.file, waiting.ready_at = file, ready_at
                inbox.waiting[name] = waiting
            failed = [name for name, known in inbox.taken.items() if known.problem]
            gone = [] if outages else [name for name in failed if name not in present]
            inbox.changed_problems = dict.fromkeys(gone)
            inbox.outages &= outages.keys()
            for pattern in outages.keys() - inbox.outages:
                inbox.changed_problems[pattern] = Taken(stamp="", problem=outages[pattern])

    def line(self) -> list[WaitingFile]:
        """Return the files that wait, in the order to load them."""
        every = (waiting for inbox in self.by_source.values() for waiting in inbox.waiting.values())
        return sorted(every, key=lambda waiting: (waiting.noticed, waiting.file.order))

    def due(
        self, store: Store, stopping: Callable[[], bool]
    ) -> Iterator[tuple[str, Input[Delivery]]]:
        """Yield an input for each stretch of the line that belongs to one source."""
        self.look(store)
        blocked: set[str] = set()
        for source, inbox in self.by_source.items():
            if inbox.changed_problems or inbox.incident_is_outdated:
                yield source, _InboxInput(store, source, inbox, [], blocked, stopping)
        for source, stretch in groupby(self.line(), lambda waiting: waiting.source):
            inbox = self.by_source[source]
            yield source, _InboxInput(store, source, inbox, list(stretch), blocked, stopping)


def _list(store: Store, source: str) -> tuple[dict[str, InboxFile], dict[str, str]]:
    """Return the files in a source's inbox, and by glob, why a store could not be listed."""
    present, outages = dict[str, InboxFile](), dict[str, str]()
    for pattern in filterfalse(is_topic, store.settings.inboxes.get(source, ())):
        try:
            present |= {file.name: file for file in files_in(store.root, pattern)}
        except DriftdeskError as error:  # One store's outage must not stop the others.
            outages[without_passwords(pattern)] = str(error)
    return present, outages


@dataclass(frozen=True)
class _InboxInput:
    """Some files that wait in one source's inbox."""

    store: Store
    source: str
    inbox: Inbox
    files: list[WaitingFile]
    blocked: set[str]
    """The sources whose later files must wait for an earlier one."""
    stopping: Callable[[], bool]

    def poll(self, position: Position) -> Polled:
        inbox = self.inbox
        for name, change in list(inbox.changed_problems.items()):
            error = InputError(f"{self.source}: {change.problem}") if change else None
            yield from inbox.note({name: change}, error)
            del inbox.changed_problems[name]
            if change:
                inbox.outages.add(name)
        for waiting in self.files:
            if self.stopping() or self.source in self.blocked:
                break
            if time.monotonic() >= waiting.ready_at and _is_complete(waiting.file):
                yield from self._take(waiting, position)
            name = waiting.file.name
            known = inbox.taken.get(name)
            to_retry = known and known.problem and name not in inbox.unreadable
            if name in inbox.waiting and (to_retry or waiting.keeps_its_place):
                self.blocked.add(self.source)
        if inbox.incident_is_outdated:
            yield from inbox.note({})

    def _take(self, waiting: WaitingFile, position: Position) -> Polled:
        inbox, file, taken = self.inbox, waiting.file, Taken(stamp=waiting.file.stamp)
        known = inbox.taken.get(file.name)
        inbox.unreadable.discard(file.name)
        try:
            stored = position(_INPUT).get(file.name) if known else None
            with self.store.query() as db:
                before = batches.get(db, stored.batch) if stored and stored.batch else None
                latest = batches.find(db, source=self.source, last=1)
            if before and _is_unchanged(file, before):
                yield Checkpoint([_bookmark(file.name, taken, before.batch)])
            else:
                yield Delivery(
                    file.location,
                    former_name=before.name if before and before.status in LIVE else None,
                    arrived_at=_arrival(file, latest),
                    bookmarks=[_bookmark(file.name, taken)],
                )
        except WorkspaceBusy:
            raise
        except Exception as error:
            if _is_complete(file):
                yield from self._fail(waiting, error)
            return
        inbox.taken[file.name] = taken
        del inbox.waiting[file.name]
        if known and known.problem:
            yield from inbox.note({})

    def _fail(self, waiting: WaitingFile, error: Exception) -> Polled:
        inbox, name, problem = self.inbox, waiting.file.name, describe_error(error)
        waiting.ready_at = time.monotonic() + _RETRY_AFTER
        failed = Taken(stamp=waiting.file.stamp, problem=problem)
        # Otherwise the contract or the machine is at fault, and the file stays first in line.
        its_own_fault = isinstance(error, InputError) or not isinstance(error, DriftdeskError)
        if its_own_fault or inbox.taken.get(name) != failed:
            told = InputError(f"{self.source}: {name} was not loaded: {problem}")
            yield from inbox.note({name: failed}, told)
        if its_own_fault:
            inbox.unreadable.add(name)
            del inbox.waiting[name]


def _bookmark(name: str, taken: Taken | None, batch: str | None = None) -> Bookmark:
    return Bookmark(_INPUT, name, taken.to_ledger() if taken else None, batch=batch)


def _arrival(file: InboxFile, latest: list[Batch]) -> datetime:
    """A backlog keeps the times that it really arrived at, but not at the cost of its order."""
    after = [batch.arrived_at + timedelta(microseconds=1) for batch in latest]
    return min(max([file.arrived, *after]), datetime.now(UTC))


def _is_unchanged(file: InboxFile, batch: Batch) -> bool:
    """A file that was only touched or restored must not bring a retracted batch back."""
    where = file.location
    if batch.status in LIVE and not isinstance(where, Path):
        return False  # The ingest skips it, and would otherwise fetch it a second time.
    # Where it cannot be read, the ingest says why.
    with suppress(OSError, InputError), TemporaryDirectory(prefix="driftdesk-") as scratch:
        on_disk = isinstance(where, Path)
        parts = files.files_in(Path(where)) if on_disk else files.fetch(str(where), Path(scratch))
        return [hash_of(path) for _, path in parts] == [part.hash for part in batch.files]
    return False


def _is_complete(file: InboxFile) -> bool:
    """An object in a store is complete once it is listed."""
    path = file.location
    return not isinstance(path, Path) or (stamp_of(path) == file.stamp and not writers_of(path))
