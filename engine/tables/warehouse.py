"""A source's landing and quarantine tables, and how they follow its contract."""

from collections.abc import Iterable

from driftdesk.engine.contract.model import Contract, FieldSpec
from driftdesk.engine.gate.keys import key_hash
from driftdesk.engine.ledger import moves
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.schema import QUARANTINE_COLUMNS
from driftdesk.engine.model.errors import ContractError
from driftdesk.engine.system import sql
from driftdesk.engine.system.sql import ident

OWN_COLUMNS = {"_batch": "VARCHAR", "_row": "BIGINT", "_commit": "BIGINT", "_key_hash": "BIGINT"}
LOCAL = ".local"


def landing(source: str) -> str:
    return f"landing.{ident(source)}"


def quarantine(source: str) -> str:
    return f"quarantine.{ident(source)}"


def has_parquet(db: sql.Connection, source: str) -> bool:
    return bool(sql.rows(db, "SELECT 1 FROM ledger.parquet WHERE source = ? LIMIT 1", [source]))


def writable(db: sql.Connection, schema: str, source: str) -> str:
    """The table that takes new rows. Behind a view over Parquet, it has a name of its own."""
    return f"{schema}.{ident(source + LOCAL if has_parquet(db, source) else source)}"


def named_columns(contract: Contract) -> dict[str, str]:
    return {name: ident(name) for name in contract.fields}


def columns_after(versions: Iterable[Contract]) -> dict[str, FieldSpec]:
    """The landing columns after these versions. A field that leaves the contract keeps its own."""
    columns: dict[str, tuple[str, FieldSpec]] = {}
    for contract in versions:
        for name, spec in contract.fields.items():
            _, before = columns.get(name.lower(), (name, spec))
            columns[name.lower()] = name, spec.model_copy(update={"unit": spec.unit or before.unit})
    return dict(columns.values())


def follow(db: sql.Connection, earlier: list[Contract], contract: Contract) -> None:
    """Create or evolve the tables, or refuse a change that would alter what has landed."""
    table = writable(db, "landing", contract.source)
    if not earlier:
        types = {name: spec.sql_type for name, spec in contract.fields.items()} | OWN_COLUMNS
        columns = ", ".join(f"{ident(name)} {kind}" for name, kind in types.items())
        db.execute(f"CREATE TABLE {table} ({columns})")
        db.execute(f"CREATE TABLE {quarantine(contract.source)} ({QUARANTINE_COLUMNS})")
        return
    existing = {name.lower(): (name, spec) for name, spec in columns_after(earlier).items()}
    for name, spec in contract.fields.items():
        if name.lower() not in existing:
            db.execute(f"ALTER TABLE {table} ADD COLUMN {ident(name)} {spec.sql_type}")
            continue
        old_name, old = existing[name.lower()]
        if old_name != name:
            db.execute(f"ALTER TABLE {table} RENAME {ident(old_name)} TO {ident(name)}")
        _change_column(db, contract.source, name, old, spec)
    hashed = key_hash(contract, named_columns(contract))
    if key_types(earlier[-1]) != key_types(contract):
        db.execute(f"ALTER TABLE {table} ALTER _key_hash TYPE BIGINT USING {hashed}")


def key_types(contract: Contract) -> list[tuple[str, str]]:
    return [(name, contract.fields[name].sql_type) for name in contract.key]


def _change_column(
    db: sql.Connection, source: str, name: str, old: FieldSpec, new: FieldSpec
) -> None:
    new_unit = old.unit and new.unit and old.unit != new.unit
    if not new_unit and (old.type, old.sql_type) == (new.type, new.sql_type):
        return
    landed, table, column = landing(source), writable(db, "landing", source), ident(name)
    if not sql.rows(db, f"SELECT 1 FROM {landed} WHERE {column} IS NOT NULL LIMIT 1"):
        db.execute(f"ALTER TABLE {table} ALTER {column} TYPE {new.sql_type} USING NULL")
        return
    lossy = f"try_cast(try_cast({column} AS {new.sql_type}) AS {old.sql_type})"
    if (
        new_unit
        or not _widens(old, new)
        or sql.rows(db, f"SELECT 1 FROM {landed} WHERE {lossy} IS DISTINCT FROM {column} LIMIT 1")
    ):
        before, after = (old.unit, new.unit) if new_unit else (_spelled(old), _spelled(new))
        raise ContractError(
            f"{source}: {name} has landed as {before}, and those rows cannot become {after}."
            f" Undo that change, or replace {name} with a new field that reads the same column:"
            f" `{name}_v2: {{type: {new.type}, aliases: [{name}]}}`."
        )
    db.execute(f"ALTER TABLE {table} ALTER {column} TYPE {new.sql_type}")


def _spelled(spec: FieldSpec) -> str:
    return spec.sql_type.lower() if spec.type == "decimal" else spec.type


def _widens(old: FieldSpec, new: FieldSpec) -> bool:
    if old.type == new.type == "decimal":
        return (new.scale or 0) >= (old.scale or 0) and (new.precision or 38) >= (
            old.precision or 38
        )
    return (old.type, new.type) in {("integer", "decimal"), ("integer", "number"), ("list", "json")}


def remove_landed(commit: Commit, batch: str, rows: moves.RowNumbers) -> None:
    if len(rows):
        _remove(commit, "landing", _these(commit, batch, rows))


def release(commit: Commit, batch: str, rows: moves.RowNumbers) -> None:
    """Take rows out of quarantine, and keep them as they stood there."""
    if len(rows):
        these = _these(commit, batch, rows)
        commit.db.execute(
            f"INSERT INTO ledger.settled SELECT {commit.number}, * FROM"
            f" {quarantine(commit.source)} {these}"
        )
        _remove(commit, "quarantine", these)


def _remove(commit: Commit, schema: str, these: str) -> None:
    db, source = commit.db, commit.source
    db.execute(f"DELETE FROM {writable(db, schema, source)} {these}")
    if has_parquet(db, source):
        db.execute(
            "INSERT INTO ledger.withdrawn SELECT _batch, _row FROM"
            f" {schema}.{ident(source)} {these}"
        )


def _these(commit: Commit, batch: str, rows: moves.RowNumbers) -> str:
    return (
        f"WHERE _batch = {sql.literal(batch)} AND _row IN (FROM {moves.as_table(commit.db, rows)})"
    )
