"""Opening the warehouse: briefly, and under a lock of our own.

Across processes a DuckDB reader blocks a writer, and DuckDB's own lock is released by any close
of the file in the process. So every open, reads included, first takes an exclusive flock through
a fresh descriptor.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from driftdesk.engine.ledger import migrations, schema
from driftdesk.engine.model.errors import DriftdeskError, WarehouseHeldOpen
from driftdesk.engine.system import files, sql
from driftdesk.engine.system.locks import holding

# Our own processes always let go. Someone's open SQL shell may not.
_WAIT_FOR_LOCK = 120.0
_WAIT_FOR_CLIENT = 15.0


@dataclass
class Warehouse:
    root: Path
    wait: float | None = None
    verified: bool = False
    """Whether its format has been seen to be ours."""
    _kept: threading.local = field(default_factory=threading.local)
    """In a thread that keeps it open, its `name`."""

    @property
    def path(self) -> Path:
        return self.root / "warehouse.duckdb"

    @property
    def writable(self) -> bool:
        return all(os.access(path, os.W_OK) for path in (self.root, self.path) if path.exists())

    @property
    def is_kept_open(self) -> bool:
        """Whether this thread keeps it open, so that nobody else can commit."""
        return bool(getattr(self._kept, "name", None))

    def marker(self) -> str:
        """Changes with every commit, and can be polled without the lock."""
        try:
            return (self.root / "warehouse.changed").read_text()
        except OSError:
            return ""

    def locked(self) -> AbstractContextManager[None]:
        path = self.root / "warehouse.lock"
        if self.is_kept_open or not (
            path.exists() or self.path.exists() or os.access(self.root, os.W_OK)
        ):
            return nullcontext()
        busy = f"Another driftdesk command is using {self.root}. Try again when it ends."
        return holding(path, _WAIT_FOR_LOCK if self.wait is None else self.wait, busy)

    @contextmanager
    def attached(self, db: sql.Connection, *, writable: bool) -> Iterator[None]:
        """Make the warehouse the connection's default database. The lock must be held."""
        if self.is_kept_open:
            db.execute(f"USE {self._kept.name}")
            try:
                yield
            finally:
                db.execute("USE memory")
            return
        if not self.path.exists():
            if not writable:
                with _using(db, "':memory:'", ""):
                    schema.create(db)
                    yield
                return
            self._create(db)
        if writable and not self.verified and self.path.with_suffix(".duckdb.wal").exists():
            # Opening for writing replays the log into the file, which a newer format forbids.
            with self.attached(db, writable=False):
                pass
        with self._open(db, writable):
            found = self._format(db)
            if found == schema.FORMAT:
                self.verified = True
                yield
                return
        if not self.writable:
            raise DriftdeskError(
                f"{self.path} is in format {found}, and needs an upgrade. Ask someone with write"
                " access to run `driftdesk status` on it."
            )
        with self._open(db, writable=True), transaction(db):
            migrations.migrate(db, found)
        with self._open(db, writable):
            yield

    @contextmanager
    def kept_open(self) -> Iterator[None]:
        """For a run of this thread's commits, as closing the file costs more than a small one."""
        if self.is_kept_open:
            yield
            return
        with (
            sql.on_one_thread(),
            sql.scratch() as db,
            self.locked(),
            self.attached(db, writable=True),
        ):
            self._kept.name = sql.scalar(db, "SELECT current_database()")
            try:
                yield
            finally:
                self._kept.name = None

    @contextmanager
    def in_memory(self) -> Iterator[None]:
        """Give this thread an empty warehouse in place of the file, until the block ends."""
        with sql.scratch() as db, _using(db, "':memory:'", ""):
            schema.create(db)
            self._kept.name = sql.scalar(db, "SELECT current_database()")
            try:
                yield
            finally:
                self._kept.name = None

    def announce(self) -> None:
        path = self.root / "warehouse.changed"
        with suppress(OSError):  # The commit stands, and consoles also refresh by the clock.
            path.write_text(str(time.time_ns()))
            files.share(path)

    def _create(self, db: sql.Connection) -> None:
        draft = self.root / "warehouse.new"
        for leftover in (draft, self.root / "warehouse.new.wal"):
            leftover.unlink(missing_ok=True)
        options = f"(STORAGE_VERSION '{schema.STORAGE_VERSION}')"
        with files.group_only(), _using(db, sql.literal(str(draft)), options):
            with transaction(db):
                schema.create(db)
            db.execute("CHECKPOINT")
        files.share(draft)
        files.publish(draft, self.path)

    @contextmanager
    def _open(self, db: sql.Connection, writable: bool) -> Iterator[None]:
        if writable and not self.writable:
            raise DriftdeskError(
                f"{self.root} is read-only for you. Nothing was changed: ask for write access."
            )
        options = "(TYPE duckdb)" if writable else "(TYPE duckdb, READ_ONLY)"
        wait = _WAIT_FOR_CLIENT if self.wait is None else self.wait
        with files.group_only(), _using(db, sql.literal(str(self.path)), options, wait):
            yield

    def _format(self, db: sql.Connection) -> int:
        try:
            found = int(sql.scalar(db, "SELECT version FROM ledger.format"))
        except duckdb.CatalogException:
            raise DriftdeskError(
                f"{self.path} is not a driftdesk warehouse. Move it away, or use another folder."
            ) from None
        if found > schema.FORMAT:
            raise DriftdeskError(
                f"{self.path} is in format {found}, and this driftdesk reads up to"
                f" {schema.FORMAT}. It was not touched: upgrade driftdesk."
            )
        return found


@contextmanager
def transaction(db: sql.Connection, *, dry_run: bool = False) -> Iterator[None]:
    db.execute("BEGIN")
    try:
        yield
    except BaseException:
        with suppress(duckdb.Error):
            db.execute("ROLLBACK")
        raise
    db.execute("ROLLBACK" if dry_run else "COMMIT")


@contextmanager
def _using(db: sql.Connection, path: str, options: str, wait: float = 0) -> Iterator[None]:
    name = sql.unique_name("warehouse")
    try:
        holder = sql.attach_when_free(db, f"ATTACH {path} AS {name} {options}; USE {name}", wait)
    except duckdb.Error as error:
        reason = str(error).splitlines()[0]
        raise DriftdeskError(f"Cannot open {path}: {reason}") from None
    if holder:
        raise WarehouseHeldOpen(holder)
    try:
        yield
    finally:
        db.execute(f"USE memory; DETACH {name}")
