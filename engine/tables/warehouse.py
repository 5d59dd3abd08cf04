"""Rows in the warehouse's own tables, `landing.<source>` and `quarantine.<source>`."""

from dataclasses import dataclass

from driftdesk.engine.contract.model import Contract, FieldSpec
from driftdesk.engine.gate.keys import key_hash
from driftdesk.engine.ledger import batches, moves
from driftdesk.engine.ledger.schema import QUARANTINE_COLUMNS
from driftdesk.engine.model.errors import ContractError
from driftdesk.engine.system import sql
from driftdesk.engine.system.sql import ident
from driftdesk.engine.tables import standby
from driftdesk.engine.tables.columns import (
    OWN_COLUMNS,
    columns_after,
    key_types,
    named_columns,
    spoiled,
)
from driftdesk.engine.tables.protocol import Chosen, Place


def relation_of(place: Place, source: str) -> str:
    """Return the name of the table or view that has the source's rows in the warehouse."""
    return f"{place}.{ident(source)}"


@dataclass(frozen=True)
class WarehouseTables:
    db: sql.Connection
    source: str

    def relation(self, place: Place) -> str:
        return relation_of(place, self.source)

    def table(self, place: Place) -> str:
        """The table that takes writes."""
        return self.relation(place)

    def insert(self, place: Place, query: str) -> int:
        return int(sql.scalar(self.db, f"INSERT INTO {self.table(place)} BY NAME {query}"))

    def delete(self, place: Place, chosen: Chosen) -> None:
        self.db.execute(
            f"DELETE FROM {self.table(place)} WHERE {rows_among(self.db, chosen) or 'false'}"
        )

    def follow(self, earlier: list[Contract], contract: Contract) -> None:
        self._follow_fields(earlier, contract)
        self._define_current(contract)

    def _define_current(self, contract: Contract) -> None:
        view = f'"current".{ident(self.source)}'
        self.db.execute(f"DROP VIEW IF EXISTS {view}")
        if contract.snapshot:
            latest = batches.latest_landed(self.source)
            self.db.execute(
                f"CREATE VIEW {view} AS FROM {self.relation('landing')} WHERE _batch = {latest}"
            )

    def _follow_fields(self, earlier: list[Contract], contract: Contract) -> None:
        db, table = self.db, self.table("landing")
        if not earlier:
            types = {name: spec.sql_type for name, spec in contract.fields.items()} | OWN_COLUMNS
            columns = ", ".join(f"{ident(name)} {kind}" for name, kind in types.items())
            db.execute(f"CREATE TABLE {table} ({columns})")
            db.execute(f"CREATE TABLE {self.table('quarantine')} ({QUARANTINE_COLUMNS})")
            return
        self._follow_in(table, self.relation("landing"), earlier, contract)
        if standby.exists(db, self.source):
            waiting = standby.relation(db, self.source)
            self._follow_in(standby.table(self.source), waiting, earlier, contract)

    def _follow_in(
        self, table: str, rows: str, earlier: list[Contract], contract: Contract
    ) -> None:
        """Alter a table with the landing columns. The values in `rows` must stay as they are."""
        db = self.db
        existing = {name.lower(): (name, spec) for name, spec in columns_after(earlier).items()}
        for name, spec in contract.fields.items():
            if name.lower() not in existing:
                db.execute(f"ALTER TABLE {table} ADD COLUMN {ident(name)} {spec.sql_type}")
                continue
            old_name, old = existing[name.lower()]
            if old_name != name:
                db.execute(f"ALTER TABLE {table} RENAME {ident(old_name)} TO {ident(name)}")
            self._change_column(table, rows, name, old, spec)
        if key_types(earlier[-1]) != key_types(contract):
            hashed = key_hash(contract, named_columns(*earlier, contract))
            db.execute(f"ALTER TABLE {table} ALTER _key_hash TYPE BIGINT USING {hashed}")

    def _change_column(
        self, table: str, rows: str, name: str, old: FieldSpec, new: FieldSpec
    ) -> None:
        new_unit = old.unit and new.unit and old.unit != new.unit
        if not new_unit and (old.type, old.sql_type) == (new.type, new.sql_type):
            return
        db, column = self.db, ident(name)
        retype = f"ALTER TABLE {table} ALTER {column} TYPE {new.sql_type}"
        landed = f"{rows} WHERE {column} IS NOT NULL"
        if not sql.exists(db, landed):
            db.execute(f"{retype} USING NULL")
            return
        if sql.exists(db, f"{landed} AND {spoiled(column, old, new)}"):
            before, after = (old.unit, new.unit) if new_unit else (_spelled(old), _spelled(new))
            raise ContractError(
                f"{self.source}: {name} has landed as {before}, and those rows cannot become"
                f" {after}. Undo that change, or replace {name} with a new field that reads the"
                f" same column: `{name}_v2: {{type: {new.type}, aliases: [{name}]}}`."
            )
        db.execute(f"{retype} USING try_cast({column} AS {new.sql_type})")


def rows_among(db: sql.Connection, chosen: Chosen) -> str | None:
    """A condition for these rows. None where there are none."""
    some = {batch: rows for batch, rows in chosen.items() if rows is not None and len(rows)}
    either = [sql.one_of("_batch", [batch]) for batch, rows in chosen.items() if rows is None]
    if some:
        pairs = f"SELECT _batch, _row FROM {moves.as_pairs(db, some)}"
        either.append(f"({sql.one_of('_batch', some)} AND (_batch, _row) IN ({pairs}))")
    return f"({' OR '.join(either)})" if either else None


def _spelled(spec: FieldSpec) -> str:
    return spec.sql_type.lower() if spec.type == "decimal" else spec.type
