"""Telling that a delivery on disk has changed, without reading it."""

import hashlib
from contextlib import suppress
from pathlib import Path

from driftdesk.engine.inputs.controls import SIDECAR


def stamp_of(path: Path) -> str:
    """Return text that changes whenever the file or folder, or its sidecar, does."""
    stamps = []
    paths = sorted(path.rglob("*")) if path.is_dir() else [path]
    for file in [*paths, Path(f"{path}{SIDECAR}")]:
        with suppress(OSError):
            found = file.stat()
            stamps.append(f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}")
    return combined(stamps) if path.is_dir() else " ".join(stamps)


def combined(stamps: list[str]) -> str:
    """Combine several stamps into one."""
    return hashlib.sha256(" ".join(stamps).encode()).hexdigest()
