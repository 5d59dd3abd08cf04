"""Noticing a file that some process is still writing. Only Linux tells."""

import os
import time
from contextlib import suppress
from pathlib import Path

from driftdesk.engine.model.errors import InputError

_PAUSE = 0.5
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
    """The ids of the processes that have the file open for writing."""
    with suppress(OSError):
        if time.time() - path.stat().st_ctime < _AT_REST:
            import psutil

            target = str(path.resolve())
            return {
                process.pid
                for process in psutil.process_iter(["open_files"])
                for file in process.info["open_files"] or ()
                if file.path == target and getattr(file, "mode", "r") != "r"
            }
    return set()
