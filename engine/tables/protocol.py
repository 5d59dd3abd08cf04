"""The interface to where a source's rows live."""

from typing import Literal, Protocol, TypeAlias

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.ledger.moves import RowNumbers

Place: TypeAlias = Literal["landing", "quarantine"]


class Tables(Protocol):
    """One source's landed and quarantined rows. Writes join the open transaction."""

    def relation(self, place: Place) -> str:
        """SQL to read the rows from. Each has `_batch`, `_row` and `_commit`."""

    def insert(self, place: Place, query: str) -> int:
        """Add the query's rows, matching columns by name, and return how many there were."""

    def delete(self, place: Place, batch: str, rows: RowNumbers | None = None) -> None:
        """Remove these rows of a batch, or all of them."""

    def follow(self, earlier: list[Contract], contract: Contract) -> None:
        """Take on a new contract version, or refuse one that would alter what has landed."""
