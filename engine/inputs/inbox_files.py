"""Looking into an inbox, for the files that are deliveries."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from driftdesk.engine.inputs import names
from driftdesk.engine.inputs.controls import SIDECAR
from driftdesk.engine.inputs.logs import DELTA_LOG
from driftdesk.engine.inputs.stamps import combined, stamp_of
from driftdesk.engine.model.urls import is_url, without_passwords
from driftdesk.engine.system import stores

# What uploaders and editors call a file until it is complete.
_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".swp", "~")
_MARKERS = ("_SUCCESS", DELTA_LOG)


@dataclass(frozen=True)
class InboxFile:
    location: Path | str
    """A path, or a URL."""
    name: str
    """As the glob gives it, so that it still holds after the workspace has moved."""
    stamp: str
    """Changes whenever the file, a part of the folder or its sidecar does."""
    written: datetime
    arrived: datetime
    """When it got its name here. A copy can keep an old `written`, but not this."""

    @property
    def order(self) -> tuple[datetime, datetime, str]:
        """The key that sorts files for loading: by the time in the name, or else when written."""
        return names.time_in_path(self.name) or self.written, self.written, self.name


def files_in(root: Path, pattern: str) -> list[InboxFile]:
    """List the matching files, folders that have a _SUCCESS marker, and Delta tables."""
    found = list(_in_store(pattern) if is_url(pattern) else _on_disk(root, pattern))
    whole = {file.name.rstrip("/") for file in found}
    return [file for file in found if whole.isdisjoint(_folders_of(file.name.rstrip("/")))]


def _folders_of(name: str) -> Iterator[str]:
    while name := name.rpartition("/")[0]:
        yield name


def _is_delivery(name: str) -> bool:
    return not (names.is_marker(name) or name.lower().endswith((SIDECAR, *_UNFINISHED)))


def _on_disk(root: Path, pattern: str) -> Iterator[InboxFile]:
    # Unlike Path.glob, this takes absolute patterns, and leaves out hidden files.
    for name in glob.glob(os.path.expanduser(pattern), root_dir=root, recursive=True):  # noqa: PTH111, PTH207
        path = root / name
        with suppress(OSError):  # It has gone since it was listed.
            marks = [path / marker for marker in _MARKERS] if path.is_dir() else [path]
            marker = next((mark for mark in marks if mark.is_file() or mark.is_dir()), None)
            if marker and _is_delivery(path.name):
                found = marker.stat()
                yield InboxFile(
                    location=path,
                    name=names.printable(name),
                    stamp=stamp_of(path),
                    written=datetime.fromtimestamp(found.st_mtime, UTC),
                    arrived=datetime.fromtimestamp(found.st_ctime, UTC),
                )


def _in_store(pattern: str) -> Iterator[InboxFile]:
    found = stores.matching(pattern)
    sidecars = stores.matching(f"{pattern.rstrip('/')}{SIDECAR}") if found else {}
    for url, inside in found.items():
        complete = any(name.partition("/")[0] in ("", *_MARKERS) for name in inside)
        if complete and _is_delivery(names.base(url)):
            objects = [*inside.values(), *sidecars.get(f"{url}{SIDECAR}", {}).values()]
            stamp = combined([f"{part.url} {part.version}" for part in objects])
            written = max(part.modified for part in inside.values())
            yield InboxFile(url, without_passwords(url), stamp, written, written)
