"""`catalog.duckdb`: views on a published folder, which show each commit without being changed."""

import glob
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from driftdesk.engine.ledger.schema import STORAGE_VERSION
from driftdesk.engine.model.errors import DriftdeskError, WorkspaceBusy
from driftdesk.engine.ops.publish.protocol import Change
from driftdesk.engine.read.partitions import values_in
from driftdesk.engine.system import files, sql
from driftdesk.engine.system.locks import holding

NAME = "catalog.duckdb"
GENERATION = "_generation"
SUFFIX = ".link"
HEAD = "head"


def point_at(db: sql.Connection, own: Path, generation: str, latest: str | None) -> None:
    """Make the views read this generation, which must be complete, and the `latest` snapshot."""
    head = own / HEAD
    noted = own / "head.name"
    name = f"{generation.partition('=')[2]} {latest or ''}"
    if not (head.exists() and head.stat().st_size and noted.exists() and noted.read_text() == name):
        with files.replacing(head) as draft:
            db.execute(
                f"""COPY (SELECT {{{sql.literal(name)}: true}} AS state)
                TO {sql.literal(str(draft))} (FORMAT parquet, USE_TMP_FILE false)"""
            )
        noted.write_text(name)


def _view(own: Path, change: Change) -> str:
    """Return the SQL that creates the source's views.

    A view cannot take its files from a query, but it can from a type, so the column type of the
    `head` file names the generation. That is known before the files are listed and any is read,
    so the list has all of that generation, and the others are skipped.
    """
    folder = glob.escape(str(own))
    columns = change.mark.columns
    # DuckDB makes a column of every folder on the way that is named like env=prod.
    added = [GENERATION, *values_in(f"{own}/")]
    if taken := {*map(str.lower, columns)} & {*map(str.lower, added)}:
        raise DriftdeskError(
            f"The catalog cannot show the field {min(taken)}, since a folder above the copy is"
            " named after it. Publish to another folder."
        )
    json = [sql.ident(name) for name, kind in columns.items() if kind == "JSON"]
    rows = rf"""SELECT published.* EXCLUDE ({", ".join(map(sql.ident, added))})
            {f"REPLACE ({', '.join(f'{c}::JSON AS {c}' for c in json)})" if json else ""}
        FROM read_parquet({sql.literal(f"{folder}/{HEAD}")}, hive_partitioning = false) head,
            read_parquet({sql.literal(f"{folder}/{GENERATION}=*/*{SUFFIX}")},
                hive_partitioning = true) published
        WHERE published.{GENERATION} = regexp_extract(typeof(head.state), '\d+')::BIGINT"""
    latest = rf"{rows} AND _batch = regexp_extract(typeof(head.state), 'b-\d+')"
    views = {"landing": rows}
    if change.mark.snapshot:
        views['"current"'] = latest
    return f'DROP VIEW IF EXISTS "current".{sql.ident(change.source)};' + ";".join(
        f"""CREATE SCHEMA IF NOT EXISTS {schema};
        CREATE OR REPLACE VIEW {schema}.{sql.ident(change.source)} AS {query}"""
        for schema, query in views.items()
    )


def lacks_view(root: Path, source: str) -> bool:
    """Tell whether someone has dropped the source's view. A catalog in use cannot be asked."""
    with suppress(duckdb.Error), sql.scratch() as db, _using(db, root / NAME, "READ_ONLY"):
        own = f"schema_name = 'landing' AND view_name = {sql.literal(source)}"
        return not sql.exists(db, f"duckdb_views() WHERE {own}")
    return False


def define(db: sql.Connection, root: Path, own: Path, change: Change, *, again: bool) -> None:
    """Create or update the source's views in the catalog, `again` if they were dropped.

    The catalog may hold a user's own models, and may be open in another process.
    """
    path = root / NAME
    noted = own / "view.sql"
    view = _view(own, change)
    if path.exists() and not path.stat().st_size:
        path.unlink()  # DuckDB does not open an emptied file.
    before = noted.read_text() if noted.exists() and path.exists() and not again else ""
    if before == view:
        return
    busy = f"Another driftdesk command is changing {path}. Try again when it ends."
    with holding(own.parent / "catalog.lock", 15, busy):
        if not path.exists():  # The other sources' views went with it.
            for other in own.parent.glob("*/view.sql"):
                view = f"{other.read_text()};\n{view}"
        try:
            _execute_in_catalog(db, path, view)
        except duckdb.Error as error:
            if not (holder := sql.lock_holder(error)):
                raise
            head = sql.literal(f"{glob.escape(str(own))}/{HEAD}")
            if before.count(head) == view.count(head):
                return  # The views that it has follow new columns by themselves.
            raise WorkspaceBusy(
                f"{holder} has {path} open for writing, so it cannot be given a view of"
                f" {change.source}. Close that connection once, or open it read-only."
            ) from None
    noted.write_text(_view(own, change))


def _execute_in_catalog(db: sql.Connection, path: Path, statements: str) -> None:
    """Run statements in the catalog, or in a copy that replaces it if readers have it open."""
    options = f"STORAGE_VERSION '{STORAGE_VERSION}'"
    if path.exists():
        with suppress(duckdb.IOException, duckdb.BinderException), _using(db, path, "TYPE duckdb"):
            db.execute(statements)
            return
    # Readers keep the file that they opened, so a changed copy can take its place.
    draft = path.with_name(f".{NAME}.draft")
    for leftover in (draft, Path(f"{draft}.wal")):
        leftover.unlink(missing_ok=True)
    if not path.exists():
        with _using(db, draft, options):
            db.execute(statements)
        files.publish(draft, path)
        return
    with _using(db, path, "READ_ONLY") as old:  # Fails if a writer has it, and keeps them out.
        with _using(db, draft, options) as new:
            db.execute(f"COPY FROM DATABASE {old} TO {new}")
            db.execute(statements)
        shutil.copymode(path, draft)
        Path(f"{path}.wal").unlink(missing_ok=True)
        files.publish(draft, path)


@contextmanager
def _using(db: sql.Connection, path: Path, options: str) -> Iterator[str]:
    """Attach a DuckDB file as the default database for the block, and yield its name."""
    name = sql.unique_name("catalog")
    db.execute(f"ATTACH {sql.literal(str(path))} AS {name} ({options}); USE {name}")
    try:
        yield name
    finally:
        db.execute(f"USE memory; DETACH {name}")
