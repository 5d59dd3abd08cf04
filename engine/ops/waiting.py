"""Checking again the batches that waited for another source, once its landed rows change."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from driftdesk.engine.contract.load import read_text
from driftdesk.engine.contract.model import Check
from driftdesk.engine.ledger import batches, findings, incidents, monitors
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.actions import Outcome, Replay, Selection
from driftdesk.engine.model.errors import ContractError, DriftdeskError
from driftdesk.engine.model.report import CHECK_RULE, LIVE, Finding
from driftdesk.engine.pipeline.incidents import AGAINST_ANOTHER_SOURCE
from driftdesk.engine.pipeline.plan import Options
from driftdesk.engine.system import sql

_AT_ONCE = 5


def replay_waiting(
    store: Store, arrived: str, author: Author, lost: Sequence[str] = ()
) -> list[Finding]:
    """Run again the checks that wait for the source `arrived`, and return notes on what came of it.

    `lost` names its batches that have lost rows. Its commit is made, so nothing here may fail.
    """
    notes = []
    options = Options(
        author=replace(author, why=f"{arrived} has {'lost' if lost else 'landed new'} rows")
    )
    for source, name, check in _checks_against(store, arrived):
        changes = []
        try:
            for outcome in _replays(store, source, name, check, arrived, options, lost):
                if outcome.changed:
                    changes.append(outcome)
        except DriftdeskError as error:
            cause = catalogue.deliveries.still_waiting(source, arrived, str(error))
            notes.append(catalogue.finding(cause, "replayed", "info"))
        for outcome in changes:
            cause = catalogue.deliveries.replayed_waiting(source, arrived, outcome.summary)
            notes.append(catalogue.finding(cause, "replayed", "info"))
        if any(outcome.gained("landed") > 0 for outcome in changes):
            notes += replay_waiting(store, source, author)
    return notes


def _checks_against(store: Store, arrived: str) -> Iterator[tuple[str, str, Check]]:
    for source in store.contracts.sources():
        # A broken contract is reported wherever its own source is used.
        with suppress(ContractError):
            text = read_text(store.contracts.path(source))
            compares = any(part in text for part in ("references", "reconcile", "agreements"))
            if not compares or arrived not in text:
                continue  # Parsing every contract would slow every ingest.
            for name, check in store.contracts.load(source).contract.checks.items():
                if getattr(check, "source", None) == arrived and check.on_fail != "info":
                    yield source, name, check


def _replays(
    store: Store,
    source: str,
    name: str,
    check: Check,
    arrived: str,
    options: Options,
    lost: Sequence[str],
) -> Iterator[Outcome]:
    """Replay what the check keeps out of landing, and check again what landed in spite of it."""
    with store.query() as db:
        monitored = monitors.exists(db, source)
        entries = [e for e in findings.of_source(db, source) if e.cause.check == name]
        entries = [entry for entry in entries if entry.status in LIVE]
        moves_no_rows = monitored or check.on_fail == "warn"
        doubted = _cleared_since(db, source, name, lost) if lost and moves_no_rows else []
    # A monitored source is locked while it is read, so it cannot wait for itself.
    if not (entries or doubted) or (monitored and source == arrived):
        return
    from driftdesk.engine.triage.perform import perform

    def replay(names: list[str], *, whole: bool) -> Outcome:
        selection = Selection(rule=CHECK_RULE + name)
        action = Replay(source=source, batches=names, selection=selection, whole=whole)
        if monitored and (preview := perform(store, action, replace(options, dry_run=True))).sql:
            return preview.but(changed=False)  # Its rows are moved only when a person asks.
        return perform(store, action, options)

    kept_out = {e.batch for e in entries if e.status == "held" or e.quarantined}
    if kept_out and not moves_no_rows:
        yield replay(sorted(kept_out), whole=False)
    if check.on_fail == "hold" and not monitored:
        return  # A batch that has landed is never held again unasked.
    if doubted:
        yield replay(doubted, whole=True)
    with store.query() as db:
        newest = batches.last_loaded(db, source=arrived)
        warned = (e.batch for e in entries if _is_open(e) and e.batch not in kept_out)
        waiting = [batch for batch in batches.find(db, batch=warned) if not batch.pruned_in]
    if newest:
        landed_for = newest.period or newest.arrived_at
        waiting.sort(key=lambda batch: abs((batch.period or batch.arrived_at) - landed_for))
    # A failure that is real stays for good, and must not be read again with every load.
    for start in range(0, len(waiting), _AT_ONCE):
        names = [batch.batch for batch in waiting[start : start + _AT_ONCE]]
        yield (outcome := replay(names, whole=True))
        if not outcome.changed:
            return


def _cleared_since(db: sql.Connection, source: str, check: str, lost: Sequence[str]) -> list[str]:
    """List the batches whose incident may have been ended by rows that are now lost."""
    since = min(batch.received_at for batch in batches.find(db, batch=lost))
    cleared = [
        batch
        for incident in incidents.resolved(db, source)
        if incident.finding.check == check and (incident.resolved_at or since) >= since
        for batch in incident.batches
    ]
    return [b.batch for b in batches.find(db, batch=cleared, status="landed") if not b.pruned_in]


def _is_open(entry: findings.Entry) -> bool:
    return entry.alarming and not entry.dismissed and entry.cause.kind in AGAINST_ANOTHER_SOURCE
