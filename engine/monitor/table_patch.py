"""The changes of a monitored source's tables: the rows that a patch updates, moves or deletes.

Every new value comes from the gate, so a fix means there exactly what it means at ingest.
"""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TypeAlias

import pyarrow as pa

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.inputs.databases import Database
from driftdesk.engine.inputs.table_catalog import Column
from driftdesk.engine.inputs.user_table import LOADER_COLUMN, UserTable
from driftdesk.engine.ledger.monitors import Slice
from driftdesk.engine.model.diff import LandedDiff
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.patch import Row, Step
from driftdesk.engine.model.wording import counted
from driftdesk.engine.monitor.patches import literal_or_null
from driftdesk.engine.monitor.reading import columns_of, key_of
from driftdesk.engine.monitor.rejects import Rejects
from driftdesk.engine.read.records import Kind
from driftdesk.engine.system import sql
from driftdesk.engine.tables.diff import diff_rows

_WHOLE = re.compile(r"u?(tiny|small|big|huge)?int(eger)?$", re.IGNORECASE)
_FIXED = re.compile(r"(?:numeric|decimal)\(\d+, ?(\d+)\)$", re.IGNORECASE)
_EXACT = re.compile(r"numeric|decimal|u?(big|huge)int", re.IGNORECASE)
_PLAIN = re.compile(r"-?\d+(\.\d+)?")

Record: TypeAlias = dict[str, str | None]
"""A row's cells as text, by column."""


@dataclass(frozen=True)
class RejectedRow:
    """A row of the team's quarantine table."""

    slice: Slice
    row: int
    digest: int
    texts: Row
    values: Record
    """The values that it would land with. Empty for a row that is discarded."""
    payload: str

    @property
    def batch(self) -> str:
        return self.slice.batch


