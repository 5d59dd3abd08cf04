"""Replaying the rows that waited for another source, once it has landed some."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from driftdesk.engine.contract.load import read_text
from driftdesk.engine.ledger import findings, monitors
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Replay, Selection
from driftdesk.engine.model.errors import ContractError, DriftdeskError
from driftdesk.engine.model.report import Finding
from driftdesk.engine.triage.perform import perform


def replay_waiting(store: Store, arrived: str, author: Author) -> list[Finding]:
    """What came of it, to show with the batch. That has landed, so nothing here may fail it."""
    notes = []
    for source, check in _references_to(store, arrived):
        try:
            if not (waiting := _waiting_batches(store, source, check)):
                continue
            action = Replay(
                source=source, batches=waiting, selection=Selection(rule=f"rule:{check}")
            )
            outcome = perform(store, action, replace(author, why=f"{arrived} has landed new rows"))
        except DriftdeskError as error:
            message = f"{source} waits for {arrived}, and could not be replayed: {error}"
            notes.append(Finding(kind="replayed", severity="info", message=message))
            continue
        if outcome.changed:
            message = f"{source} waited for {arrived}: {outcome.summary}"
            notes.append(Finding(kind="replayed", severity="info", message=message))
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
        entries = [each for each in findings.of_source(db, source) if each.cause.check == check]
    waiting = (e for e in entries if e.status == "held" or (e.status == "landed" and e.quarantined))
    return sorted({each.batch for each in waiting})
