"""Loading each inbox's files as they become complete, polling tables, and keeping alerts moving."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from driftdesk.engine.inputs import files
from driftdesk.engine.inputs.archive import hash_of
from driftdesk.engine.inputs.protocol import Delivery
from driftdesk.engine.inputs.stamps import stamp_of
from driftdesk.engine.inputs.writers import writers_of
from driftdesk.engine.ledger import inbox
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.inbox import Taken
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError, InputError, WorkspaceBusy
from driftdesk.engine.model.report import LIVE, Report
from driftdesk.engine.model.sections import duration_of
from driftdesk.engine.model.settings import FILE
from driftdesk.engine.model.urls import without_passwords
from driftdesk.engine.ops.blocked import noting_blockage
from driftdesk.engine.ops.inbox import InboxFile, files_in
from driftdesk.engine.ops.monitor import Polling
from driftdesk.engine.ops.overdue import run_due_tasks
from driftdesk.engine.ops.run import run_load
from driftdesk.engine.ops.unloaded import remember
from driftdesk.engine.pipeline.receive import Arrival
from driftdesk.engine.system.failures import plain_errors
from driftdesk.engine.system.locks import holding
from driftdesk.engine.views import lookup

_DUE_TASKS_EVERY = 5.0
_RETRY_AFTER = 5.0
# A file that is still being written keeps its place in line for this long.
_PLACE_KEPT = 600.0


def watch(
    store: Store, stopping: Callable[[], bool], *, once: bool = False
) -> Iterator[Report | DriftdeskError]:
    """Yields each batch's report, and each problem that it carries on after."""
    root = store.root
    busy = f"Another `driftdesk watch` is running on {root}. Stop it first."
    with plain_errors(), holding(root / "watch.lock", 0, busy):
        watcher = _Watcher(store, stopping, _taken(store), stamp_of(root / FILE))
        if once:
            watcher.look()
            _pause(watcher.quiet_period if watcher.waiting else 0, stopping)
            yield from watcher.turn()
            return
        trouble = None
        while not stopping():
            try:
                yield from watcher.turn()
                trouble = None
            except DriftdeskError as error:  # A busy warehouse or a full disk can pass.
                if str(error) != trouble:
                    yield error
                trouble = str(error)
            _pause(duration_of(watcher.store.settings.watch.poll).total_seconds(), stopping)


def backlog(store: Store) -> list[tuple[str, str]]:
    """What a watch would load, by source, in order."""
    watcher = _Watcher(store, lambda: False, _taken(store), "")
    watcher.look()
    return [(each.source, each.file.name) for each in watcher.line()]


def _taken(store: Store) -> dict[tuple[str, str], Taken]:
    with store.query() as db:
        return inbox.taken(db)


def _pause(seconds: float, stopping: Callable[[], bool]) -> None:
    end = time.monotonic() + max(seconds, 0.01)
    while not stopping() and (left := end - time.monotonic()) > 0:
        time.sleep(min(left, 0.1))


@dataclass
class _Waiting:
    source: str
    file: InboxFile
    noticed: float
    ready_at: float