@dataclass
class TablePatch:
    """Collects the steps of a patch, as the warehouse's own tables would take the changes."""

    table: UserTable
    contract: Contract
    declared: dict[str, Column]
    """The table's columns, as its catalog has them."""
    steps: list[Step] = field(default_factory=list)
    updated_batches: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _before: list[tuple[str, int, Record]] = field(default_factory=list)
    _after: list[tuple[str, int, Record]] = field(default_factory=list)
    """These two have the batch, the number and the cells of each landed row that it touches."""

    def diff(self) -> LandedDiff:
        """Say what the patch does to the landing table."""
        db, columns = self.table.db, columns_of(self.table, self.contract)

        def relation(rows: list[tuple[str, int, Record]]) -> str:
            cells = {
                name: pa.array([record.get(column) for _, _, record in rows], pa.string())
                for name, column in columns.items()
            }
            cells["_batch"] = pa.array([batch for batch, _, _ in rows], pa.string())
            cells["_row"] = pa.array([number for _, number, _ in rows], pa.int64())
            return sql.register(db, pa.table(cells))

        key = [name for name in self.contract.key if name in columns]
        return diff_rows(db, relation(self._before), relation(self._after), list(columns), key)

    def update(self, slice: Slice, texts: str, before: str, after: str, names: list[str]) -> None:
        """Update the named fields in a batch's rows, wherever the fix gives them another value.

        `before` and `after` are the gate's results without the fix and with it.
        """
        table, columns = self.table, columns_of(self.table, self.contract)
        for name in names:
            if name not in columns:
                raise DriftdeskError(f"{table.name} has no column for {name}. Add it, or alias it.")
            if self.declared[columns[name]].never_inserted:
                raise DriftdeskError(
                    f"The database fills {columns[name]} itself. Repair what it is made from."
                )
            if columns[name] == table.batch_column:
                raise DriftdeskError(
                    f"{columns[name]} says which batch a row is in. Change it with your own SQL."
                )
        if not (found := self._changed_rows(slice, texts, before, after, names)):
            return
        identifying = self._unique_key(texts) or _not_computed(self.declared)
        listed = list(dict.fromkeys([*identifying, *(columns[name] for name in names)]))
        old_rows, new_rows = list[Row](), list[Row]()
        for row, cells, changed in found:
            old = dict(zip(table.types, cells, strict=True))
            new = old | {columns[n]: self._fitted(columns[n], text) for n, text in changed.items()}
            old_rows.append([old[column] for column in listed])
            new_rows.append([new[column] for column in listed])
            self._before.append((slice.batch, row, old))
            self._after.append((slice.batch, row, new))
        self.updated_batches.append(slice.batch)
        scope, types = table.holding([slice.value]), _types(table, listed)
        self.steps.append(
            Step(table=table.relation, scope=scope, types=types, before=old_rows, after=new_rows)
        )

    def _changed_rows(
        self, slice: Slice, texts: str, before: str, after: str, names: list[str]
    ) -> list[tuple[int, Row, Record]]:
        """Return the number, the cells and the new values by field of each row that changes."""
        values, differs, unreadable = value_columns(self.contract), [], []
        for name in names:
            value, kind = values[name], f"k{list(self.contract.fields).index(name)}"
            differs.append(
                f"""(n.{value}::VARCHAR IS DISTINCT FROM o.{value}::VARCHAR
                OR (n.{kind} <= {Kind.NULL}) <> (o.{kind} <= {Kind.NULL}))"""
            )
            unreadable.append(f"({differs[-1]} AND n.{value} IS NULL AND n.{kind} > {Kind.NULL})")
        new = ", ".join(self._text(name, f"n.{values[name]}") for name in names)
        found = sql.rows(
            self.table.db,
            f"""SELECT _row, texts, [{new}], [{", ".join(differs)}], {" OR ".join(unreadable)}
            FROM {after} n JOIN {before} o USING (_row) JOIN {texts} USING (_row)
            WHERE {" OR ".join(differs)} ORDER BY _row""",
        )
        if spoiled := sum(is_unreadable for *_, is_unreadable in found):
            raise DriftdeskError(
                f"That would leave {counted(spoiled, 'row')} of {slice.batch} with a value that"
                " is not of its field's type. Narrow it with --where, or add --round."
            )
        return [
            (row, cells, {n: text for n, text, flag in zip(names, new, flags, strict=True) if flag})
            for row, cells, new, flags, _ in found
        ]

    def _unique_key(self, texts: str) -> list[str]:
        """Return the key's columns, or none if they do not tell the batch's rows apart."""
        if not (key := key_of(self.table, self.contract)):
            return []
        parts = ", ".join(f"texts[{list(self.table.types).index(name) + 1}]" for name in key)
        repeats = f"(SELECT 1 FROM {texts} GROUP BY {parts} HAVING count(*) > 1)"
        return [] if sql.exists(self.table.db, repeats) else key

    def _text(self, name: str, value: str) -> str:
        """Return SQL for a field's value as its column takes it."""
        spec = self.contract.fields[name]
        kind = self.table.types[columns_of(self.table, self.contract)[name]].lower()
        if spec.type == "timestamp" and kind.startswith("timestamp") and "with time" not in kind:
            value = f"timezone({sql.literal(spec.timezone or 'UTC')}, {value})"
        return f"({value})::VARCHAR"

    def _fitted(self, column: str, text: str | None) -> str | None:
        """Refuse a number with more decimals than its column, which either database would round."""
        kind = self.table.types[column]
        fixed = _FIXED.match(kind)
        if text is None or not (fixed or _WHOLE.match(kind)):
            return text
        whole, _, decimals = format(Decimal(text), "f").partition(".")
        if len(decimals.rstrip("0")) > (int(fixed[1]) if fixed else 0):
            raise DriftdeskError(
                f"{column} is {kind.lower()} in {self.table.name}, which has too few decimals for"
                " the new values. Round them with --sql, or change the column."
            )
        return text if fixed else whole

    def rejected_rows(
        self, slice: Slice, validated: str, where: str, *, to_land: bool
    ) -> Iterator[RejectedRow]:
        """Yield those of a batch's validated rejects that meet a condition."""
        columns = columns_of(self.table, self.contract) if to_land else {}
        values = value_columns(self.contract)
        new = ", ".join(self._text(name, values[name]) for name in columns)
        kinds = ", ".join(f"k{list(self.contract.fields).index(name)}" for name in columns)
        query = f"""SELECT _row, digest, texts, payload, [{new}], [{kinds}] FROM {validated}
            WHERE {where} ORDER BY _row"""
        for row, digest, texts, payload, cells, cell_kinds in sql.rows(self.table.db, query):
            record = {
                column: self._fitted(column, cell)
                for column, cell, kind in zip(columns.values(), cells, cell_kinds, strict=True)
                if kind != Kind.ABSENT  # It is left to its column's default.
            }
            yield RejectedRow(slice, row, digest, texts, record, payload)

    def remove(self, rejects: Rejects, rows: Sequence[RejectedRow]) -> None:
        """Delete these rows from the quarantine table."""
        if rows:
            table, listed = rejects.table, _not_computed(rejects.own_columns)
            places = [list(table.types).index(name) for name in listed]
            before = [[row.texts[place] for place in places] for row in rows]
            self.steps.append(
                Step(table=table.relation, types=_types(table, listed), before=before)
            )

    def land(
        self, database: Database, rejects: Rejects, rows: Sequence[RejectedRow]
    ) -> list[RejectedRow]:
        """Move these rows to the landing table, unless it has their keys. Return those moved."""
        table, key = self.table, self._key_to_keep_unique(database)
        moving = [(row, self._record(rejects, row)) for row in rows]
        if key:
            moving = self._with_free_keys(database, key, moving)
        by_columns = defaultdict[tuple[str, ...], list[Row]](list)
        for row, record in moving:
            names = tuple(name for name in table.types if name in record)
            by_columns[names].append([record[name] for name in names])
            self._after.append((row.batch, row.row, record))
        for names, inserted in by_columns.items():
            step = Step(table=table.relation, types=_types(table, names), after=inserted)
            if key and key[0] in names:
                firsts = dict.fromkeys(cells[names.index(key[0])] for cells in inserted)
                if None not in firsts:
                    step = step.but(scope=sql.one_of(sql.ident(key[0]), map(str, firsts)))
            self.steps.append(step.but(key=key) if {*key} <= {*names} else step)
        moved = [row for row, _ in moving]
        self.remove(rejects, moved)
        return moved

    def _key_to_keep_unique(self, database: Database) -> list[str]:
        """Return the columns that no two landed rows may share, if there are any."""
        table, key = self.table, key_of(self.table, self.contract)
        if key and self.contract.key_scope == "batch" and table.batch_by:
            if not table.batch_column:
                return []
            key = list(dict.fromkeys([*key, table.batch_column]))
        if key and self.contract.on_repeat == "latest":
            # A merged table has one row for each key. Only one that keeps versions takes another.
            columns = ", ".join(map(sql.ident, key))
            repeats = f"SELECT 1 FROM {table.relation} GROUP BY {columns} HAVING count(*) > 1"
            if database.rows(f"{repeats} LIMIT 1"):
                return []
        return key

    def _with_free_keys(
        self, database: Database, key: list[str], moving: list[tuple[RejectedRow, Record]]
    ) -> list[tuple[RejectedRow, Record]]:
        """Drop the rows whose key has already landed, or is that of an earlier one of them."""
        taken = self._taken(database, key, [record for _, record in moving])
        # SQL cannot tell two identical rows of their quarantine table apart.
        copies = Counter(tuple(row.texts) for row, _ in moving)
        free, seen = [], set[tuple[str | None, ...]]()
        for position, (row, record) in enumerate(moving):
            own = tuple(record.get(name) for name in key)
            repeats = position in taken or own in seen or copies[tuple(row.texts)] > 1
            gets_key = any(self.declared[name].filling for name in key if name not in record)
            if gets_key or not repeats:
                free.append((row, record))
            seen.add(own)
        if staying := len(moving) - len(free):
            self.notes.append(f"Left in quarantine for repeating a key: {counted(staying, 'row')}.")
        return free

    def _record(self, rejects: Rejects, row: RejectedRow) -> Record:
        """Add the columns that the contract lacks, and those that a loader would have filled."""
        table = self.table
        cells = dict(zip(rejects.table.types, row.texts, strict=True))
        if rejects.payload:
            batch = {name: text for name, text in cells.items() if name == table.batch_column}
            cells = _payload_cells(row.payload) | batch
        record = {column: text for name, text in cells.items() if (column := table.column(name))}
        # A list is spelt as JSON by the gate, which a Postgres array would not take.
        arrays = [] if rejects.payload else [n for n in record if table.types[n].endswith("]")]
        for name, value in row.values.items():
            if name not in arrays and not self._is_same_number(name, record.get(name), value):
                record[name] = value
        for name, declared in self.declared.items():
            if declared.never_inserted or (declared.made_for_each_row and not record.get(name)):
                record.pop(name, None)
        column = table.batch_column
        loader_fills = column and not self.declared[column].made_for_each_row
        if column and loader_fills and (record.get(column) is None or LOADER_COLUMN.match(column)):
            record[column] = row.slice.value
        if "_dlt_id" in table.types and not record.get("_dlt_id"):
            record["_dlt_id"] = hashlib.sha256(str(row.digest).encode()).hexdigest()[:14]
        return record

    def _is_same_number(self, column: str, given: str | None, read: str | None) -> bool:
        """Tell whether the gate only read a number as a float, which may have too few digits."""
        if not (given and read and _EXACT.match(self.table.types[column])):
            return False
        field = {own: name for name, own in columns_of(self.table, self.contract).items()}[column]
        is_float = self.contract.fields[field].type == "number"
        return is_float and bool(_PLAIN.fullmatch(given)) and float(given) == float(read)

    def _taken(self, database: Database, key: list[str], records: list[Record]) -> set[int]:
        """Return the positions of the records whose key the landing table has."""
        rows = ", ".join(
            f"({position}, {', '.join(literal_or_null(record.get(name)) for name in key)})"
            for position, record in enumerate(records)
        )
        same = " AND ".join(
            f"t.{sql.ident(name)} = CAST(v.k{index} AS {self.table.types[name]})"
            for index, name in enumerate(key)
        )
        names = ", ".join(f"k{index}" for index in range(len(key)))
        found = database.rows(
            f"SELECT v.n FROM (VALUES {rows}) v(n, {names}) JOIN {self.table.relation} t ON {same}"
        )
        return {position for (position,) in found}


def _payload_cells(payload: str) -> Record:
    record = json.loads(payload, parse_float=str, parse_int=str, strict=False)
    nested = json.loads(payload, strict=False)
    return {
        name: value if value is None or isinstance(value, str) else json.dumps(nested[name])
        for name, value in record.items()
    }


def _not_computed(columns: dict[str, Column]) -> list[str]:
    """List the columns that keep a value which they are given."""
    return [name for name, column in columns.items() if column.filling != "computed"]


def _types(table: UserTable, columns: Collection[str]) -> dict[str, str]:
    return {name: table.types[name] for name in columns}
