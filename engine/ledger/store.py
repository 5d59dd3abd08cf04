"""One workspace's folder, and the two ways into its warehouse: to read, and to write."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from driftdesk.engine.contract.load import Document, refuse_idle_checks
from driftdesk.engine.gate.run import Part
from driftdesk.engine.inputs.archive import Archive, hash_of
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.contracts import ContractFiles, head_hash
from driftdesk.engine.ledger.history import History
from driftdesk.engine.ledger.warehouse import Warehouse, transaction
from driftdesk.engine.model.errors import ContractError, DriftdeskError, NotCopied
from driftdesk.engine.model.settings import FILE, Settings, load_settings
from driftdesk.engine.system import files, sql
from driftdesk.engine.system.failures import plain_errors
from driftdesk.engine.system.locks import holding


@dataclass(frozen=True)
class Store:
    root: Path
    settings: Settings
    warehouse: Warehouse
    archive: Archive
    contracts: ContractFiles
    history: History = field(default_factory=History)
    urls: dict[str, str] = field(default_factory=dict, repr=False)
    """Those that this process was given with a password, by the form that is stored."""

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
        with self.warehouse.locked(), self.warehouse.attached(db, writable=False):
            self.contracts.finish_pending_edits(db)
            yield

    @contextmanager
    def query(self) -> Iterator[sql.Connection]:
        with self.session() as db, self.reading(db):
            yield db

    @contextmanager
    def writing(self, db: sql.Connection, *, dry_run: bool = False) -> Iterator[None]:
        """One transaction. A dry run does the same work, and rolls it back."""
        with self.warehouse.locked(), self.warehouse.attached(db, writable=True):
            self.contracts.finish_pending_edits(db)
            with transaction(db, dry_run=dry_run):
                yield
            self.contracts.finish_pending_edits(db)
            if not dry_run:
                self.warehouse.announce()

    def checked_contract(self, source: str) -> Document:
        """Read a contract. Unless it is already in use, refuse a check that can never apply."""
        document = self.contracts.load(source)
        try:
            refuse_idle_checks(document, self.contracts.path(source))
        except ContractError:
            with self.query() as db:
                if head_hash(db, source) != document.hash:
                    raise
        return document

    def archive_lock(self, *, shared: bool) -> AbstractContextManager[None]:
        """An ingest archives its file before its batch exists, so a prune must wait for it."""
        if not self.warehouse.writable:
            return nullcontext()
        wait = 120 if self.warehouse.wait is None else self.warehouse.wait
        busy = f"{'A prune' if shared else 'An ingest'} is running. Try again when it ends."
        return holding(self.root / "raw.lock", wait, busy, shared=shared)

    def source_lock(self, source: str) -> AbstractContextManager[None]:
        """Keep other commands off a source, as its table and the ledger share no transaction."""
        self.contracts.path(source)  # Refuses a name that is not safe in a path.
        wait = 120 if self.warehouse.wait is None else self.warehouse.wait
        busy = f"Another driftdesk command is reading {source}. Try again when it ends."
        return holding(self.root / f"warehouse.{source}.lock", wait, busy)

    def is_pruned(self, batch: Batch) -> bool:
        paths = (self.archive.path(file.hash) for file in batch.files)
        return bool(batch.pruned_in) and not all(path.exists() for path in paths)

    def parts(self, batch: Batch) -> list[Part]:
        """The batch's archived files, checked against their hashes."""
        parts = self.unchecked_parts(batch)
        for part, file in zip(parts, batch.files, strict=True):
            if hash_of(part.path) != file.hash:
                raise DriftdeskError(
                    f"The file of {batch.batch} no longer matches its hash. Restore {part.path}"
                    " from a backup."
                )
        return parts

    def unchecked_parts(self, batch: Batch) -> list[Part]:
        if batch.observed:
            raise NotCopied(batch.source)
        parts = [Part(self.archive.path(file.hash), file.name, file.layout) for file in batch.files]
        if gone := next((part.path for part in parts if not part.path.exists()), None):
            pruned = f"was pruned in commit {batch.pruned_in}, so its rows cannot be read again"
            fate = pruned if batch.pruned_in else "is no longer in the archive"
            raise DriftdeskError(f"The file of {batch.batch} {fate}. Restore {gone} from a backup.")
        return parts