@dataclass
class _Watcher:
    store: Store
    stopping: Callable[[], bool]
    taken: dict[tuple[str, str], Taken]
    settings_stamp: str
    waiting: dict[tuple[str, str], _Waiting] = field(default_factory=dict)
    unreadable: set[tuple[str, str]] = field(default_factory=set)
    """Not kept across a restart or a change of settings, either of which may be the cure."""
    unlisted: dict[tuple[str, str], str] = field(default_factory=dict)
    """By source and glob, why a store could not be listed."""
    told: set[tuple[str, str]] = field(default_factory=set)
    """The outages that have been reported."""
    tables: Polling = field(default_factory=Polling)
    last_due_run: tuple[str, float] = ("", float("-inf"))

    @property
    def quiet_period(self) -> float:
        return duration_of(self.store.settings.watch.settle).total_seconds()

    def turn(self) -> Iterator[Report | DriftdeskError]:
        self._reload_settings()
        for key in self.look():
            self._remember(*key, None)
        for (source, pattern), problem in self.unlisted.items():
            if (source, pattern) not in self.told:
                self._remember(source, pattern, Taken("", problem=problem))
                yield InputError(f"{source}: {problem}")
        self.told = set(self.unlisted)
        blocked: set[str] = set()
        for each in self.line():
            if self.stopping():
                return
            if each.source in blocked:
                continue
            if time.monotonic() >= each.ready_at and _is_complete(each.file):
                with noting_blockage(self.store, each.source):
                    yield from self._load(each)
            key = each.source, each.file.name
            if key in self.waiting and (self._has_failed(key) or _keeps_its_place(each)):
                blocked.add(each.source)
        yield from self.tables.turn(self.store, self.stopping)
        marker, at = self.last_due_run
        if marker != self.store.warehouse.marker() or time.monotonic() - at >= _DUE_TASKS_EVERY:
            self.last_due_run = self.store.warehouse.marker(), time.monotonic()
            run_due_tasks(
                self.store, {w.source for w in self.waiting.values() if _keeps_its_place(w)}
            )

    def line(self) -> list[_Waiting]:
        return sorted(self.waiting.values(), key=lambda each: (each.noticed, each.file.order))

    def look(self) -> list[tuple[str, str]]:
        """Bring `waiting` up to date, and return the failed files that have gone."""
        now, self.unlisted = time.monotonic(), {}
        present: dict[tuple[str, str], InboxFile] = {}
        for source, patterns in self.store.settings.inboxes.items():
            for pattern in patterns:
                try:
                    found = files_in(self.store.root, pattern)
                except DriftdeskError as error:  # One store's outage must not stop the others.
                    self.unlisted[source, without_passwords(pattern)] = str(error)
                    continue
                present |= {(source, file.name): file for file in found}
        before, self.waiting = self.waiting, {}
        for key, file in present.items():
            known = self.taken.get(key)
            if known and known.stamp == file.stamp and (known.batch or key in self.unreadable):
                continue
            each = before.get(key) or _Waiting(key[0], file, now, now + self.quiet_period)
            if each.file.stamp != file.stamp:
                each.file, each.ready_at = file, now + self.quiet_period
            self.waiting[key] = each
        down = {source for source, _ in self.unlisted}
        failed = [key for key, known in self.taken.items() if known.problem]
        return [key for key in failed if key not in present and key[0] not in down]

    def _has_failed(self, key: tuple[str, str]) -> bool:
        known = self.taken.get(key)
        return bool(known and known.problem and key not in self.unreadable)

    def _load(self, each: _Waiting) -> Iterator[Report | DriftdeskError]:
        source, file, key = each.source, each.file, (each.source, each.file.name)
        self.unreadable.discard(key)
        try:
            known = self.taken.get(key)
            before = lookup.batch(self.store, known.batch) if known and known.batch else None
            if before and _is_unchanged(file, before):
                batch: str | None = before.batch
            else:
                # Under the name that its batch has, so that it can correct that batch.
                name = before.name if before and before.status in LIVE else None
                delivery = Delivery(file.location, name)
                report = run_load(self.store, source, delivery, Arrival(at=self._arrival(each)))
                batch = report.batch
                yield report
        except WorkspaceBusy:
            raise
        except Exception as error:
            if _is_complete(file):
                yield from self._fail(each, error)
            return
        self._remember(source, file.name, Taken(file.stamp, batch))
        del self.waiting[key]

    def _fail(self, each: _Waiting, error: Exception) -> Iterator[DriftdeskError]:
        key, expected = (each.source, each.file.name), isinstance(error, DriftdeskError)
        problem = str(error) if expected else f"internal error ({type(error).__name__})."
        each.ready_at = time.monotonic() + _RETRY_AFTER
        failed = Taken(each.file.stamp, problem=problem)
        its_own_fault = isinstance(error, InputError) or not expected
        if its_own_fault or self.taken.get(key) != failed:
            yield InputError(f"{each.source}: {each.file.name} was not loaded: {problem}")
            self._remember(*key, failed)
        # Otherwise the contract or the machine is at fault, and the file stays first in line.
        if its_own_fault:
            self.unreadable.add(key)
            del self.waiting[key]

    def _arrival(self, each: _Waiting) -> datetime:
        """A backlog keeps the times that it really arrived at, but not at the cost of its order."""
        tick = timedelta(microseconds=1)
        after = [
            batch.arrived_at + tick for batch in lookup.batches_of(self.store, each.source, last=1)
        ]
        return min(max([each.file.arrived, *after]), datetime.now(UTC))

    def _remember(self, source: str, name: str, taken: Taken | None) -> None:
        remember(self.store, source, name, taken)
        if taken:
            self.taken[source, name] = taken
        else:
            del self.taken[source, name]

    def _reload_settings(self) -> None:
        """A file with a mistake is reported once, and the settings before it stay in force."""
        root = self.store.root
        if (stamp := stamp_of(root / FILE)) != self.settings_stamp:
            self.settings_stamp = stamp
            self.store = Store.open(root)
            self.unreadable.clear()


def _keeps_its_place(each: _Waiting) -> bool:
    return time.monotonic() - each.noticed < _PLACE_KEPT


def _is_unchanged(file: InboxFile, batch: Batch) -> bool:
    """A file that was only touched or restored must not bring a retracted batch back."""
    if batch.status in LIVE and not isinstance(file.location, Path):
        return False  # The ingest skips it, and would otherwise fetch it a second time.
    # Where it cannot be read, the ingest says why.
    with suppress(OSError, InputError), TemporaryDirectory(prefix="driftdesk-") as scratch:
        where = file.location
        parts = (
            files.files_in(where) if isinstance(where, Path) else files.fetch(where, Path(scratch))
        )
        return [hash_of(path) for _, path in parts] == [each.hash for each in batch.files]
    return False


def _is_complete(file: InboxFile) -> bool:
    """An object in a store is complete once it is listed."""
    path = file.location
    return not isinstance(path, Path) or (stamp_of(path) == file.stamp and not writers_of(path))
