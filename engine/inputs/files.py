"""Files, folders of parts and streams as input, and copying them to the archive."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from driftdesk.engine.inputs.archive import Archive, hash_of
from driftdesk.engine.inputs.protocol import Data, Delivery
from driftdesk.engine.inputs.writers import refuse_open_for_writing
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.times import time_in_name


@dataclass(frozen=True)
class Files:
    given: Sequence[Data]
    by_date: bool = False
    """Offer those with a date in their name first, oldest first."""

    @classmethod
    def of_samples(cls, given: Any) -> Self:
        """From one sample, or several. A list of dicts is one."""
        kinds = ("__fspath__", "__arrow_c_stream__", "collect", "read")
        if isinstance(given, str) or any(hasattr(given, name) for name in kinds):
            return cls([given])
        items = list(given)
        return cls([items] if items and isinstance(items[0], Mapping) else items)

    def open(self) -> AbstractContextManager[list[Delivery]]:
        def date(data: Data) -> datetime:
            dated = time_in_name(name_of(data) or "") if self.by_date else None
            return dated or datetime.max.replace(tzinfo=UTC)

        return nullcontext([Delivery(data) for data in sorted(self.given, key=date)])


def name_of(data: Data) -> str | None:
    return _printable(Path(data).absolute().name) if isinstance(data, str | os.PathLike) else None


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def files_in(path: Path) -> list[tuple[str, Path]]:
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
