"""Noticing a file that some process is still writing. This works on Linux only."""

import fcntl
import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from driftdesk.engine.model.errors import InputError

_PAUSE = 0.5


def refuse_open_for_writing(path: Path, file: BinaryIO) -> None:
    writers = _writers(path) if _may_have_writer(file) else set()
    if not writers:
        return
    # A caller may well hand over a finished temporary file that it has not closed.
    if writers <= _lineage():
        size = path.stat().st_size
        time.sleep(_PAUSE)
        if path.stat().st_size == size:
            return
    raise InputError(
        f"{path} is still being written, by process {min(writers)}. Run this again when it is done."
    )


def is_open_for_writing(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return _may_have_writer(file) and bool(_writers(path))
    return False


def _may_have_writer(file: BinaryIO) -> bool:
    """The kernel grants a read lease only on a file that nobody has open for writing."""
    if not hasattr(fcntl, "F_SETLEASE"):
        return False
    try:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # A broken lease must not kill us.
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError:
        return True
    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def _writers(path: Path) -> set[int]:
    target, found = path.resolve(), set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for link in (process / "fd").iterdir():
                with suppress(OSError):
                    if link.readlink() == target and link.lstat().st_mode & 0o200:
                        found.add(int(process.name))
    return found


def _lineage() -> set[int]:
    found, process = set(), os.getpid()
    with suppress(OSError):
        while process:
            found.add(process)
            process = int(Path(f"/proc/{process}/stat").read_text().rsplit(")", 1)[1].split()[1])
    return found
