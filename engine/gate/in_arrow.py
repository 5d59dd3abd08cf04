"""Running the gate over a frame, without copying the columns that it would hand on unchanged."""

import numpy as np
import pyarrow as pa

from driftdesk.engine.gate import measure, repeated_hour
from driftdesk.engine.gate.cells import nulled
from driftdesk.engine.gate.compile import compile_gate, value_columns
from driftdesk.engine.gate.run import Gate, GateResult
from driftdesk.engine.read.records import Kind, Records
from driftdesk.engine.system import sql

_SAME_IN_ARROW = {
    "VARCHAR": (pa.string(), pa.large_string()),
    "BIGINT": (pa.int64(),),
    "BOOLEAN": (pa.bool_(),),
}
_ROWS_PER_TASK = 16_384
# Only a profile, a change feed, a repair or the quarantine table would read these.
_LEFT_OUT = {
    "_raw": "BLOB",
    "_payload": "VARCHAR",
    "_unchanged": "VARCHAR[]",
    "_sent": "MAP(VARCHAR, VARCHAR)",
    "_hash": "UBIGINT",
    "_texts": "VARCHAR[]",
    "_kinds": "UTINYINT[]",
    "_structure": "VARCHAR",
}


def validate_in_arrow(
    db: sql.Connection, gate: Gate, records: Records
) -> tuple[GateResult, dict[str, int]] | None:
    """Validate rows that will only be looked at, and count each undeclared column's values.

    Return None if that needs the whole gate.
    """
    contract, layout = gate.contract, records.layout()
    if gate.repairs or contract.on_repeat == "latest":
        return None
    given = pa.Table.from_batches(records.chunks, records.schema)
    source = sql.register(db, pa.Table.from_batches(given.to_batches(_ROWS_PER_TASK)))
    compiled = compile_gate(contract, (), records, source)
    types = {
        column: contract.fields[name].sql_type for name, column in value_columns(contract).items()
    }
    copies = {
        column: own
        for column, own in compiled.copies.items()
        if given[own].type in _SAME_IN_ARROW.get(types[column], ())
    }
    left_out = _LEFT_OUT | {f"k{index}": "UTINYINT" for index in range(len(types))}
    query = f"SELECT * EXCLUDE ({', '.join([*left_out, *copies])}) FROM ({compiled.query})"
    rows = db.sql(query).to_arrow_table()
    for column, own in copies.items():
        rows = rows.append_column(column, given[own])
    nulls = ", ".join(f"NULL::{kind} AS {column}" for column, kind in left_out.items())
    table = f"(SELECT *, {nulls} FROM {sql.register(db, rows)})"
    if repeated_hour.fields_to_place(db, contract, (), layout, table):
        return None
    passes = rows["_reasons"].is_null().to_numpy()
    failing = rows.select(["_row", "_parsed", "_reasons"]).filter(~passes)
    index = measure.RowIndex(
        rows=rows["_row"].to_numpy(),
        failing=failing["_row"].to_numpy(),
        key_hashes=np.sort(rows["_key_hash"].filter(passes).drop_null().to_numpy()),
        malformed=int(np.count_nonzero(~failing["_parsed"].to_numpy())),
        deletes=0,
        unusual=False,
    )
    violations = measure.violations_in(db, sql.register(db, failing)) if failing else []
    kinds = [nulled(contract, None, records.cells[n], False).kind for n in compiled.undeclared]
    counts = ", ".join(f"count(*) FILTER (({kind}) > {Kind.NULL})" for kind in kinds)
    filled = sql.rows(db, f"SELECT {counts} FROM {source}")[0] if kinds else ()
    result = GateResult(table, [layout], None, index, rows=rows, violations=violations)
    return result, dict(zip(compiled.undeclared, filled, strict=True))
