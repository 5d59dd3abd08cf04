"""A team's own quarantine table: its records, its reasons, and the batch that each belongs to."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from driftdesk.engine.checks.run import refused_rows
from driftdesk.engine.checks.subject import Subject
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.compile import REASONS, reason
from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.gate.run import ROWS_PER_PART, Part, raw_records, validate
from driftdesk.engine.inputs.table_catalog import Column, read_columns
from driftdesk.engine.inputs.user_table import UserTable
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.monitors import Slice
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.report import REJECTED
from driftdesk.engine.model.wording import listed
from driftdesk.engine.monitor.reading import (
    columns_of,
    data_columns,
    texts_in_copy,
    with_texts,
    write_part,
)
from driftdesk.engine.monitor.reasons import RULE, Reasons, recorded_reasons
from driftdesk.engine.system import sql
from driftdesk.engine.tables.copies import TableCopies

_REASON = re.compile(r"reason|error|violat|fail|message|cause|rule|problem", re.IGNORECASE)
_PAYLOAD = re.compile(r"payload|record|raw|data|row|body|json", re.IGNORECASE)
_UNQUOTED = re.compile(r"\w*int(eger)?$|numeric|decimal|double|float|real|bool", re.IGNORECASE)
_TEXT = re.compile(r"json|text|varchar|character", re.IGNORECASE)


@dataclass
class Rejects:
    """A copy of the rows in a team's quarantine table."""

    table: UserTable
    payload: str | None
    """The column that holds each record as JSON. None where the table has the landing columns."""
    rows: str
    """A table of `line`, `digest`, `reason`, `batch` and `texts`."""
    part: Part
    store: Store
    source: str
    own_columns: dict[str, Column]
    filled: dict[str, Column]
    """The landing table's columns that its database fills, by their fields."""
    _copies: TableCopies = field(default_factory=TableCopies)
    _validated: dict[str, str] = field(default_factory=dict)

    @cached_property
    def recorded(self) -> dict[int, Reasons]:
        """The reasons that the ledger has for each record, by its digest."""
        with self.store.reading(self.table.db):
            return recorded_reasons(self.table.db, self.source)

    def validated(self, recipe: Recipe, digests: Sequence[int]) -> str:
        """Make a table of these records: the gate's columns, with `raw`, `payload` and `reasons`.

        Their numbers are those of a second file in their batch. `reasons` has the team's and ours.
        """
        db = self.table.db
        if (name := recipe.to_ledger()) not in self._validated:
            recipe = recipe.but(contract=_leaving_to_database(recipe.contract, self.filled))
            gate, table = recipe.gate(self.store.settings.limits), sql.unique_name("rejects")
            gated = validate(db, gate, [self.part], profiled=False).table
            result = self._with_refusals(recipe.contract, gated)
            lines = np.array(sql.column(db, f"SELECT line FROM {self.rows} ORDER BY 1"), np.int64)
            theirs = reason(REJECTED, RULE, "reason", sql.literal("was rejected by the loader"))
            db.execute(
                f"""CREATE TEMP TABLE {table} AS
                SELECT v.* EXCLUDE (_row), digest, texts, r._raw AS raw, r._payload AS payload,
                    list_append(coalesce(_reasons, []), {theirs})::{REASONS} AS reasons
                FROM {result} v JOIN {raw_records(db, gate, [self.part], lines)} r USING (_row)
                JOIN {self.rows} ON line = v._row"""
            )
            self._validated[name] = table
        chosen = sql.unique_name("chosen")
        db.execute(
            f"""CREATE TEMP TABLE {chosen} AS SELECT * FROM {self._validated[name]} JOIN (
                SELECT unnest($1::BIGINT[]) AS digest,
                    generate_subscripts($1::BIGINT[], 1) + {ROWS_PER_PART} AS _row)
                USING (digest)""",
            [list(digests)],
        )
        return chosen

    def _with_refusals(self, contract: Contract, gated: str) -> str:
        """Add the reasons that other sources give, such as a reference that has no match."""
        checks = [*contract.references.values(), *contract.agreements.values()]
        if all(check.on_fail != "quarantine" for check in checks):
            return gated
        db, now = self.table.db, datetime.now(UTC)
        copies = self._copies.for_checks(self.store, contract)
        # The rows are checked as if they arrived now, which is when they would land.
        batch = Batch(
            batch="",
            source=contract.source,
            name=None,
            hash="",
            delivery="",
            files=[],
            arrived_at=now,
            timed=False,
            received_at=now,
        )
        with self.store.reading(db):
            refused = refused_rows(Subject(db, contract, batch, gated, False, copies), {})
        if not refused:
            return gated
        return f"""(SELECT * EXCLUDE (more)
                REPLACE (nullif(list_concat(_reasons, more), []) AS _reasons)
            FROM {gated} LEFT JOIN (SELECT _row, flatten(list(_reasons)) AS more FROM {refused}
                GROUP BY _row) USING (_row))"""

    def for_quarantine(self, recipe: Recipe, digests: Sequence[int]) -> pa.Table:
        """Return what the source's quarantine shows of these records.

        One that passes now keeps the faults that it was rejected for until it has left, as its
        incident is not over before then.
        """
        db, table = self.table.db, self.validated(recipe, digests)
        passing = sql.column(db, f"SELECT digest FROM {table} WHERE _reasons IS NULL")
        earlier = [
            {"digest": digest, "faults": [fault._asdict() for fault in reasons.faults]}
            for digest in passing
            if (reasons := self.recorded.get(digest)) and not reasons.loaders_own
        ]
        if earlier:
            kept = sql.register(db, pa.Table.from_pylist(earlier))
            db.execute(
                f"""UPDATE {table} t SET _reasons = faults::{REASONS},
                    reasons = list_concat(faults::{REASONS}, reasons)
                FROM {kept} e WHERE e.digest = t.digest"""
            )
        rows = db.sql(f"SELECT _row, _reasons, reasons, raw, payload FROM {table}").to_arrow_table()
        db.execute(f"DROP TABLE {table}")
        return rows

    def by_batch(
        self, known: Mapping[str | None, Slice], values: Sequence[str | None]
    ) -> dict[str | None, list[int]]:
        """Give each record's digest to a batch, in which it then stays.

        A new record that names no batch goes to the last of `values`.
        """
        query = f"SELECT digest, batch FROM {self.rows} ORDER BY line"
        found = dict(sql.rows(self.table.db, query))
        placed: dict[str | None, list[int]] = {value: [] for value in values}
        for value, slice in known.items():
            placed[value] = [digest for digest in slice.rejects if digest in found]
        taken = {digest for digests in placed.values() for digest in digests}
        for digest, value in found.items():
            if digest not in taken:
                named = value is not None and value in placed
                placed[value if named else values[-1]].append(digest)
        return placed


