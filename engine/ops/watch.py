"""The scheduler: it polls each input when its turn comes, and keeps alerts and copies moving."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from driftdesk.engine.inputs.stamps import stamp_of
from driftdesk.engine.inputs.topic import TopicInput
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome
from driftdesk.engine.model.errors import DriftdeskError, InputError, describe_error
from driftdesk.engine.model.kafka import READING, Topic, is_topic
from driftdesk.engine.model.report import Report
from driftdesk.engine.model.sections import duration_of
from driftdesk.engine.model.settings import FILE
from driftdesk.engine.monitor.input import MonitoredInput
from driftdesk.engine.ops.inboxes import Inboxes
from driftdesk.engine.ops.overdue import run_due_tasks
from driftdesk.engine.ops.run import run_input
from driftdesk.engine.ops.topics import input_for
from driftdesk.engine.pipeline.load import AnyInput
from driftdesk.engine.pipeline.receive import Arrival
from driftdesk.engine.system.failures import plain_errors
from driftdesk.engine.system.locks import holding

_DUE_TASKS_EVERY = 5.0
_CHECK_COPIES_EVERY = 300.0


def watch(
    store: Store, stopping: Callable[[], bool], *, once: bool = False
) -> Iterator[Report | DriftdeskError]:
    """Yield each batch's report, and each problem that the watch carries on after."""
    root = store.root
    busy = f"Another `driftdesk watch` is running on {root}. Stop it first."
    with plain_errors(), holding(root / "watch.lock", 0, busy):
        watcher = _Watcher(store, stopping, Inboxes.load(store), stamp_of(root / FILE), once)
        if once:
            watcher.inboxes.look(store)
            if watcher.inboxes.line():
                _pause(store.settings.watch.settle, stopping)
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
            _pause(watcher.store.settings.watch.poll, stopping)


def backlog(store: Store) -> list[tuple[str, str]]:
    """List the source and the name of each file and topic that a watch would load, in order."""
    inboxes = Inboxes.load(store)
    inboxes.look(store)
    files = [(waiting.source, waiting.file.name) for waiting in inboxes.line()]
    return [*files, *_topics(store)]


def _topics(store: Store) -> list[tuple[str, str]]:
    inboxes = store.settings.inboxes.items()
    return [(source, url) for source, places in inboxes for url in filter(is_topic, places)]


def timed_inputs(store: Store) -> Iterator[tuple[str, AnyInput, str]]:
    """Yield each input that is polled by the clock, with its source and how often."""
    for source, monitor in store.settings.monitors.items():
        yield source, MonitoredInput(store, source, unattended=True), monitor.every


def _pause(duration: str, stopping: Callable[[], bool]) -> None:
    end = time.monotonic() + max(duration_of(duration).total_seconds(), 0.01)
    while not stopping() and (left := end - time.monotonic()) > 0:
        time.sleep(min(left, 0.1))


@dataclass
class _Watcher:
    store: Store
    stopping: Callable[[], bool]
    inboxes: Inboxes
    settings_stamp: str
    once: bool
    topics: dict[tuple[str, str], TopicInput] = field(default_factory=dict)
    """By source and URL. Each says itself when it is due."""
    polled_at: dict[str, float] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    """By source, the failure of its timed input that has been reported."""
    last_due_run: tuple[str, float] = ("", float("-inf"))
    copies_checked_at: float = float("-inf")

    def turn(self) -> Iterator[Report | DriftdeskError]:
        self._reload_settings()
        for source, inbox in self.inboxes.due(self.store, self.stopping):
            yield from self._poll(source, inbox)
        for source, input, every in timed_inputs(self.store):
            waited = time.monotonic() - self.polled_at.get(source, float("-inf"))
            if waited >= duration_of(every).total_seconds() and not self.stopping():
                yield from self._apart(source, self._poll(source, input))
                self.polled_at[source] = time.monotonic()
        for source, url in _topics(self.store):
            known = self.topics.get((source, url))
            if (not known or known.is_due) and not self.stopping():
                yield from self._apart(source, self._poll_topic(source, url))
        marker, at = self.last_due_run
        due = marker != self.store.warehouse.marker() or time.monotonic() - at >= _DUE_TASKS_EVERY
        if due and not self.stopping():
            self.last_due_run = self.store.warehouse.marker(), time.monotonic()
            arriving = {file.source for file in self.inboxes.line() if file.keeps_its_place}
            arriving |= {source for (source, _), own in self.topics.items() if own.has_backlog}
            if check := time.monotonic() - self.copies_checked_at >= _CHECK_COPIES_EVERY:
                self.copies_checked_at = time.monotonic()
            run_due_tasks(self.store, arriving, check_copies=check)

    def _poll(self, source: str, input: AnyInput) -> Iterator[Report | DriftdeskError]:
        for result in run_input(self.store, source, input, Arrival()):
            yield from result.reports if isinstance(result, Outcome) else [result]
            if self.stopping():
                return

    def _poll_topic(self, source: str, url: str) -> Iterator[Report | DriftdeskError]:
        store, topic = self.store, Topic.at(url, READING)
        fresh = input_for(store, source, topic, store.root, live=not self.once)
        others = [other for (own, _), other in self.topics.items() if own == source]
        fresh.problems = others[0].problems if others else {}
        input = self.topics.setdefault((source, url), fresh)
        input.window = fresh.window  # It follows the contract.
        yield from self._poll(source, input)

    def _apart(
        self, source: str, results: Iterator[Report | DriftdeskError]
    ) -> Iterator[Report | DriftdeskError]:
        """Pass on a poll whose failure must not stop the others, and report each failure once."""
        try:
            yield from results
            self.problems.pop(source, None)
        except Exception as error:
            if self.problems.get(source) != (problem := describe_error(error)):
                yield InputError(f"{source}: {problem}")
            self.problems[source] = problem

    def _reload_settings(self) -> None:
        """A file with a mistake is reported once, and the settings before it stay in force."""
        root = self.store.root
        if (stamp := stamp_of(root / FILE)) != self.settings_stamp:
            self.settings_stamp = stamp
            self.store = Store.open(root)
            self.topics.clear()
            for inbox in self.inboxes.by_source.values():
                inbox.unreadable.clear()
