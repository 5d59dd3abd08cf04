"""Finding a source's tables."""

from driftdesk.engine.ledger import monitors, parquet_files
from driftdesk.engine.system import sql
from driftdesk.engine.tables.monitored import MonitoredTables
from driftdesk.engine.tables.parquet import ParquetTables
from driftdesk.engine.tables.protocol import Tables
from driftdesk.engine.tables.warehouse import WarehouseTables, relation_of

EXAMPLES = 3
"""How many rows a diff shows of each kind."""


def tables_of(db: sql.Connection, source: str) -> Tables:
    if monitors.exists(db, source):
        return MonitoredTables(db, source)
    if parquet_files.exist(db, source):
        return ParquetTables(db, source)
    return WarehouseTables(db, source)


def landing(db: sql.Connection, source: str) -> str:
    """Return SQL for the source's landed rows. Raises NotCopied if it is monitored."""
    return tables_of(db, source).relation("landing")


def quarantine(db: sql.Connection, source: str) -> str:
    """Return SQL for the source's quarantine, which every kind of source has in the warehouse."""
    return relation_of("quarantine", source)