def read_rejects(
    store: Store, landing: UserTable, table: UserTable, contract: Contract, folder: Path
) -> Rejects:
    """Copy the quarantine table, and write its records to a file for the gate."""
    db = table.db
    shared = [name for name in table.types if landing.column(name)]
    payload = _payload_column(landing, table, shared)
    reasons = [n for n in table.types if _REASON.search(n) and n not in (*shared, payload)]
    copy = table.copy(f"SELECT {with_texts(table)} FROM {table.relation}")
    every, texts = copy.relation, texts_in_copy(table)
    if payload:
        path = _write_lines(db, every, payload, folder)
    else:
        wanted = {name.lower() for name in data_columns(landing, contract)}
        columns = [name for name in shared if name.lower() in wanted] or shared
        cells = ", ".join(_as_spelt(landing, table, name) for name in columns)
        spelt = replace(copy, relation=f"(SELECT {cells} FROM {every})")
        path = write_part(spelt, columns, folder).path
    said = ", ".join(["NULL", *(f"{sql.ident(name)}::VARCHAR" for name in reasons)])
    rows, line = sql.unique_name("rejects"), f"{copy.position} + {2 if payload else 1}"
    db.execute(
        f"""CREATE TEMP TABLE {rows} AS SELECT line, reason, NULL::VARCHAR AS batch, texts,
            (md5_number_lower(named || row_number() OVER (PARTITION BY named)) >> 1)::BIGINT
                AS digest
        FROM (SELECT {line} AS line, {texts} AS texts,
            concat_ws(chr(31), {texts}) AS named,
            coalesce(nullif(concat_ws('; ', {said}), ''), 'none given') AS reason FROM {every})"""
    )
    _find_batches(db, landing, table, payload, every, line, rows)
    declared, own = read_columns(landing), read_columns(table)
    fields = {name: declared[column] for name, column in columns_of(landing, contract).items()}
    filled = {name: column for name, column in fields.items() if column.filling}
    return Rejects(table, payload, rows, Part(path, path.name), store, contract.source, own, filled)


