"""A person's own SQL over the warehouse, read-only."""

import duckdb
import pyarrow as pa

from driftdesk.engine.ledger import contracts
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.read.table import unique_names


def run_query(store: Store, query: str) -> pa.Table:
    """Run one statement that only reads, and turn DuckDB's errors into plain ones."""
    with store.query() as db:
        try:
            statements = db.extract_statements(query)
            readers = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN)
            if len(statements) != 1 or statements[0].type not in readers:
                raise DriftdeskError(
                    "Give one query that only reads. Rows change through replay, discard and"
                    " retract, which keep the ledger in step."
                )
            result = db.sql(query).to_arrow_table()
            return result.rename_columns(unique_names(result.column_names))
        except (duckdb.ProgrammingError, duckdb.DataError, duckdb.IOException) as error:
            said = " ".join(str(error).split("\n\nLINE")[0].split())
            said = said.removeprefix("Invalid Input Error: ")
            tables = [f"landing.{source}" for source in contracts.heads(db)]
            missing = isinstance(error, duckdb.CatalogException) and "Table with name" in said
            hint = f" Tables: {', '.join(tables[:10])}." if missing and tables else ""
            raise DriftdeskError(said.split(" Did you mean")[0] + hint if hint else said) from None
