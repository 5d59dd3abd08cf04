"""Files, folders of parts and streams as input, here or in an object store."""

import glob
import os
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, TypeVar

from driftdesk.engine.inputs import logs, names
from driftdesk.engine.inputs.archive import Archive, hash_of
from driftdesk.engine.inputs.controls import SIDECAR
from driftdesk.engine.inputs.protocol import Checkpoint, Data, Delivery, Position
from driftdesk.engine.inputs.writers import refuse_open_for_writing
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.urls import is_url, without_passwords
from driftdesk.engine.system import stores

File = TypeVar("File")


@dataclass(frozen=True)
class Files:
    given: Sequence[Data]
    by_date: bool = False
    """Offer those with a date in their path first, oldest first."""
    expand_globs: bool = True

    @classmethod
    def of_samples(cls, given: Any) -> Self:
        """From one sample, or several. A list of dicts is one."""
        kinds = ("__fspath__", "__arrow_c_stream__", "collect", "read")
        if isinstance(given, str) or any(hasattr(given, name) for name in kinds):
            return cls([given])
        items = list(given)
        return cls([items] if items and isinstance(items[0], Mapping) else items)

    def poll(self, position: Position) -> Generator[Delivery | Checkpoint, None, None]:
        """Yield every file. One that cannot be read does not stop the others."""
        found = self.given
        if self.expand_globs:
            found = [file for data in found for file in _expanded(data)]
        yield from one_by_one([Delivery(data) for data in self.in_order(found)])

    def in_order(self, found: Sequence[Data]) -> list[Data]:
        def date(data: Data) -> datetime:
            dated = names.time_in_path(name_of(data)) if self.by_date else None
            return dated or datetime.max.replace(tzinfo=UTC)

        return sorted(found, key=date)


def one_by_one(deliveries: Sequence[Delivery]) -> Generator[Delivery | Checkpoint, None, None]:
    """Yield deliveries that do not depend on each other, and report those that are unreadable."""
    for done, delivery in enumerate(deliveries, 1):
        try:
            yield replace(delivery, remaining=len(deliveries) - done)
        except InputError as error:
            yield Checkpoint(error=error)


def _expanded(data: Data) -> Sequence[Data]:
    """No shell can expand a glob in a store."""
    if not (is_url(data) and glob.has_magic(data)):
        return [data]
    found = [url for url in stores.matching(data) if not names.is_marker(names.base(url))]
    if not found:
        raise InputError(f"Nothing matches {data}. Check the URL.")
    return [url for url in found if not url.endswith(SIDECAR)]


def path_of(data: Data, workspace: Path | None = None) -> str | None:
    """Return a delivery's name: its whole path, less the folders that also hold the workspace."""
    if is_url(data):
        return without_passwords(data).partition("://")[2].rstrip("/")
    if not isinstance(data, str | os.PathLike):
        return None
    path = Path(data).absolute()
    if path.is_dir():
        path = path.resolve()
    elif path.is_file():  # A link to a file keeps its name, as its target may be named by a hash.
        path = path.parent.resolve() / path.name
    shared = os.path.commonpath([path.parent, workspace.resolve() if workspace else path.anchor])
    return names.printable(path.relative_to(shared).as_posix())


def name_of(data: Data, workspace: Path | None = None) -> str | None:
    """Return the name that a file is read under, which has only its date and partition folders."""
    path = path_of(data, workspace)
    return path and names.shortened(path.partition("/")[2] if is_url(data) else path)


def files_in(path: Path) -> list[tuple[str, Path]]:
    """The folder's parts, each with its path from there. A file is its own part, ""."""
    if not path.exists():
        raise InputError(f"There is no file {path}. Check the path.")
    for above in path.absolute().parents:
        if (above / logs.DELTA_LOG).is_dir():
            raise logs.loose_delta(str(path), str(above))
    if not path.is_dir():
        return [("", path)]
    inside = {f.relative_to(path).as_posix(): f for f in path.rglob("*") if f.is_file()}
    return _parts(str(path), inside)


def fetch(url: str, scratch: Path) -> list[tuple[str, Path]]:
    """As `files_in`, for an object or a prefix, copied to a scratch folder."""
    if not (inside := stores.listing(url)):
        raise InputError(f"There is no object or prefix {url}. Check the URL.")
    # Delta keeps its files in the table's own folder, or in partition folders under it.
    above = url.rstrip("/").rpartition("/")[0]
    while "=" in names.base(above):
        above = above.rpartition("/")[0]
    with suppress(stores.Forbidden):  # A feed's rights can well end at its own prefix.
        if above.count("/") > 1 and stores.exists(f"{above}/{logs.DELTA_LOG}"):
            raise logs.loose_delta(url, above)
    parts = _stored_parts(url, inside)
    for position, (_, stored) in enumerate(parts):
        stores.download(stored, scratch / str(position))
    # Each part is whole, but a writer may have replaced some of them after others were read.
    before, after = (
        [(name, stored.version) for name, stored in listed]
        for listed in (parts, _stored_parts(url, stores.listing(url)))
    )
    if before != after:
        raise InputError(f"{url} is still being written. Run this again when it is complete.")
    return [(relative, scratch / str(position)) for position, (relative, _) in enumerate(parts)]


def _stored_parts(url: str, inside: Mapping[str, stores.Object]) -> list[tuple[str, stores.Object]]:
    return [("", inside[""])] if "" in inside else _parts(url, inside)


def _parts(folder: str, inside: Mapping[str, File]) -> list[tuple[str, File]]:
    logs.refuse_logged(folder, inside)
    found = {names.printable(n): file for n, file in inside.items() if not names.is_marker(n)}
    if not found:
        raise InputError(f"The folder {folder} has no data files.")
    return [(name, found[name]) for name in sorted(found)]


def keep_file(path: Path, archive: Archive | None) -> tuple[str, Path]:
    """The file's hash, and where to read it from."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    with file:
        refuse_open_for_writing(path)
        before = os.fstat(file.fileno())
        digest = archive.keep(file) if archive else hash_of(path)
        after = os.fstat(file.fileno())
    if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
        raise InputError(f"{path} is still being written. Run this again when it is complete.")
    return digest, archive.path(digest) if archive else path
