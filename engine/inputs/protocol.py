"""The interface to where batches come from."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, BinaryIO, Protocol, TypeAlias

from pydantic import Field

from driftdesk.engine.model.values import Value


class Frame(Protocol):
    """Anything that exports Arrow: a table or a reader, or a pandas or Polars frame."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class LazyFrame(Protocol):
    def collect(self) -> Any: ...


Data: TypeAlias = (
    str | os.PathLike[str] | BinaryIO | Frame | LazyFrame | Sequence[Mapping[str, object]]
)


class Cursor(Value):
    """How far a table has been read."""

    input: str
    """The database, the table and the column."""
    value: str | None = None
    """The highest that was read."""
    seen: list[int] = Field(default=[])
    """A digest of each row that was taken with that value, or with none."""
    columns: list[str] = Field(default=[])
    """Those that the digests are of."""
    below: int = 0
    """How many rows had a lower value."""
    batch: str | None = None
    """The last one that the ledger had when the table was read."""


Cursors: TypeAlias = Callable[[str], Cursor | None]
"""Gives the source's cursor on an input."""


def no_cursors(input: str) -> None:
    return None


@dataclass(frozen=True)
class Delivery:
    """The data for one batch, and what its input knows of it without reading it."""

    data: Data
    name: str | None = None
    """For data that has no file name of its own."""
    version: str | None = None
    """Changes when the content does. A known one is skipped unread, and a new one under a known
    name is a correction."""
    period: datetime | None = None
    """The time that the data is for."""
    id: str | None = None
    """Identifies it in place of its name and hash."""
    cursor: Cursor | None = None
    """Committed together with its batch."""


class Input(Protocol):
    def open(self, cursors: Cursors = no_cursors) -> AbstractContextManager[list[Delivery]]:
        """The deliveries on offer, in the order to load them. They can be read inside the block."""
