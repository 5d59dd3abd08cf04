"""Monitoring a team's tables, once or on a schedule, with the alerts that follow."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from driftdesk.engine.alerts.send import send
from driftdesk.engine.ledger import incidents, monitors
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome
from driftdesk.engine.model.errors import DriftdeskError, InputError, WorkspaceBusy
from driftdesk.engine.model.report import Finding, Report
from driftdesk.engine.model.sections import duration_of
from driftdesk.engine.model.settings import FILE, Monitor
from driftdesk.engine.monitor.run import look
from driftdesk.engine.monitor.source import locked, settings_of, stored_form
from driftdesk.engine.ops.blocked import noting_blockage
from driftdesk.engine.ops.standing import keep_incident
from driftdesk.engine.system import files
from driftdesk.engine.system.failures import plain_errors
from driftdesk.engine.views.masking import mask_outcome, mask_report, sensitive_fields

KIND = "unreadable_table"


def monitored_sources(store: Store) -> list[str]:
    with store.query() as db:
        return sorted({*monitors.every(db), *store.settings.monitors})


def run_monitor(
    store: Store, source: str, given: Mapping[str, Any], *, full: bool = False
) -> Iterator[Report | Outcome]:
    """`given` has the settings that differ from driftdesk.toml's, or from those of the last run."""
    with plain_errors(), noting_blockage(store, source), locked(store, source):
        with store.query() as db:
            recorded = monitors.every(db).get(source)
            failing = any(each.source == source for each in incidents.of_kind(db, KIND))
        monitor = _settings(store, source, recorded[0] if recorded else None, given)
        try:
            for each in look(store, source, monitor, full=full):
                send(store)
                sensitive = sensitive_fields(store, source)
                yield (
                    mask_report(each, sensitive)
                    if isinstance(each, Report)
                    else mask_outcome(each, sensitive)
                )
        except InputError as error:
            # A mistyped option is no incident, but a table that could be read before is.
            if recorded and _reads(recorded[0]) == _reads(monitor):
                _keep_incident(store, source, str(error))
                send(store)
            raise
        if failing:
            _keep_incident(store, source, None)
        send(store)


def _reads(monitor: Monitor) -> dict[str, Any]:
    return monitor.model_dump(exclude={"write", "every"})


def _settings(
    store: Store, source: str, recorded: Monitor | None, given: Mapping[str, Any]
) -> Monitor:
    """Leave to write is never carried over: each run gives it, or takes it back."""
    known = settings_of(store, source, recorded and recorded.model_copy(update={"write": False}))
    own = {name: value for name, value in given.items() if value not in (None, False)}
    if database := own.get("database"):
        place = database if "://" in str(database) else Path(database).expanduser().absolute()
        own["database"] = stored_form(store, str(place))
    if not (known or {"database", "table"} <= own.keys()):
        store.contracts.load(source)
        raise DriftdeskError(
            f"Say where {source} is, with --from DB --table TABLE, or in [monitors.{source}] in"
            f" {FILE}."
        )
    return known.model_copy(update=own) if known else Monitor(**own)


def _keep_incident(store: Store, source: str, problem: str | None) -> None:
    finding = problem and Finding(
        kind=KIND,
        severity="critical",
        message=f"Its table could not be read: {problem}",
        action="Put that right. The next look that succeeds resolves this.",
    )
    with store.session() as db, store.writing(db):
        keep_incident(db, source, KIND, finding or None, "monitor")


@dataclass
class Polling:
    """The tables in driftdesk.toml, each looked at when its turn comes."""

    looked_at: dict[str, float] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    """Those that have been reported, by source."""

    def turn(self, store: Store, stopping: Callable[[], bool]) -> Iterator[Report | DriftdeskError]:
        for source, monitor in store.settings.monitors.items():
            waited = time.monotonic() - self.looked_at.get(source, float("-inf"))
            if stopping() or waited < duration_of(monitor.every).total_seconds():
                continue
            try:
                for each in run_monitor(store, source, {}):
                    yield from each.reports if isinstance(each, Outcome) else [each]
                    if stopping():
                        return
                self.problems.pop(source, None)
            except Exception as error:  # One table's trouble must not stop the others.
                expected = isinstance(error, DriftdeskError)
                problem = str(error) if expected else f"internal error ({type(error).__name__})."
                if self.problems.get(source) != problem:
                    yield InputError(f"{source}: {problem}")
                    # A loader holds its file for a while. If it never lets go, that is overdue.
                    if not isinstance(error, WorkspaceBusy):
                        _keep_incident(store, source, problem)
                self.problems[source] = problem
            self.looked_at[source] = time.monotonic()


def add_to_settings(store: Store, found: Mapping[str, Monitor]) -> None:
    """Append a section to driftdesk.toml for each source that has none."""
    path = store.root / FILE
    text = path.read_text("utf-8-sig") if path.exists() else ""
    for source, monitor in found.items():
        if source not in store.settings.monitors:
            own = monitor.model_dump(by_alias=True, exclude_defaults=True)
            own["from"] = stored_form(store, monitor.database)
            lines = [f"{name} = {json.dumps(v, ensure_ascii=False)}\n" for name, v in own.items()]
            text += "\n" * bool(text) + f"[monitors.{source}]\n" + "".join(lines)
    with plain_errors(), files.replacing(path) as draft:
        draft.write_text(text, "utf-8")
        files.share(draft)
