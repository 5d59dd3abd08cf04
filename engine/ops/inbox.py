"""Looking into an inbox: which files are deliveries, and how to tell that one has changed."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from driftdesk.engine.inputs.controls import SIDECAR
from driftdesk.engine.model.times import time_in_name

# What uploaders and editors call a file until it is complete.
_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".swp", "~")


@dataclass(frozen=True)
class InboxFile:
    path: Path
    name: str
    """As the glob gives it, so that it still holds after the workspace has moved."""
    stamp: str
    """Changes whenever the file or its sidecar does."""
    written: datetime
    arrived: datetime
    """When it got its name here. A copy can keep an old `written`, but not this."""

    @property
    def order(self) -> tuple[datetime, datetime, str]:
        return time_in_name(self.path.name) or self.written, self.written, self.name


def files_in(root: Path, patterns: list[str]) -> Iterator[InboxFile]:
    """The files that match, and the folders of parts that have a _SUCCESS marker."""
    names = {
        name
        for pattern in patterns
        # Unlike Path.glob, this takes absolute patterns, and leaves out hidden files.
        for name in glob.glob(os.path.expanduser(pattern), root_dir=root, recursive=True)  # noqa: PTH111, PTH207
    }
    for name in names:
        path = root / name
        if path.name.startswith(("_", ".")) or path.name.lower().endswith((SIDECAR, *_UNFINISHED)):
            continue
        with suppress(OSError):  # It has gone since it was listed.
            marker = path / "_SUCCESS" if path.is_dir() else path
            if marker.is_file():
                found = marker.stat()
                yield InboxFile(
                    path=path,
                    name=os.fsencode(name).decode(errors="backslashreplace"),
                    stamp=stamp_of(path),
                    written=datetime.fromtimestamp(found.st_mtime, UTC),
                    arrived=datetime.fromtimestamp(found.st_ctime, UTC),
                )


def stamp_of(path: Path) -> str:
    stamps = []
    for each in (path / "_SUCCESS" if path.is_dir() else path, Path(f"{path}{SIDECAR}")):
        with suppress(OSError):
            found = each.stat()
            stamps.append(f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}")
    return " ".join(stamps)
