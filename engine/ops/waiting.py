"""Replaying the rows that waited for another source, once it has landed some."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from driftdesk.engine.contract.load import read_text
from driftdesk.engine.ledger import findings, monitors
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.actions import Replay, Selection
from driftdesk.engine.model.errors import ContractError, DriftdeskError
from driftdesk.engine.model.report import Finding
from driftdesk.engine.pipeline.plan import Options


def replay_waiting(store: Store, arrived: str, author: Author) -> list[Finding]:
    """Replay the rows that wait for the source `arrived`, and return notes on what came of it.

    Its batch has landed by now, so nothing here may fail.
    """
    notes = []
    for source, check in _references_to(store, arrived):
        from driftdesk.engine.triage.perform import perform

        try:
            if not (waiting := _waiting_batches(store, source, check)):
                continue
            action = Replay(
                source=source, batches=waiting, selection=Selection(rule=f"rule:{check}")
            )
            why = f"{arrived} has landed new rows"
            outcome = perform(store, action, Options(author=replace(author, why=why)))
        except DriftdeskError as error:
            cause = catalogue.deliveries.still_waiting(source, arrived, str(error))
            notes.append(catalogue.finding(cause, "replayed", "info"))
            continue
        if outcome.changed:
            cause = catalogue.deliveries.replayed_waiting(source, arrived, outcome.summary)
            notes.append(catalogue.finding(cause, "replayed", "info"))
            notes += replay_waiting(store, source, author)
    return notes


def _references_to(store: Store, arrived: str) -> Iterator[tuple[str, str]]:
    for source in store.contracts.sources():
        # A broken contract is reported wherever its own source is used.
        with suppress(ContractError):
            text = read_text(store.contracts.path(source))
            if "references" not in text or arrived not in text:
                continue  # Parsing every contract would slow every ingest.
            for name, check in store.contracts.load(source).contract.references.items():
                if check.source == arrived and check.on_fail in ("quarantine", "hold"):
                    yield source, name


def _waiting_batches(store: Store, source: str, check: str) -> list[str]:
    with store.query() as db:
        if monitors.exists(db, source):
            return []  # Its rows are moved only when a person asks.
        entries = [entry for entry in findings.of_source(db, source) if entry.cause.check == check]
    waiting = (e for e in entries if e.status == "held" or (e.status == "landed" and e.quarantined))
    return sorted({entry.batch for entry in waiting})
