"""Telling that a delivery on disk has changed, without reading it."""

import hashlib
from contextlib import suppress
from pathlib import Path

from driftdesk.engine.inputs.controls import SIDECAR


def stamp_of(path: Path) -> str:
    stamps = []
    for each in (*(sorted(path.rglob("*")) if path.is_dir() else [path]), Path(f"{path}{SIDECAR}")):
        with suppress(OSError):
            found = each.stat()
            stamps.append(f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}")
    return combined(stamps) if path.is_dir() else " ".join(stamps)


def combined(stamps: list[str]) -> str:
    return hashlib.sha256(" ".join(stamps).encode()).hexdigest()
