"""A source's landed or quarantined rows, whole or as the changes since a commit."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import duckdb
import pyarrow as pa

from driftdesk.engine.ledger import commits, contracts, moves
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError, refuse_connection_string
from driftdesk.engine.model.report import State
from driftdesk.engine.model.urls import without_passwords
from driftdesk.engine.model.values import Value
from driftdesk.engine.system import sql, stores
from driftdesk.engine.system.failures import plain_errors
from driftdesk.engine.system.files import replacing
from driftdesk.engine.system.locks import holding
from driftdesk.engine.tables.rows import landing, quarantine

_FORMULA = r"^[-=+@\t\r]"
_COPY_OPTIONS = {
    "parquet": "FORMAT parquet, COMPRESSION zstd",
    "csv": "FORMAT csv, HEADER, COMPRESSION none",
    "jsonl": "FORMAT json, COMPRESSION none",
}


@dataclass(frozen=True)
class Extract:
    """Which rows to export, and in what form."""

    source: str
    quarantined: bool = False
    since: int | None = None
    format: str | None = None
    """By default, as the file's name says."""
    verbatim: bool = False
    """Leave text in a CSV that a spreadsheet would run as a formula."""


class Exported(Value):
    source: str
    file: str | None
    """None where there were no changes to write."""
    rows: int
    deletes: int
    since: int | None
    commit: int
    """The `since` of the next export."""


@dataclass(frozen=True)
class _Place:
    """A commit that an export reached."""

    commit: int
    made_at: datetime | None
    """Tells it from another of its number, in a workspace that was restored from a backup."""


def as_arrow(store: Store, extract: Extract) -> pa.Table:
    """Return the rows as an Arrow table, with the last commit in its schema's metadata."""
    with _snapshot(store, extract, extract.since) as (db, last):
        table = db.sql("FROM exported ORDER BY _batch, _row").to_arrow_table()
    return table.replace_schema_metadata({"commit": str(last.commit)})


def to_disk(store: Store, extract: Extract, out: str, incremental: bool) -> Exported:
    """Export to the file `out`, or if `incremental`, add a file of changes to that folder."""
    refuse_connection_string(out)
    if incremental:
        return _to_folder(store, extract, Path(out))
    return _to_file(store, extract, Path(out))


def to_store(store: Store, extract: Extract, url: str, incremental: bool) -> Exported:
    """Export to an object store as `to_disk` would, by way of a scratch folder."""
    with tempfile.TemporaryDirectory(prefix="driftdesk-") as scratch:
        if not incremental:
            done = _to_file(store, extract, Path(scratch, url.rpartition("/")[2] or "export"), url)
            stores.upload(Path(done.file or ""), url)
            return done.but(file=without_passwords(url))
        url = url.rstrip("/")
        cursor = Path(scratch, f".{_stem(extract)}.cursor")
        busy = f"Another export is writing to {url}. Try again when it ends."
        with plain_errors(), holding(store.root / "export.lock", 60, busy):
            for name in stores.listing(url):
                if name.startswith(f"{extract.source}.") and "/" not in name:
                    Path(scratch, name).touch()
            if reached := stores.content(f"{url}/{cursor.name}"):
                cursor.write_bytes(reached)
            if not (done := _to_folder(store, extract, Path(scratch))).file:
                return done
            file = Path(done.file or "")
            for path in (file, cursor):
                stores.upload(path, f"{url}/{path.name}")
        return done.but(file=without_passwords(f"{url}/{file.name}"))


def _stem(extract: Extract) -> str:
    return extract.source + (".quarantine" if extract.quarantined else "")


def _to_file(store: Store, extract: Extract, target: Path, shown: str | None = None) -> Exported:
    format = extract.format or target.suffix.removeprefix(".").lower()
    if format not in _COPY_OPTIONS:
        raise DriftdeskError(
            f"{shown or target} does not end in .parquet, .csv or .jsonl. Use --format."
        )
    store.refuse_own_file(target)
    with _snapshot(store, extract, extract.since) as (db, last):
        _write(db, extract, format, target)
        return _summary(db, extract.source, target, extract.since, last.commit)


def _to_folder(store: Store, extract: Extract, folder: Path) -> Exported:
    """Add one file, of the changes since the last export to this folder."""
    stem = _stem(extract)
    format = extract.format or "parquet"
    cursor = folder / f".{stem}.cursor"
    store.contracts.path(extract.source)  # Refuses a name that is not safe in a path.
    if folder.exists() and not folder.is_dir():
        raise DriftdeskError(f"{folder} is a file, and --incremental needs a folder. Name one.")
    with plain_errors():
        folder.mkdir(parents=True, exist_ok=True)
    busy = f"Another export is writing to {folder}. Try again when it ends."
    with plain_errors(), holding(folder / f".{stem}.lock", 60, busy):
        reached = _read_cursor(cursor)
        since = max(_last_file(folder, stem), reached.commit)
        with _snapshot(store, extract, since, reached) as (db, last):
            commit = last.commit
            target = folder / f"{stem}.{commit:010d}.{format}"
            # The first file is written even if empty, so that a reader finds the columns.
            if since and not sql.scalar(db, "SELECT count(*) FROM exported"):
                return _summary(db, extract.source, None, since, commit)
            _write(db, extract, format, target)
            with replacing(cursor) as draft:
                draft.write_text(f"{commit} {last.made_at}\n")
            return _summary(db, extract.source, target, since, commit)


