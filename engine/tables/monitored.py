"""Rows in a team's own table, of which the warehouse keeps only those that break a rule."""

from dataclasses import dataclass

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.model.errors import NotCopied
from driftdesk.engine.system import sql
from driftdesk.engine.tables.protocol import Place
from driftdesk.engine.tables.warehouse import WarehouseTables


@dataclass(frozen=True)
class MonitoredTables(WarehouseTables):
    def relation(self, place: Place) -> str:
        if place == "landing":
            raise NotCopied(self.source)
        return super().relation(place)

    def follow(self, earlier: list[Contract], contract: Contract) -> None:
        """The table's columns are its owners' to change."""

    def give_up_landing(self) -> None:
        """Whoever queries the unused table must be told so, and not be shown no rows."""
        name, refusal = sql.ident(self.source), sql.literal(str(NotCopied(self.source)))
        nulls = ", ".join(
            f"NULL::{kind} AS {sql.ident(column)}"
            for column, kind, *_ in sql.rows(self.db, f"DESCRIBE landing.{name}")
        )
        self.db.execute(
            f"""DROP VIEW IF EXISTS "current".{name}; DROP TABLE landing.{name};
            CREATE VIEW landing.{name} AS SELECT {nulls} WHERE error({refusal})"""
        )


def as_stored(contract: Contract) -> Contract:
    """Drop the maps, which change a value on its way in, and do nothing for one that is there."""
    fields = {name: spec.model_copy(update={"map": {}}) for name, spec in contract.fields.items()}
    return contract.model_copy(update={"fields": fields})
