"""Locks between processes, for the jobs that must not overlap. A crash releases them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import portalocker

from driftdesk.engine.model.errors import WorkspaceBusy
from driftdesk.engine.system import files


@contextmanager
def holding(path: Path, wait: float, busy: str, *, shared: bool = False) -> Iterator[None]:
    """Hold a file lock for the block, or raise WorkspaceBusy(`busy`) after `wait` seconds."""
    if not path.exists():
        path.touch(0o600)
        files.share(path)
    flags = (portalocker.LOCK_SH if shared else portalocker.LOCK_EX) | portalocker.LOCK_NB
    try:
        with portalocker.Lock(path, "rb", timeout=wait, check_interval=0.01, flags=flags):
            yield
    except portalocker.AlreadyLocked:
        raise WorkspaceBusy(busy) from None
