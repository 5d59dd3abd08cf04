"""The interface to where a source's rows live."""

from collections.abc import Mapping
from typing import Literal, Protocol, TypeAlias

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.ledger.moves import RowNumbers

Place: TypeAlias = Literal["landing", "quarantine"]
Chosen: TypeAlias = Mapping[str, RowNumbers | None]
"""Row numbers by batch. None stands for all of the batch's rows in that place."""


class Tables(Protocol):
    """One source's landed and quarantined rows. Writes join the open transaction."""

    def relation(self, place: Place) -> str:
        """Return SQL to read the rows from. Each row has `_batch`, `_row` and `_commit`."""

    def insert(self, place: Place, query: str) -> int:
        """Add the query's rows, matching columns by name, and return how many there were."""

    def delete(self, place: Place, chosen: Chosen) -> None:
        """Remove these rows."""

    def follow(self, earlier: list[Contract], contract: Contract) -> None:
        """Take on a new contract version, or refuse one that would alter what has landed."""