def _leaving_to_database(contract: Contract, filled: Mapping[str, Column]) -> Contract:
    """Let a record lack what the database fills. A null does not stand for a constant default."""
    fields = dict(contract.fields)
    for name in fields.keys() & filled.keys():
        nullable = filled[name].made_for_each_row or fields[name].allows_null
        optional = {"required": False, "may_be_absent": None, "nullable": nullable}
        fields[name] = fields[name].model_copy(update=optional)
    order_by = None if contract.order_by in filled else contract.order_by
    return contract.model_copy(update={"fields": fields, "order_by": order_by})


def _as_spelt(landing: UserTable, table: UserTable, name: str) -> str:
    """A quarantine table keeps numbers as text, so that it can hold those that are none."""
    column, kind = sql.ident(name), landing.types[landing.column(name) or name]
    if not (_UNQUOTED.match(kind) and re.match("text|varchar|char", table.types[name], re.I)):
        return column
    plain = rf"regexp_full_match({column}, '-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?|true|false')"
    return f"CASE WHEN {plain} THEN {column}::JSON ELSE to_json({column}) END AS {column}"


def _payload_column(landing: UserTable, table: UserTable, shared: list[str]) -> str | None:
    if 2 * len(set(table.data_columns()) & set(shared)) > len(landing.data_columns()):
        return None
    others = [
        name
        for name, kind in table.types.items()
        if name not in shared and _TEXT.match(kind) and not _REASON.search(name)
    ]
    ranked = sorted(others, key=lambda name: "json" not in table.types[name].lower())
    for name in [*filter(_PAYLOAD.search, ranked), *ranked]:
        if _PAYLOAD.search(name) or "json" in table.types[name].lower():
            return name
    raise InputError(
        f"{table.name} has neither the columns of {landing.name} nor a JSON column such as"
        f" `payload`. It has {listed(list(table.types), 8)}. Name another --quarantine-table."
    )


def _write_lines(db: sql.Connection, rows: str, payload: str, folder: Path) -> Path:
    """An empty record leads, so that the file reads as JSON Lines whatever the first one is."""
    path = folder / f"{sql.unique_name('rejects')}.jsonl"
    texts = sql.column(db, f"SELECT {sql.ident(payload)}::VARCHAR FROM {rows}")
    lines = (re.sub(r"[\r\n]", " ", (text or "").strip("\x1a \t\r\n") or "null") for text in texts)
    path.write_text("".join(f"{line}\n" for line in ["{}", *lines]), encoding="utf-8")
    return path


@contextmanager
def _in_zone(db: sql.Connection, zone: str) -> Iterator[None]:
    """Find a time's day as its own database does, if DuckDB knows that zone."""
    own = sql.scalar(db, "SELECT current_setting('TimeZone')")
    with suppress(duckdb.Error):
        db.execute(f"SET TimeZone = {sql.literal(zone)}")
    try:
        yield
    finally:
        db.execute(f"SET TimeZone = {sql.literal(own)}")


def _find_batches(
    db: sql.Connection,
    landing: UserTable,
    table: UserTable,
    payload: str | None,
    every: str,
    line: str,
    rows: str,
) -> None:
    """By the batch expression, where a record has the columns that it reads."""
    kinds = {"date": "DATE", "timestamp with time zone": "TIMESTAMPTZ", "timestamp": "TIMESTAMP"}

    def cell(name: str, kind: str) -> str:
        path = sql.literal("/" + name.replace("~", "~0").replace("/", "~1"))
        text = f"try({sql.ident(payload)}::VARCHAR ->> {path})" if payload else "NULL"
        text = f"{sql.ident(own)}::VARCHAR" if (own := table.column(name)) else text
        typed = kinds.get(kind.lower().removesuffix(" without time zone"), "VARCHAR")
        return f"try_cast({text} AS {typed}) AS {sql.ident(name)}"

    cells = ", ".join(cell(name, kind) for name, kind in landing.types.items())
    # It may read a column of another type, or be SQL that only Postgres knows.
    with suppress(duckdb.ProgrammingError), _in_zone(db, landing.database.zone):
        db.execute(
            f"""UPDATE {rows} SET batch = _dd_batch FROM (
                SELECT _dd_line, try({landing.batch})::VARCHAR AS _dd_batch
                FROM (SELECT {line} AS _dd_line, {cells} FROM {every}))
            WHERE line = _dd_line"""
        )
