"""A Delta table, read through its log: the rows of its current version."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from driftdesk.engine.inputs.logs import DELTA_LOG
from driftdesk.engine.inputs.protocol import Delivery, TableSlice
from driftdesk.engine.model.errors import InputError, needs_extra
from driftdesk.engine.model.urls import is_url
from driftdesk.engine.system import stores


def is_table(data: object) -> bool:
    if is_url(data):
        return stores.exists(f"{data.rstrip('/')}/{DELTA_LOG}")
    return isinstance(data, str | os.PathLike) and Path(data, DELTA_LOG).is_dir()


@contextmanager
def through_log(delivery: Delivery, name: str | None) -> Iterator[Delivery]:
    """Yield a delivery of a Delta table's current rows, or any other delivery unchanged.

    It carries the table's version, so that the next version is loaded as a correction.
    """
    if not is_table(delivery.data):
        yield delivery
        return
    with opened(str(delivery.data)) as table:
        name = delivery.name or name or ""
        whole = TableSlice(*name.rpartition("/")[::2])
        yield replace(delivery, data=table, name=name, table=whole, version=table.identity)


class DeltaSnapshot:
    """The current version of a Delta table, readable as an Arrow stream."""

    def __init__(self, location: str, scratch: Path) -> None:
        from deltalake import DeltaTable

        self._remote = {}
        self._folder = scratch if is_url(location) else Path(location).absolute()
        if is_url(location):  # Copied, so that one library and its credentials reach the store.
            self._remote = stores.listing(location)
            self._fetch([name for name in self._remote if name.startswith(f"{DELTA_LOG}/")])
        self._table = DeltaTable(self._folder)
        self.identity = f"{self._table.metadata().id}-{self._table.version()}"

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object:
        """Stream the rows. Files are fetched only now, as a version already loaded is skipped."""
        live = {Path(uri).name for uri in self._table.file_uris()}
        self._fetch([n for n in self._remote if Path(n).name in live or n.endswith(".bin")])
        return self._table.scan().__arrow_c_stream__(requested_schema)

    def _fetch(self, names: list[str]) -> None:
        for name in names:
            if (target := (self._folder / name).resolve()).is_relative_to(self._folder.resolve()):
                stores.download(self._remote[name], target)


@contextmanager
def opened(location: str) -> Iterator[DeltaSnapshot]:
    """Open a Delta table, and turn a failure to read it into an InputError."""
    try:
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise needs_extra(f"{location} is a Delta table. Reading it", "delta", InputError) from None
    with tempfile.TemporaryDirectory(prefix="driftdesk-") as scratch:
        try:
            yield DeltaSnapshot(location, Path(scratch))
        except (DeltaError, pa.ArrowException) as error:
            reason = str(error).partition("\n")[0].rpartition(" error: ")[2].rstrip(".")
            raise InputError(
                f"Cannot read the Delta table {location}: {reason}. Check its log and its files."
            ) from None
