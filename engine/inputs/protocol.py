"""The interface to where batches come from."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, BinaryIO, Protocol, TypeAlias


class Frame(Protocol):
    """Anything that exports Arrow: a table or a reader, or a pandas or Polars frame."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class LazyFrame(Protocol):
    def collect(self) -> Any: ...


Data: TypeAlias = (
    str | os.PathLike[str] | BinaryIO | Frame | LazyFrame | Sequence[Mapping[str, object]]
)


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


class Input(Protocol):
    def open(self) -> AbstractContextManager[list[Delivery]]:
        """The deliveries on offer, in the order to load them. They can be read inside the block."""
