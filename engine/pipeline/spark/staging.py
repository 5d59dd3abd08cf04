"""The folder that executors write to, which is removed unless the ledger commits it."""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from driftdesk.engine.ledger import parquet_files
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.system import files

_ABANDONED_AFTER = 2 * 24 * 3600


@contextmanager
def staging(store: Store, source: str) -> Iterator[Path]:
    folder = store.root / "parquet" / source / uuid.uuid4().hex
    for each in (folder.parent.parent, folder.parent, folder):
        files.make_folder(each)
    try:
        yield folder
    finally:
        with suppress(DriftdeskError):  # If the ledger cannot be asked, the files must stay.
            _tidy(store, folder)


def _tidy(store: Store, own: Path) -> None:
    with store.query() as db:
        committed = {each.folder.name: each.landing for each in parquet_files.find(db)}
    for folder in own.parent.iterdir():
        old = time.time() - folder.stat().st_mtime > _ABANDONED_AFTER
        if folder.name not in committed and (folder == own or old):
            shutil.rmtree(folder, ignore_errors=True)
    if own.name in committed:
        shutil.rmtree(own / "suspects", ignore_errors=True)
        unused = [".*", "local-*", *([] if committed[own.name] else ["landing-*", "keys-*"])]
        for path in [path for pattern in unused for path in own.glob(pattern)]:
            path.unlink(missing_ok=True)
