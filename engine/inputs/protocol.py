"""The interface to where batches come from."""

import os
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Protocol, TypeAlias, TypeVar

from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.report import Finding, Report

if TYPE_CHECKING:
    import pyarrow as pa

Item = TypeVar("Item", covariant=True)
CURSOR = "cursor"
"""The kind of a cursor's bookmarks, and what divides the table that it reads."""


class Frame(Protocol):
    """Anything that exports Arrow: a table or a reader, or a pandas or Polars frame."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class LazyFrame(Protocol):
    def collect(self) -> Any: ...


Data: TypeAlias = (
    str | os.PathLike[str] | BinaryIO | Frame | LazyFrame | Sequence[Mapping[str, object]]
)


@dataclass(frozen=True)
class Bookmark:
    """One part of an input's position, such as a file that was taken or a table's cursor.

    The ledger stores it with its batch, and only the input knows what its key and value mean.
    """

    input: str
    """The kind of input that it belongs to."""
    key: str
    value: str | None
    """None removes the bookmark."""
    moves_on_from: str | None = None
    """For a cursor, the value that it had before, or "" at its start.

    The commit is then refused if another run has moved the cursor meanwhile.
    """
    goes_back: bool = True
    """For a cursor, whether retracting its batch moves it back, so that the rows are read again."""
    batch: str | None = None
    """The batch that it was stored with."""


Position: TypeAlias = Callable[[str], dict[str, Bookmark]]
"""Reads the source's bookmarks for one kind of input, by their keys."""


def no_position(input: str) -> dict[str, Bookmark]:
    """The position of a source that has read nothing yet."""
    return {}


class TableSlice(NamedTuple):
    """Which rows of which table a delivery has."""

    database: str
    table: str
    divided_by: str = ""
    value: str = ""


@dataclass(frozen=True)
class Delivery:
    """The data for one batch, and what its input knows of it without reading it."""

    data: Data
    name: str | None = None
    """The name of data that has no file name of its own."""
    former_name: str | None = None
    """The name of the batch that this file last became, which may since have changed."""
    table: TableSlice | None = None
    version: str | None = None
    """Changes when the content does. A known version is skipped unread, and a new one under a known
    name is a correction."""
    period: datetime | None = None
    """The time that the data is for."""
    arrived_at: datetime | None = None
    """When it arrived, if that was before it was polled."""
    id: str | None = None
    """Identifies it in place of its name and hash. A new one must have only new rows."""
    bookmarks: Sequence[Bookmark] = ()
    """The input's position after this delivery, which is committed with its batch."""
    digests: "pa.Table | None" = None
    """For the rows of a table, what to know each by when it is read again."""
    may_be_updates: bool = False
    """Whether its rows could be other versions of some that have left their table."""
    copies: int = 0
    """How many of its rows are there because rows that were taken have been loaded again."""
    carried: int | None = 0
    """How many rows of its period earlier deliveries had, so that the period's volume is known.
    None if later ones will have more."""
    remaining: int = 0
    """How many more deliveries the input can give without waiting."""

    @property
    def size(self) -> int | None:
        """The number of bytes, if the data is one file on this machine."""
        if isinstance(self.data, str | os.PathLike) and os.path.isfile(self.data):  # noqa: PTH113
            return Path(self.data).stat().st_size
        return None


@dataclass(frozen=True)
class Checkpoint:
    """What an input has to record or to report when it has no batch to go with it."""

    bookmarks: Sequence[Bookmark] = ()
    error: InputError | None = None
    """A problem to show to the user, after which the input goes on."""
    incident_kind: str | None = None
    """The kind of the source's incident to bring up to date with `finding`."""
    finding: Finding | None = None
    """What is wrong with the input now. None resolves the incident."""
    log_as: str = "input"
    """The name in the audit log of the commit that does so."""
    skipped: Sequence[Report] = ()
    """The reports of the deliveries that the input itself knows to have been loaded."""


class Input(Protocol[Item]):
    """Where a source's batches come from: files, an inbox, a topic, a table, or a monitored one."""

    def poll(self, position: Position) -> Generator[Item | Checkpoint, None, None]:
        """Yield what is new since the position, one item at a time and in the order to load it.

        Each item is committed before the generator resumes, and its data need not outlast that.
        If it cannot be loaded, the error is raised at its `yield`, as in a context manager. The
        input may catch the error and go on. An error that it lets through ends the run.
        """
