"""Locks between processes, for the jobs that must not overlap. A crash releases them."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from driftdesk.engine.model.errors import WorkspaceBusy
from driftdesk.engine.system import files


@contextmanager
def holding(path: Path, wait: float, busy: str, *, shared: bool = False) -> Iterator[None]:
    """Raises WorkspaceBusy, with the message `busy`, after `wait` seconds."""
    if not path.exists():
        path.touch(0o600)
        files.share(path)
    deadline = time.monotonic() + wait
    with path.open("rb") as lock:
        while True:
            try:
                fcntl.flock(lock, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise WorkspaceBusy(busy) from None
                time.sleep(0.01)
        yield
