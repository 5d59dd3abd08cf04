"""Health as Prometheus text. Labels hold names and fixed words only, never data."""

import re
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import STATES
from driftdesk.engine.system.failures import plain_errors
from driftdesk.engine.system.files import replacing
from driftdesk.engine.views.lookup import undelivered_alerts
from driftdesk.engine.views.status import SourceStatus

# All are gauges: a retraction or an undo can lower any count.
_HELP = {
    "rows": "Rows in each state.",
    "batches": "Batches received.",
    "held_batches": "Batches that are held.",
    "open_incidents": "Unresolved incidents.",
    "overdue": "1 while the source's next batch is overdue, or it is not fresh.",
    "contract_broken": "1 while the source's contract file cannot be used.",
    "last_batch_rows": "Rows read in the latest batch.",
    "last_batch_quarantined_ratio": "The share of the latest batch that is in quarantine.",
    "last_arrival_timestamp_seconds": "When the latest batch arrived.",
    "oldest_hold_timestamp_seconds": "When the oldest held batch arrived.",
    "topic_lag_messages": "Messages of a topic that were unread at the last look.",
    "publish_lag_commits": "Commits that a published copy lacks.",
    "publish_lag_seconds": "The age of the oldest of them.",
    "undelivered_alerts": "Alerts that are pending or were rejected.",
    "status_timestamp_seconds": "When these metrics were written.",
}


def write_metrics(store: Store, found: list[SourceStatus], target: Path) -> None:
    """Replace a file with the metrics, atomically, for a textfile collector."""
    store.refuse_own_file(target)
    with plain_errors(), replacing(target) as draft:
        draft.write_text(metrics_text(store, found))
        draft.chmod(0o644)  # The collector runs as another user.


def metrics_text(store: Store, found: list[SourceStatus]) -> str:
    """Write the health of the sources, and the undelivered alerts, as Prometheus gauges."""
    routes, undelivered = store.settings.routes, undelivered_alerts(store)
    # Names of sources and routes are letters, digits, _ and -, so they need no escaping.
    samples: dict[str, list[tuple[str, float]]] = {name: [] for name in _HELP}
    for status in sorted(found, key=lambda status: status.source):
        for name, label, value in _samples(status):
            if value is not None:
                samples[name].append((f'source="{status.source}"{label},', value))
    samples["undelivered_alerts"] = [
        (f'route="{route}",', sum(entry.route == route for entry in undelivered))
        for route in routes
    ]
    samples["status_timestamp_seconds"] = [("", round(time.time()))]
    # A collector joins the files of several workspaces, and refuses a series that comes twice.
    workspace = f'workspace="{_escaped(str(store.root))}"'
    lines = []
    for name, values in samples.items():
        if values:
            lines += [f"# HELP driftdesk_{name} {_HELP[name]}", f"# TYPE driftdesk_{name} gauge"]
            lines += [f"driftdesk_{name}{{{labels}{workspace}}} {n}" for labels, n in values]
    return "\n".join(lines) + "\n"


def _samples(status: SourceStatus) -> Iterator[tuple[str, str, float | None]]:
    for state in STATES:
        yield "rows", f',state="{state}"', getattr(status.rows, state)
    for severity in ("warn", "critical"):
        count = sum(incident.severity == severity for incident in status.incidents)
        yield "open_incidents", f',severity="{severity}"', count
    for copy in status.published:
        since, label = _seconds(copy.behind_since), f',destination="{_escaped(copy.destination)}"'
        yield "publish_lag_commits", label, copy.commits_behind
        yield "publish_lag_seconds", label, max(round(time.time()) - since, 0) if since else 0
    for lag in status.lag:
        yield "topic_lag_messages", f',topic="{lag.topic}"', lag.messages
    yield "batches", "", status.batches
    yield "held_batches", "", status.held_batches
    yield "overdue", "", int(status.overdue)
    yield "contract_broken", "", int(bool(status.problem))
    yield "last_batch_rows", "", next(reversed(status.volumes), None)
    yield "last_batch_quarantined_ratio", "", next(reversed(status.quarantine_rates), None)
    yield "last_arrival_timestamp_seconds", "", _seconds(status.last_arrival)
    yield "oldest_hold_timestamp_seconds", "", _seconds(status.oldest_hold)


def _escaped(label: str) -> str:
    return re.sub(r'([\\"])', r"\\\1", label).replace("\n", r"\n")


def _seconds(moment: datetime | None) -> int | None:
    return round(moment.timestamp()) if moment else None
