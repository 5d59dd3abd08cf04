"""The archive: every input, unchanged, under the hash of its bytes."""

import hashlib
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from driftdesk.engine.system import files

_BLOCK = 4 * 2**20
_ABANDONED_AFTER = 24 * 3600


@dataclass(frozen=True)
class Archive:
    folder: Path

    def path(self, digest: str) -> Path:
        return self.folder / digest[:2] / digest

    def keep(self, source: BinaryIO) -> str:
        """Store a stream's bytes durably, and return their hash."""
        files.make_folder(self.folder)
        self._sweep()
        descriptor, name = tempfile.mkstemp(prefix="incoming-", dir=self.folder)
        draft = Path(name)
        digest = hashlib.sha256()
        try:
            with os.fdopen(descriptor, "wb") as copy, ThreadPoolExecutor(1) as hashing:
                while block := source.read(_BLOCK):
                    hashed = hashing.submit(digest.update, block)
                    copy.write(block)
                    hashed.result()
                copy.flush()
                os.fsync(copy.fileno())
            path = self.path(digest.hexdigest())
            files.make_folder(path.parent)
            files.share(draft, 0o440)
            files.publish(draft, path)
        finally:
            draft.unlink(missing_ok=True)
        return digest.hexdigest()

    def continues(self, digest: str, longer: Path, *, only_mid_line: bool) -> bool:
        """Tell whether a file is an archived one, and then some more bytes."""
        short = self.path(digest)
        if not short.exists() or short.stat().st_size >= longer.stat().st_size:
            return False
        with short.open("rb") as first, longer.open("rb") as second:
            last = b"\n"
            while block := first.read(2**20):
                if block != second.read(len(block)):
                    return False
                last = block[-1:]
            return not only_mid_line or (last not in b"\r\n" and second.read(1) not in b"\r\n")

    def _sweep(self) -> None:
        """Remove the partial copies that killed processes left."""
        for draft in self.folder.glob("incoming-*"):
            with suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER:
                    draft.unlink()


def hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