def _last_file(folder: Path, stem: str) -> int:
    """Return the last commit that the folder has a file for, or 0 if it has none.

    The files' names still tell after a crash, and the cursor after a reader took the files.
    """
    named = (
        re.fullmatch(rf"{re.escape(stem)}\.(\d+)\.\w+", path.name) for path in folder.iterdir()
    )
    return max((int(match[1]) for match in named if match), default=0)


def _read_cursor(cursor: Path) -> _Place:
    if not cursor.exists():
        return _Place(0, None)
    try:
        commit, _, made_at = cursor.read_text().strip().partition(" ")
        return _Place(int(commit), datetime.fromisoformat(made_at) if made_at else None)
    except ValueError:
        raise DriftdeskError(f"{cursor} does not hold a commit. Delete it.") from None


@contextmanager
def _snapshot(
    store: Store, extract: Extract, since: int | None, reached: _Place | None = None
) -> Iterator[tuple[sql.Connection, _Place]]:
    """Copy the rows to the temporary table `exported`, and release the warehouse's lock.

    Yields the connection and the last commit. Refuses a history that lacks the place `reached`.
    """
    source = extract.source
    with store.session() as db:
        with store.reading(db):
            if not contracts.head_hash(db, source):
                store.contracts.load(source)
                raise DriftdeskError(f"{source} has no rows yet. Ingest a batch first.")
            commit = commits.last_commit(db)
            if since is not None and not 0 <= since <= commit:
                raise DriftdeskError(
                    f"There is no commit {since}: the last is {commit}. If the workspace was"
                    " restored from a backup, export it all again, to a new place."
                )
            if reached and reached.made_at not in (None, _place(db, reached.commit).made_at):
                raise DriftdeskError(
                    f"The last export reached a commit {reached.commit} that this workspace does"
                    " not have: it was restored from a backup, or is another one. Export it all"
                    " again, to a new place."
                )
            last = _place(db, commit)
            table = (quarantine if extract.quarantined else landing)(db, source)
            columns = {name.lower() for name, *_ in sql.rows(db, f"DESCRIBE {table}")}
            if since is not None and (taken := columns & {"_change", "_as_of"}):
                raise DriftdeskError(
                    f"{source} has a field {min(taken)}, which changes need. Export it whole."
                )
            rows = f"FROM {table}" if since is None else _changes(extract, table, since, commit)
            db.execute(f"CREATE TEMP TABLE exported AS {rows}")
        yield db, last


def _place(db: sql.Connection, commit: int) -> _Place:
    return _Place(commit, commits.get(db, commit).at if commit else None)


def _changes(extract: Extract, table: str, since: int, commit: int) -> str:
    """Return a query for the net change since a commit, without rows that came and went."""
    state: State = "quarantined" if extract.quarantined else "landed"
    entered, were_there = moves.since(extract.source, since, state)
    changed = f"{table} WHERE _commit > {since:d}"
    if extract.quarantined:  # Undo puts rows back in quarantine with the `_commit` they had.
        changed = f"{table} SEMI JOIN {entered} USING (_batch, _row)"
    as_of = f"{commit:d}::BIGINT AS _as_of"
    return f"""SELECT *, 'upsert' AS _change, {as_of} FROM {changed}
        UNION ALL BY NAME SELECT *, 'delete' AS _change, {as_of}
        FROM {were_there} ANTI JOIN {table} USING (_batch, _row)"""


def _write(db: sql.Connection, extract: Extract, format: str, target: Path) -> None:
    escaping = format == "csv" and not extract.verbatim
    columns = [
        _without_formulas(name, kind) if escaping else sql.ident(name)
        for name, kind, *_ in sql.rows(db, "DESCRIBE exported")
    ]
    with replacing(target) as draft:
        try:
            db.execute(
                f"COPY (SELECT {', '.join(columns)} FROM exported ORDER BY _batch, _row)"
                f" TO {sql.literal(str(draft))} ({_COPY_OPTIONS[format]}, USE_TMP_FILE false)"
            )
        except duckdb.IOException as error:
            raise DriftdeskError(f"Cannot write {target}: {str(error).splitlines()[0]}") from None


def _without_formulas(name: str, kind: str) -> str:
    """Return SQL for a column with a ' before any text or heading that could be a formula."""
    column = sql.ident(name)
    guarded = f"regexp_replace({column}::VARCHAR, '{_FORMULA}', '''\\0')"
    value = guarded if kind in ("VARCHAR", "BLOB") else column
    heading = f"'{name}" if re.match(_FORMULA, name) else name
    return f"{value} AS {sql.ident(heading)}"


def _summary(
    db: sql.Connection, source: str, file: Path | None, since: int | None, commit: int
) -> Exported:
    deleted = "false" if since is None else "_change = 'delete'"
    query = f"SELECT count(*), count(*) FILTER (WHERE {deleted}) FROM exported"
    ((total, deletes),) = sql.rows(db, query)
    return Exported(
        source=source,
        file=str(file) if file else None,
        rows=total - deletes,
        deletes=deletes,
        since=since,
        commit=commit,
    )
