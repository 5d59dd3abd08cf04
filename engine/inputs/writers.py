"""Noticing a file that some process is still writing. Only Linux tells."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from driftdesk.engine.model.errors import InputError

_PAUSE = 0.5
_CLOCK_TICK = 0.02
# Listing every process's files takes a while, so it is not done for a file at rest this long.
_AT_REST = 24 * 3600


def refuse_open_for_writing(path: Path) -> None:
    if not (writers := writers_of(path)):
        return
    import psutil

    # A caller may well hand over a finished temporary file that it has not closed.
    if writers <= {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}:
        size = path.stat().st_size
        time.sleep(_PAUSE)
        if path.stat().st_size == size:
            return
    raise InputError(
        f"{path} is still being written, by process {min(writers)}. Run this again when it is done."
    )


def writers_of(path: Path) -> set[int]:
    """Return the ids of the processes that have the file open for writing."""
    with suppress(OSError):
        changed = path.stat().st_ctime
        target = str(path.resolve())
        if time.time() - changed < _AT_REST:
            # A list made since the file last changed has whoever changed it.
            if not changed + _CLOCK_TICK < _listing.made_at or target in _listing.writers:
                _listing.renew()
            return _listing.writers.get(target, set())
    return set()


@dataclass
class _Listing:
    made_at: float = 0
    writers: dict[str, set[int]] = field(default_factory=dict)

    def renew(self) -> None:
        import psutil

        began = time.time()
        found: dict[str, set[int]] = {}
        for process in psutil.process_iter(["open_files"]):
            for file in process.info["open_files"] or ():
                if getattr(file, "mode", "r") != "r":
                    found.setdefault(file.path, set()).add(process.pid)
        self.writers = found
        self.made_at = began


_listing = _Listing()
