"""Taking in a delivery: from a path, a stream or an Arrow table to files that hold still."""

import hashlib
import io
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import pyarrow as pa

from driftdesk.engine.gate.run import Part
from driftdesk.engine.inputs.archive import Archive, hash_of
from driftdesk.engine.inputs.database import Slice
from driftdesk.engine.inputs.writers import refuse_open_for_writing
from driftdesk.engine.ledger.batches import ArchivedFile
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.system.sql import ROW_GROUP

Data: TypeAlias = str | os.PathLike[str] | BinaryIO | pa.Table | pa.RecordBatchReader
KeepFiles: TypeAlias = Callable[[list[Path], Archive | None], list[tuple[str, Path]]]

_DATED = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_./]?)(\d\d)\2(\d\d)"
    r"(?:[T_ -]?(\d\d)(?:[-:_.]?(\d\d)(?:[-:_.]?(\d\d))?)?)?(?!\d)"
)


@dataclass(frozen=True)
class Delivery:
    name: str | None
    files: list[ArchivedFile]
    parts: list[Part]

    @property
    def hash(self) -> str:
        if len(self.files) == 1:
            return self.files[0].hash
        return hashlib.sha256(" ".join(file.hash for file in self.files).encode()).hexdigest()


@contextmanager
def receive(
    data: Data, archive: Archive | None, keep_files: KeepFiles | None = None
) -> Iterator[Delivery]:
    """With no archive, nothing is kept: files are read where they lie."""
    with tempfile.TemporaryDirectory(prefix="driftdesk-") as folder:
        name, files, parts = None, [], []
        if isinstance(data, str | os.PathLike):
            name = _printable(Path(data).absolute().name)
            sources: list[tuple[str, Path | BinaryIO]] = list(_files_in(Path(data)))
        elif hasattr(data, "__arrow_c_stream__"):
            name = data.name if isinstance(data, Slice) else None
            sources = [("the table", _as_file(data, Path(folder, "table.arrow")))]
        elif hasattr(data, "read") and not isinstance(data, io.TextIOBase):
            sources = [("the input", data)]
        else:
            kind = type(data).__name__
            raise InputError(f"Cannot read a {kind}. Give a path, a binary file or an Arrow table.")
        paths = [source for _, source in sources if isinstance(source, Path)]
        if keep_files and not isinstance(data, str | os.PathLike):
            raise InputError("Spark reads files: give a folder that every executor can see.")
        scratch = Archive(Path(folder))
        kept = (
            keep_files(paths, archive)
            if keep_files
            else [_keep(s, archive, scratch) for _, s in sources]
        )
        for (label, _), (digest, path) in zip(sources, kept, strict=True):
            files.append(ArchivedFile(name=label, hash=digest))
            parts.append(Part(path, label))
        yield Delivery(name, files, parts)


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _files_in(path: Path) -> list[tuple[str, Path]]:
    if not path.exists():
        raise InputError(f"There is no file {path}. Check the path.")
    if not path.is_dir():
        return [(_printable(path.name), path)]
    # Names that start with _ or . are a writer's markers, such as _SUCCESS and checksums.
    found = sorted(
        (_printable(str(file.relative_to(path))), file)
        for file in path.rglob("*")
        if file.is_file()
        and not any(p.startswith(("_", ".")) for p in file.relative_to(path).parts)
    )
    if not found:
        raise InputError(f"The folder {path} has no data files.")
    return found


def _as_file(data: Any, path: Path) -> Path:
    reader = pa.RecordBatchReader.from_stream(data)
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(str(path), reader.schema, options=options) as writer:
        for chunk in reader:
            for start in range(0, len(chunk), ROW_GROUP):
                writer.write_batch(chunk.slice(start, ROW_GROUP))
    return path


def _keep(source: Path | BinaryIO, archive: Archive | None, scratch: Archive) -> tuple[str, Path]:
    if isinstance(source, Path) and source.is_file():
        return keep_file(source, archive)
    # A stream or a pipe can be read only once, so even a check needs a copy.
    with source.open("rb") if isinstance(source, Path) else nullcontext(source) as stream:
        digest = (archive or scratch).keep(stream)
    return digest, (archive or scratch).path(digest)


def keep_file(path: Path, archive: Archive | None) -> tuple[str, Path]:
    """The file's hash, and where to read it from."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    with file:
        refuse_open_for_writing(path, file)
        before = os.fstat(file.fileno())
        digest = archive.keep(file) if archive else hash_of(path)
        after = os.fstat(file.fileno())
    if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
        raise InputError(f"{path} is still being written. Run this again when it is complete.")
    return digest, archive.path(digest) if archive else path


def time_in_name(name: str) -> datetime | None:
    """A date, with its time if it has one, in a name such as `orders_2025-03-04T0600.csv`."""
    for match in reversed(list(_DATED.finditer(name))):
        year, _, month, day, *clock = match.groups()
        for parts in (clock, []):
            try:
                hour, minute, second = [*(int(part or 0) for part in parts), 0, 0, 0][:3]
                return datetime(int(year), int(month), int(day), hour, minute, second, tzinfo=UTC)
            except ValueError:
                continue
    return None
