"""A source loaded through Spark, whose tables are views over the Parquet that the ledger lists.

The files never change. A row that leaves one is listed in `ledger.withdrawn`, and a row that a
replay or an undo places goes into an ordinary table beside the view, named `<source>.local`.
"""

import glob
from dataclasses import dataclass
from pathlib import Path

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.keys import key_hash
from driftdesk.engine.ledger import batches, contracts
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.system import sql
from driftdesk.engine.system.sql import ident, literal
from driftdesk.engine.tables import warehouse as tables


@dataclass(frozen=True)
class LandedKeys:
    folders: list[Path]
    as_of: int | None
    """None where the stored hashes are of another key, and so prove nothing."""


@dataclass(frozen=True)
class Stray:
    source: str
    batch: str
    folder: Path
    """Where this workspace should have the batch's files."""


def scan(folder: Path, name: str) -> str:
    pattern = f"{glob.escape(str(folder))}/{name}-*.parquet"
    return f"read_parquet({literal(pattern)}, hive_partitioning = false)"


def publish(commit: Commit, batch: str, folder: Path, contract: str, landed: bool) -> None:
    db, source = commit.db, commit.source
    if not tables.has_parquet(db, source):
        for table in (tables.landing(source), tables.quarantine(source)):
            db.execute(f"ALTER TABLE {table} RENAME TO {ident(source + tables.LOCAL)}")
    db.execute(
        "INSERT INTO ledger.parquet VALUES (?, ?, ?, ?, ?, ?)",
        [commit.number, source, batch, str(folder), contract, landed],
    )
    define_views(db, source)


def unpublish(commit: Commit, batch: str) -> None:
    """Take all of a batch's landed files out of the view, without listing each row."""
    update = "UPDATE ledger.parquet SET landing = false WHERE batch = ? AND landing"
    if sql.scalar(commit.db, update, [batch]):
        define_views(commit.db, commit.source)


def elsewhere(db: sql.Connection, root: Path) -> list[Stray]:
    """The batches whose files are recorded outside this workspace, as after a move or a copy."""
    recorded = sql.rows(db, "SELECT source, batch, folder FROM ledger.parquet")
    return [
        Stray(source, batch, own)
        for source, batch, folder in recorded
        if (own := root / "parquet" / source / Path(folder).name).resolve()
        != Path(folder).resolve()
    ]


def relocate(db: sql.Connection, strays: list[Stray]) -> None:
    update = "UPDATE ledger.parquet SET folder = ? WHERE batch = ?"
    db.executemany(update, [(str(stray.folder), stray.batch) for stray in strays])
    for source in {stray.source for stray in strays}:
        define_views(db, source)


def define_views(db: sql.Connection, source: str) -> None:
    versions = list(contracts.models(db, source).values())
    landing = [f"FROM {tables.landing(source + tables.LOCAL)}"]
    quarantine = [f"FROM {tables.quarantine(source + tables.LOCAL)}"]
    judged_by: dict[str, Contract] = {}
    for commit, batch, folder, digest, landed in sql.rows(
        db,
        "SELECT commit, batch, folder, contract, landing FROM"
        " ledger.parquet WHERE source = ? ORDER BY 1",
        [source],
    ):
        own = f"{literal(batch)} AS _batch, _row, {commit}::BIGINT AS _commit"
        current = (
            f"WHERE _row NOT IN (SELECT _row FROM ledger.withdrawn WHERE _batch = {literal(batch)})"
        )
        failed = scan(Path(folder), "quarantine")
        quarantine.append(
            f"SELECT {own}, _raw AS raw, _payload AS payload, _reasons AS"
            f" reasons FROM {failed} {current}"
        )
        if landed:
            contract = judged_by.get(digest) or judged_by.setdefault(
                digest, contracts.by_hash(db, digest)
            )
            landing.append(
                _landed(contract, versions, own, f"{scan(Path(folder), 'landing')} {current}")
            )
    for view, arms in ((tables.landing(source), landing), (tables.quarantine(source), quarantine)):
        db.execute(f"CREATE OR REPLACE VIEW {view} AS {' UNION ALL BY NAME '.join(arms)}")


def _landed(judged_by: Contract, versions: list[Contract], own: str, files: str) -> str:
    """One batch's files, in the columns that the table has come to have."""
    stored = {name.lower(): column for name, column in value_columns(judged_by).items()}
    values = {
        name: f"try_cast({stored.get(name.lower(), 'NULL')} AS {spec.sql_type})"
        for name, spec in tables.columns_after(versions).items()
    }
    same_key = tables.key_types(judged_by) == tables.key_types(versions[-1])
    hashed = "_key_hash" if same_key else key_hash(versions[-1], values)
    columns = ", ".join(f"{value} AS {ident(name)}" for name, value in values.items())
    return f"SELECT {columns}, {own}, {hashed} AS _key_hash FROM {files}"


def landed_keys(db: sql.Connection, contract: Contract, folder: Path) -> LandedKeys:
    """Where Spark finds the landed key hashes. Those of ordinary rows are written to `folder`."""
    source, head = contract.source, contracts.head_hash(db, contract.source)
    rivals = head is not None and contract.key_scope == "source"
    local = (
        tables.writable(db, "landing", source)
        if rivals
        else "(SELECT 0::BIGINT AS _key_hash LIMIT 0)"
    )
    target = literal(str(folder / "local-0.parquet"))
    db.execute(f"COPY (SELECT _key_hash AS key FROM {local}) TO {target} (FORMAT parquet)")
    query = "SELECT folder, contract FROM ledger.parquet WHERE source = ? AND landing"
    found = sql.rows(db, query, [source]) if rivals else []
    digests = {digest for _, digest in found} | ({head} if head else set())
    same_key = all(
        tables.key_types(contracts.by_hash(db, d)) == tables.key_types(contract) for d in digests
    )
    as_of = batches.last_changed(db, source) if same_key else None
    return LandedKeys([Path(path) for path, _ in found], as_of)
