"""Writing a workspace's files: durably, and open to its group but to nobody else."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from driftdesk.engine.model.errors import DriftdeskError

FILE_MODE = 0o660
FOLDER_MODE = 0o2770

_masking = threading.Lock()
_saved_masks: list[int] = []


def make_folder(path: Path) -> None:
    """Create a folder that is open to its group, unless it exists."""
    if not path.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.mkdir(mode=0o700, exist_ok=True)
        share(path, FOLDER_MODE)
        sync(path.parent)


def share(path: Path, mode: int = FILE_MODE) -> None:
    """Set a new file's mode, and give it its folder's group, as far as this user may."""
    with suppress(PermissionError):
        if (folder := path.parent.stat()).st_mode & 0o020 and not folder.st_mode & 0o002:
            os.chown(path, -1, folder.st_gid)
    with suppress(PermissionError):
        path.chmod(mode)


def sync(path: Path) -> None:
    """Flush a file or a folder to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_durably(path: Path, content: bytes, mode: int = FILE_MODE) -> None:
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    share(path, mode)
    sync(path.parent)


def publish(draft: Path, path: Path) -> None:
    """Rename `draft` to `path` atomically, and make the rename durable."""
    draft.replace(path)
    sync(path.parent)


@contextmanager
def group_only() -> Iterator[None]:
    """Close the files created in the block to all but their owner and group.

    This is for the files that DuckDB creates itself. The umask belongs to the whole process.
    """
    with _masking:
        _saved_masks.append(os.umask(0o007))
    try:
        yield
    finally:
        with _masking:
            os.umask(_saved_masks.pop())


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a draft file that replaces `target` once whole, so no reader sees half of it."""
    if not target.parent.is_dir():
        raise DriftdeskError(f"There is no folder {target.parent}. Make it, or name another.")
    draft = target.absolute().with_name(f".{target.name}.{os.getpid()}.draft")
    try:
        draft.touch()
        yield draft
        sync(draft)
        publish(draft, target)
    finally:
        with suppress(OSError):
            draft.unlink()
