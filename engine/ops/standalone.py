"""Checking data against a contract that belongs to no workspace."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from driftdesk.engine.contract.load import Document
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.exchange.settings import contract_text
from driftdesk.engine.inputs.archive import Archive
from driftdesk.engine.ledger.contracts import ContractFiles
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.ledger.warehouse import Warehouse
from driftdesk.engine.model.settings import Settings


@dataclass(frozen=True)
class _OneContract(ContractFiles):
    document: Document

    def load(self, source: str) -> Document:
        return self.document

    def pending(self) -> list[Path]:
        return []


@contextmanager
def empty_store(contract: Contract, skipped: Mapping[str, str]) -> Iterator[Store]:
    """Yield a store in memory for dry runs, with the contract less the `skipped` checks."""
    kept = {
        section: {n: check for n, check in getattr(contract, section).items() if n not in skipped}
        for section in ("references", "reconcile", "agreements", "late_arrivals")
    }
    contract = contract.model_copy(update=kept)
    root = Path.cwd()  # Files are named by their path from here. Nothing is written under it.
    contracts = _OneContract(root, Document(contract, contract_text(contract)))
    store = Store(root, Settings(), Warehouse(root), Archive(root), contracts)
    with store.warehouse.in_memory():
        yield store


def untestable_checks(contract: Contract, totals: Mapping[str, str]) -> dict[str, str]:
    """Name the checks that need more than the data and its control totals, with what each lacks."""
    lacking = dict.fromkeys(contract.late_arrivals, "needs earlier batches")
    lacking |= {name: "has no control total" for name in contract.reconcile if name not in totals}
    for name, check in contract.checks.items():
        if source := getattr(check, "source", None):
            lacking[name] = f"needs the landed rows of {source}"
    return lacking
