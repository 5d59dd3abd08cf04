"""Choosing rows by a contract expression, which may not read a sensitive field."""

from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager

import duckdb

from driftdesk.engine.contract import expression
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.run import Gate, Part, validate
from driftdesk.engine.ledger import contracts, moves, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import Finding
from driftdesk.engine.system import sql
from driftdesk.engine.views.masking import is_sensitive, sensitive_fields

_NO_VALUE = "_no_value"


class FilterError(DriftdeskError):
    """The expression cannot be used as it stands."""


def filter_sql(where: str, columns: Mapping[str, str], sensitive: Set[str]) -> str:
    """Turn a filter expression into a SQL condition that is never null."""
    try:
        for name in expression.fields_in(where, columns):
            if is_sensitive(name, sensitive):
                raise FilterError(f"{name} is sensitive, so a filter cannot read it.")
        return f"({expression.bind(where, columns)} IS TRUE)"
    except expression.ExpressionError as error:
        raise FilterError(str(error).removeprefix(f"{where!r} is ").strip()) from None


@contextmanager
def filtering() -> Iterator[None]:
    """Turn the errors of a filtered query, such as a text compared with a number, into ours."""
    try:
        yield
    except (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError) as error:
        said = str(error).splitlines()[0].partition(": ")[2]
        raise FilterError(said.partition(" when casting from source column")[0]) from None


def gate_of(store: Store, db: sql.Connection, batch: Batch) -> tuple[Gate, list[Part]]:
    """Return the gate and the files to read a batch as it was last read.

    `db` must have the warehouse attached.
    """
    stored = reports.record(db, batch)
    contract, repairs = contracts.by_hash(db, stored.contract), list(stored.repairs.values())
    return Gate(contract, repairs, store.settings.limits), store.unchecked_parts(batch)


def matching_rows(
    db: sql.Connection,
    reading: tuple[Gate, list[Part]],
    rows: moves.RowNumbers,
    where: str,
    head: Contract,
    sensitive: Set[str],
) -> moves.RowNumbers:
    """Choose the rows for which an expression is true, typing them through the gate."""
    columns = dict.fromkeys(head.fields, _NO_VALUE) | value_columns(reading[0].contract)
    condition = filter_sql(where, columns, sensitive)
    table = validate(db, *reading, only=rows, profiled=False).table
    with filtering():
        every = f"(SELECT *, NULL AS {_NO_VALUE} FROM {table} WHERE _parsed)"
        return moves.numbers(db, f"SELECT _row FROM {every} WHERE {condition}")


def filter_for(store: Store, source: str, finding: Finding) -> str:
    """Write an expression for the rows that a finding is about, or "" if all or unknown."""
    with store.query() as db:
        contract, sensitive = contracts.head(db, source), sensitive_fields(store, source, db)
    if not contract:
        return ""
    name, tests = next(iter(finding.fields), ""), []
    field = sql.ident(name)
    if finding.check in contract.rules:
        tests.append(f"NOT ({contract.rules[finding.check].check})")
    elif finding.kind == "null_rate" and name in contract.fields:
        tests.append(f"{field} IS NULL")
    elif finding.kind == "new_value" and name in contract.fields and finding.values:
        tests.append(f"{field} IN ({sql.literals(finding.values)})")
    if finding.segment:
        tests.append(f"{sql.ident(finding.segment.field)} = {sql.literal(finding.segment.value)}")
    where = " AND ".join(tests)
    try:
        filter_sql(where, value_columns(contract), sensitive)
    except FilterError:
        return ""
    return where
