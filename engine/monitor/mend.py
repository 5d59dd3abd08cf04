"""Making a patch: the rows that an action would update, move or delete in a team's own tables.

Every new value comes from the gate, so a fix means there exactly what it means at ingest.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from driftdesk.engine.contract.model import Contract, FieldSpec
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.ledger.monitors import Slice
from driftdesk.engine.model.diff import LandedDiff, RowChange
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.patch import Row, Step
from driftdesk.engine.model.wording import counted
from driftdesk.engine.monitor.patches import literal_or_null
from driftdesk.engine.monitor.reading import columns_of, key_of
from driftdesk.engine.monitor.rejects import Rejects
from driftdesk.engine.monitor.table import LOADER_COLUMN, Table
from driftdesk.engine.read.records import Kind
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import EXAMPLES

_WHOLE = re.compile(r"u?(tiny|small|big|huge)?int(eger)?$", re.IGNORECASE)
_FIXED = re.compile(r"(?:numeric|decimal)\(\d+, ?(\d+)\)$", re.IGNORECASE)
_WIDEST = 12


@dataclass(frozen=True)
class Leaving:
    """A row of their quarantine table."""

    slice: Slice
    row: int
    digest: int
    texts: Row
    values: dict[str, str | None]
    """As it would land, by column. Empty for one that is discarded."""
    payload: str


@dataclass
class Mending:
    db: sql.Connection
    table: Table
    contract: Contract
    steps: list[Step] = field(default_factory=list)
    changes: list[RowChange] = field(default_factory=list)
    fields: Counter[str] = field(default_factory=Counter)
    updated: list[str] = field(default_factory=list)
    """Batches."""
    changed: int = 0
    entered: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def diff(self) -> LandedDiff:
        return LandedDiff(
            entered=self.entered,
            changed=self.changed,
            fields=dict(self.fields.most_common()),
            examples=self.changes[: 2 * EXAMPLES],
        )

    def update(
        self, slice: Slice, texts: str, before: str, after: str, named: Collection[str]
    ) -> None:
        """`before` and `after` are the gate's results for a batch, without the fix and with it."""
        table, columns, values = self.table, columns_of(self.table, self.contract), self._values
        for name in (name for name in named if name not in columns):
            raise DriftdeskError(f"{table.name} has no column for {name}. Add it, or alias it.")
        if table.batch_column in [columns[name] for name in named]:
            raise DriftdeskError(
                f"{table.batch_column} says which batch a row is in. Change it with your own SQL."
            )
        names, position = list(named), {name: i for i, name in enumerate(self.contract.fields)}
        differs = [
            f"""(n.{values[name]}::VARCHAR IS DISTINCT FROM o.{values[name]}::VARCHAR
            OR (n.k{position[name]} <= {Kind.NULL}) <> (o.k{position[name]} <= {Kind.NULL}))"""
            for name in names
        ]
        unread = " OR ".join(
            f"({each} AND n.{values[n]} IS NULL AND n.k{position[n]} > {Kind.NULL})"
            for n, each in zip(names, differs, strict=True)
        )
        new = ", ".join(self._text(name, f"n.{values[name]}") for name in names)
        found = sql.rows(
            self.db,
            f"""SELECT _row, texts, [{new}], [{", ".join(differs)}], {unread}
            FROM {after} n JOIN {before} o USING (_row) JOIN {texts} USING (_row)
            WHERE {" OR ".join(differs)} ORDER BY _row""",
        )
        if unreadable := sum(row[-1] for row in found):
            raise DriftdeskError(
                f"That would leave {counted(unreadable, 'row')} of {slice.batch} with a value that"
                " is not of its field's type. Narrow it with --where, or add --round."
            )
        if not found:
            return
        index, key = {name: i for i, name in enumerate(table.types)}, self._unique_key(texts)
        listed = list(dict.fromkeys([*(key or table.types), *(columns[name] for name in names)]))
        olds, news = list[Row](), list[Row]()
        for row, cells, results, flags, _ in found:
            old = {name: cells[index[name]] for name in listed}
            changed = {n: v for n, v, flag in zip(names, results, flags, strict=True) if flag}
            made = old | {columns[n]: self._fitted(columns[n], v) for n, v in changed.items()}
            olds.append(list(old.values()))
            news.append(list(made.values()))
            self.fields.update(changed.keys())
            if len(self.changes) < EXAMPLES:
                shown = [n for n in [*self.contract.key, *changed] if columns.get(n) in old]
                was, now = ({n: side[columns[n]] for n in shown} for side in (old, made))
                self.changes.append(RowChange(batch=slice.batch, row=row, before=was, after=now))
        self.changed += len(found)
        self.updated.append(slice.batch)
        scope, types = table.holding([slice.value]), _types(table, listed)
        self.steps.append(
            Step(table=table.relation, scope=scope, types=types, before=olds, after=news)
        )

    def _unique_key(self, texts: str) -> list[str]:
        """Empty where the key does not tell the batch's rows apart, and all columns must."""
        columns = list(self.table.types)
        key = key_of(self.table, self.contract)
        parts = ", ".join(f"texts[{columns.index(name) + 1}]" for name in key)
        repeats = key and sql.exists(
            self.db, f"(SELECT 1 FROM {texts} GROUP BY {parts} HAVING count(*) > 1)"
        )
        return [] if repeats else key

    @property
    def _values(self) -> dict[str, str]:
        return value_columns(self.contract)

    def _text(self, name: str, value: str) -> str:
        """SQL for a field's value as its column takes it."""
        spec: FieldSpec = self.contract.fields[name]
        kind = self.table.types[columns_of(self.table, self.contract)[name]].lower()
        if spec.type == "timestamp" and kind.startswith("timestamp") and "with time" not in kind:
            value = f"timezone({sql.literal(spec.timezone or 'UTC')}, {value})"
        return f"({value})::VARCHAR"

    def _fitted(self, column: str, text: str | None) -> str | None:
        """Both databases would round a number that has more decimals than its column."""
        kind = self.table.types[column]
        fixed = _FIXED.match(kind)
        if text is None or not (fixed or _WHOLE.match(kind)):
            return text
        whole, _, decimals = format(Decimal(text), "f").partition(".")
        if len(decimals := decimals.rstrip("0")) > (int(fixed[1]) if fixed else 0):
            raise DriftdeskError(
                f"{column} is {kind.lower()} in {self.table.name}, which has too few decimals for"
                " the new values. Round them with --sql, or change the column."
            )
        return text if fixed else whole

    def leaving(self, slice: Slice, rows: str, where: str, *, landing: bool) -> Iterator[Leaving]:
        """Those of a batch's rejects that meet a condition."""
        columns = columns_of(self.table, self.contract) if landing else {}
        new = ", ".join(self._text(name, self._values[name]) for name in columns)
        kinds = ", ".join(f"k{list(self.contract.fields).index(name)}" for name in columns)
        query = f"SELECT _row, digest, texts, payload, [{new}], [{kinds}] FROM {rows} WHERE {where}"
        for row, digest, texts, payload, values, kinds in sql.rows(self.db, f"{query} ORDER BY 1"):
            # A field that is absent is left to its column's default.
            given = zip(columns.values(), values, kinds, strict=True)
            cells = {c: self._fitted(c, value) for c, value, kind in given if kind != Kind.ABSENT}
            yield Leaving(slice, row, digest, texts, cells, payload)

    def remove(self, rejects: Rejects, leaving: Sequence[Leaving]) -> None:
        if leaving:
            types = _types(rejects.table, rejects.table.types)
            rows = [each.texts for each in leaving]
            self.steps.append(Step(table=rejects.table.relation, types=types, before=rows))

    def land(self, rejects: Rejects, leaving: Sequence[Leaving]) -> list[Leaving]:
        """Those that can move: the table must not have their keys already."""
        table, key = self.table, key_of(self.table, self.contract)
        records = [(each, self._record(rejects, each)) for each in leaving]
        unique = self.contract.key_scope != "batch" and self.contract.on_repeat != "latest"
        if key and unique:
            taken, free = self._taken(key, [record for _, record in records]), []
            seen = set[tuple[str | None, ...]]()
            for position, (each, record) in enumerate(records):
                own = tuple(record.get(name) for name in key)
                free += [(each, record)] * (position not in taken and own not in seen)
                seen.add(own)
            # SQL cannot tell two identical rows of their quarantine table apart.
            twins = Counter(tuple(each.texts) for each, _ in records)
            free = [pair for pair in free if twins[tuple(pair[0].texts)] == 1]
            if staying := len(records) - len(free):
                self.notes.append(
                    f"Left in quarantine for repeating a key: {counted(staying, 'row')}."
                )
            records = free
        by_columns: dict[tuple[str, ...], list[Row]] = {}
        for _, record in records:
            names = tuple(name for name in table.types if name in record)
            by_columns.setdefault(names, []).append([record[name] for name in names])
        for names, rows in by_columns.items():
            types, scope = _types(table, names), "true"
            first = (
                [row[names.index(key[0])] for row in rows] if key and key[0] in names else [None]
            )
            if None not in first:
                scope = sql.one_of(sql.ident(key[0]), dict.fromkeys(map(str, first)))
            step = Step(table=table.relation, scope=scope, types=types, after=rows)
            self.steps.append(step.but(key=key) if unique and {*key} <= {*names} else step)
        shown = list(columns_of(table, self.contract).items())[:_WIDEST]
        self.changes += [
            RowChange(
                batch=each.slice.batch, row=each.row, after={n: record.get(c) for n, c in shown}
            )
            for each, record in records[:EXAMPLES]
        ]
        self.entered += len(records)
        self.remove(rejects, [each for each, _ in records])
        return [each for each, _ in records]

    def _record(self, rejects: Rejects, each: Leaving) -> dict[str, str | None]:
        """With the columns that the contract lacks, and those that a loader would have filled."""
        table = self.table
        theirs = _payload_cells(each.payload) if rejects.payload else {}
        own = dict(zip(rejects.table.types, each.texts, strict=True))
        theirs |= {n: v for n, v in own.items() if not rejects.payload or n == table.batch_column}
        record = {column: text for name, text in theirs.items() if (column := table.column(name))}
        # A list is spelt as JSON by the gate, which a Postgres array would not take.
        arrays = {
            name for name in record if not rejects.payload and table.types[name].endswith("]")
        }
        record |= {name: value for name, value in each.values.items() if name not in arrays}
        column = table.batch_column
        if column and (record.get(column) is None or LOADER_COLUMN.match(column)):
            record[column] = each.slice.value
        if "_dlt_id" in table.types and not record.get("_dlt_id"):
            record["_dlt_id"] = hashlib.sha256(str(each.digest).encode()).hexdigest()[:14]
        return record

    def _taken(self, key: list[str], records: list[dict[str, str | None]]) -> set[int]:
        if not records:
            return set()
        types = _types(self.table, key)
        rows = ", ".join(
            f"({position}, {', '.join(literal_or_null(record.get(name)) for name in key)})"
            for position, record in enumerate(records)
        )
        same = " AND ".join(
            f"t.{sql.ident(name)} = CAST(v.k{i} AS {types[name]})" for i, name in enumerate(key)
        )
        names = ", ".join(f"k{i}" for i in range(len(key)))
        found = self.table.database.rows(
            f"SELECT v.n FROM (VALUES {rows}) v(n, {names}) JOIN {self.table.relation} t ON {same}"
        )
        return {position for (position,) in found}


def _payload_cells(payload: str) -> dict[str, str | None]:
    record = json.loads(payload, parse_float=str, parse_int=str, strict=False)
    nested = json.loads(payload, strict=False)
    return {
        name: value if value is None or isinstance(value, str) else json.dumps(nested[name])
        for name, value in record.items()
    }


def _types(table: Table, columns: Collection[str]) -> dict[str, str]:
    return {name: table.types[name] for name in columns}
