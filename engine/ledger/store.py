"""One workspace's folder, and the two ways into its warehouse: to read, and to write."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from driftdesk.engine.gate.run import Part
from driftdesk.engine.inputs.archive import Archive, hash_of
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.contracts import ContractFiles
from driftdesk.engine.ledger.history import History
from driftdesk.engine.ledger.warehouse import Warehouse, transaction
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.settings import FILE, Settings, load_settings
from driftdesk.engine.system import files, sql
from driftdesk.engine.system.locks import holding
from driftdesk.engine.tables import parquet


@dataclass(frozen=True)
class Store:
    root: Path
    settings: Settings
    warehouse: Warehouse
    archive: Archive
    contracts: ContractFiles
    history: History = field(default_factory=History)

    @classmethod
    def open(cls, root: Path, *, create: bool = False, wait: float | None = None) -> "Store":
        root = root.expanduser().absolute()
        if "?" in str(root):
            raise DriftdeskError(f"DuckDB cannot write under {root}: rename it without the ?.")
        with plain_errors():
            if create:
                files.make_folder(root)
            elif not any(
                (root / name).exists() for name in ("warehouse.duckdb", "contracts", FILE)
            ):
                raise DriftdeskError(
                    f"{root} is not a workspace. Name one with -w, make one with"
                    " `driftdesk init`, or try `driftdesk demo`."
                )
            settings = load_settings(root)
            warehouse = Warehouse(root, settings.wait if wait is None else wait)
            contracts = ContractFiles(root / Path(settings.contracts).expanduser())
            store = cls(root, settings, warehouse, Archive(root / "raw"), contracts)
            if create:
                files.make_folder(contracts.folder)
                with store.session() as db, store.writing(db):
                    pass
        return store

    def refuse_own_file(self, target: Path) -> None:
        """For a command's output, which must never land on what the workspace keeps."""
        path, root = target.resolve(), self.root.resolve()
        folders = (self.archive.folder, self.contracts.folder, root / "parquet")
        own = path.parent == root and (path.name.startswith("warehouse.") or path.name == FILE)
        if own or any(path.is_relative_to(each.resolve()) for each in folders):
            raise DriftdeskError(f"{target} belongs to the workspace. Name another file.")
        if path.exists() and not path.is_file():
            raise DriftdeskError(f"{target} is not a file that can be replaced. Name another.")

    def refuse_newer_format(self) -> None:
        """For a write whose first step is outside the warehouse."""
        if not self.warehouse.verified:
            with self.query():
                pass

    @contextmanager
    def session(self) -> Iterator[sql.Connection]:
        """A private scratch connection. The warehouse is not open yet."""
        with plain_errors(), sql.scratch() as db:
            yield db

    @contextmanager
    def reading(self, db: sql.Connection) -> Iterator[None]:
        self._follow_move(db)
        with self.warehouse.reading(db):
            self.contracts.settle(db)
            yield

    @contextmanager
    def query(self) -> Iterator[sql.Connection]:
        with self.session() as db, self.reading(db):
            yield db

    @contextmanager
    def writing(self, db: sql.Connection, *, keep: bool = True) -> Iterator[None]:
        """One transaction. A preview is the same work, not kept."""
        self._follow_move(db)
        with self.warehouse.locked(), self.warehouse.attached(db, writable=True):
            self.contracts.settle(db)
            with transaction(db, keep=keep):
                yield
                if keep and self.settings.routes:
                    from driftdesk.engine.alerts.owed import enqueue

                    enqueue(self, db)
            self.contracts.settle(db)
            if keep:
                self.warehouse.announce()

    def _follow_move(self, db: sql.Connection) -> None:
        """A view names its Parquet files by absolute path, which a move or a copy outdates."""
        if self.warehouse.located or not (self.root / "parquet").is_dir() or not self.writable:
            return
        with self.warehouse.locked():
            with self.warehouse.attached(db, writable=False):
                strays = [s for s in parquet.elsewhere(db, self.root) if s.folder.is_dir()]
            if strays:
                with self.warehouse.attached(db, writable=True), transaction(db):
                    parquet.relocate(db, strays)
        self.warehouse.located = True

    @property
    def writable(self) -> bool:
        paths = (self.root, self.warehouse.path)
        return all(os.access(path, os.W_OK) for path in paths if path.exists())

    def archive_lock(self, *, shared: bool) -> AbstractContextManager[None]:
        """An ingest archives its file before its batch exists, so a prune must wait for it."""
        if not self.writable:
            return nullcontext()
        wait = 120 if self.warehouse.wait is None else self.warehouse.wait
        busy = f"{'A prune' if shared else 'An ingest'} is running. Try again when it ends."
        return holding(self.root / "raw.lock", wait, busy, shared=shared)

    def parts(self, batch: Batch) -> list[Part]:
        """The batch's files, proved whole: rows are about to be judged from them."""
        parts = self.unchecked_parts(batch)
        for part, file in zip(parts, batch.files, strict=True):
            if hash_of(part.path) != file.hash:
                raise DriftdeskError(
                    f"The file of {batch.batch} no longer matches its hash. Restore {part.path}"
                    " from a backup."
                )
        return parts

    def unchecked_parts(self, batch: Batch) -> list[Part]:
        parts = [Part(self.archive.path(file.hash), file.name, file.layout) for file in batch.files]
        if gone := next((part.path for part in parts if not part.path.exists()), None):
            pruned = f"was pruned in commit {batch.pruned_in}, so its rows cannot be read again"
            fate = pruned if batch.pruned_in else "is no longer in the archive"
            raise DriftdeskError(f"The file of {batch.batch} {fate}. Restore {gone} from a backup.")
        return parts


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn the machine's refusals into errors that say what to do."""
    again = "Nothing is lost: run the command again"
    try:
        yield
    except BrokenPipeError:
        raise
    except duckdb.OutOfMemoryException as error:
        cause = "disk space for temporary files" if "offload" in str(error) else "memory"
        raise DriftdeskError(
            f"Out of {cause}. {again} with a larger DRIFTDESK_MEMORY (such as 4GB) or TMPDIR."
        ) from None
    except (OSError, duckdb.Error) as error:
        code = getattr(error, "errno", None)
        if code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or any(
            words in str(error) for words in ("No space left", "File too large", "quota exceeded")
        ):
            raise DriftdeskError(f"The disk is full. {again} once there is room.") from None
        if gone := re.search(
            r'No files found that match the pattern "(.*/parquet/.*)/', str(error)
        ):
            raise DriftdeskError(
                f"{gone[1]} should have the rows of a batch that was loaded through Spark."
                " Restore the workspace's parquet/ folder from a backup."
            ) from None
        if isinstance(error, OSError) and error.strerror:
            raise DriftdeskError(
                f"{error.filename or 'A file'}: {error.strerror}. {again} once that is put right."
            ) from None
        raise
