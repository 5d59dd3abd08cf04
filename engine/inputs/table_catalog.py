"""What a database's own catalog declares about a table: its columns, its key and its checks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from pydantic import Field

from driftdesk.engine.inputs.user_table import UserTable
from driftdesk.engine.model.values import Value
from driftdesk.engine.system import sql

Filling: TypeAlias = Literal["computed", "identity", "call", "constant"]
"""How a database fills a column: from the row's other columns, with a number that no insert may
give, or by default, with the result of a call such as `now()` or with a constant."""

_TEXT = r"'(?:[^']|'')*'"
_TOKEN = re.compile(rf"""{_TEXT}|"(?:[^"]|"")*"|-?\d+(?:\.\d+)?|\w+|::|[<>=!]+|\S""")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_HARMLESS_CAST = re.compile(
    rf"({_TEXT})|::(?:text|character varying|bpchar|numeric|double precision|real)\b"
    r"""|(?<=')::[\w."]+"""
)


class Column(Value):
    number: int
    """Its place in the table, which it keeps when it is renamed."""
    type: str
    labels: list[str] = Field(default=[])
    """The values of an enum, in order."""
    not_null: bool = False
    filling: Filling | None = None

    @property
    def never_inserted(self) -> bool:
        return self.filling in ("computed", "identity")

    @property
    def made_for_each_row(self) -> bool:
        """Whether only the database can know its value, so that a null stands for none given."""
        return self.never_inserted or self.filling == "call"


class Limit(NamedTuple):
    """A part of a CHECK that compares one column with constants."""

    column: str
    operator: str
    """`IN`, `<`, `<=`, `>` or `>=`."""
    constants: list[str]


@dataclass(frozen=True)
class Declared:
    """What a table's catalog, or a topic's keys and schemas, say beyond the samples."""

    columns: dict[str, Column] = field(default_factory=dict)
    key: list[str] = field(default_factory=list)
    """The primary key, or else unique columns that are never null."""
    limits: list[Limit] = field(default_factory=list)
    batch_column: str | None = None
    message_key: list[str] = field(default_factory=list)
    """The fields that hold a message's key, which need not be unique."""
    tombstones: int = 0
    written: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The settings that the messages' schemas give each field."""


def read_columns(table: UserTable) -> dict[str, Column]:
    """Describe each column of a table or a view."""
    if table.in_postgres:
        found = table.database.rows(
            f"""SELECT attname, attnum, attnotnull OR typnotnull, attgenerated <> '',
                attidentity = 'a', CASE attidentity WHEN 'd' THEN 'nextval()'
                    ELSE coalesce(pg_get_expr(adbin, adrelid), typdefault) END,
                ARRAY(SELECT enumlabel::TEXT FROM pg_enum
                    WHERE enumtypid IN (atttypid, typbasetype) ORDER BY enumsortorder)
            FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
            LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
            WHERE attrelid = {sql.literal(table.relation)}::regclass"""
        )
    else:
        found = table.database.rows(
            f"""SELECT column_name, column_index, NOT is_nullable, is_generated, false,
                column_default, [] FROM duckdb_columns() WHERE {_in_duckdb(table)}"""
        )
    declared, columns = {name: rest for name, *rest in found}, {}
    for place, (name, kind) in enumerate(table.types.items(), 1):
        unknown: list[Any] = [place, False, False, False, None, []]
        number, not_null, computed, identity, default, labels = declared.get(name, unknown)
        if kind.startswith("ENUM(") and kind.endswith(")"):
            kind, labels = "ENUM", [_unquoted(label) for label in re.findall(_TEXT, kind)]
        filling = "computed" if computed else "identity" if identity else _filling_by(default)
        columns[name] = Column(
            number=number, type=kind, labels=labels, not_null=not_null, filling=filling
        )
    return columns


def read_declared(table: UserTable) -> Declared:
    """Read all that the catalog can tell a draft of the table's contract."""
    if table.in_postgres:
        own = f"{sql.literal(table.relation)}::regclass"
        keys = table.database.rows(
            f"""SELECT ARRAY(SELECT attname::TEXT FROM unnest(indkey) WITH ORDINALITY k(n, place)
                JOIN pg_attribute ON attrelid = indrelid AND attnum = n
                WHERE place <= indnkeyatts ORDER BY place)
            FROM pg_index WHERE indrelid = {own} AND indisunique AND indisvalid
                AND indpred IS NULL AND indexprs IS NULL
            ORDER BY NOT indisprimary, indexrelid"""
        )
        checks = table.database.rows(
            f"""SELECT pg_get_expr(conbin, conrelid), NULL FROM pg_constraint
            WHERE conrelid = {own} AND contype = 'c' AND convalidated
            UNION ALL SELECT pg_get_expr(conbin, 0), attname FROM pg_constraint
            JOIN pg_attribute ON atttypid = contypid
            WHERE attrelid = {own} AND contype = 'c' AND convalidated"""
        )
    else:
        of_table = f"FROM duckdb_constraints() WHERE {_in_duckdb(table)} AND constraint_type"
        keys = table.database.rows(
            f"""SELECT constraint_column_names {of_table} IN ('PRIMARY KEY', 'UNIQUE')
            ORDER BY constraint_type, constraint_index"""
        )
        checks = table.database.rows(f"SELECT expression, NULL {of_table} = 'CHECK'")
    columns = read_columns(table)
    usable = (key for (key,) in keys if all(columns[name].not_null for name in key))
    key: list[str] = next(usable, [])
    limits = [
        limit._replace(column=name)
        for check, of_domain in checks
        for limit in limits_in(check)
        if (name := of_domain or table.column(limit.column))
    ]
    return Declared(columns, key, limits, table.batch_column)


def limits_in(check: str) -> Iterator[Limit]:
    """Yield the limits that a CHECK, as its database prints it, puts on every row."""
    tokens = _TOKEN.findall(_HARMLESS_CAST.sub(lambda found: found[1] or "", check))
    for part in _parts_of_conjunction(tokens):
        match [token for token in part if token not in ("(", ")", "[", "]", ",")]:
            case [name, "IN", *values] | [name, "=", "ANY", "ARRAY", *values]:
                if all(_NUMBER.fullmatch(value) or value[0] == "'" for value in values):
                    yield Limit(_unquoted(name), "IN", [*map(_unquoted, values)])
            case [name, "BETWEEN", low, "AND", high]:
                yield from _bound(name, ">=", low)
                yield from _bound(name, "<=", high)
            case [name, "<" | "<=" | ">" | ">=" as operator, constant]:
                yield from _bound(name, operator, constant)


def _parts_of_conjunction(tokens: list[str]) -> Iterator[list[str]]:
    """Split at each AND that is in no OR. Both databases print each part in parentheses."""
    depth, ends = 0, []
    for place, token in enumerate(tokens):
        depth += (token == "(") - (token == ")")
        if not depth:
            ends.append(place)
    outside = [tokens[place] for place in ends]
    if outside == [")"] and tokens[0] == "(":
        yield from _parts_of_conjunction(tokens[1:-1])
    elif set(outside) == {")", "AND"}:
        cuts = [-1, *(place for place in ends if tokens[place] == "AND"), len(tokens)]
        for start, end in zip(cuts, cuts[1:], strict=False):
            yield from _parts_of_conjunction(tokens[start + 1 : end])
    else:
        yield tokens


def _bound(name: str, operator: str, constant: str) -> Iterator[Limit]:
    if _NUMBER.fullmatch(number := constant.strip("'")):
        yield Limit(_unquoted(name), operator, [number])


def _unquoted(token: str) -> str:
    quote = token[0]
    return token[1:-1].replace(2 * quote, quote) if quote in "'\"" else token


def _filling_by(default: str | None) -> Filling | None:
    if default is None:
        return None
    bare = re.sub(rf"{_TEXT}|::[\w ]+(\(.*?\))?|^CAST\(| AS .*", "", default)
    return "call" if re.search(r"\w\(|current_|localtime", bare, re.IGNORECASE) else "constant"


def _in_duckdb(table: UserTable) -> str:
    """Return a condition for the table's rows in one of DuckDB's catalog functions."""
    quoted = """concat('"', replace({}, '"', '""'), '"')""".format
    relation = f"{quoted('schema_name')} || '.' || {quoted('table_name')}"
    return f"database_name = current_database() AND {relation} = {sql.literal(table.relation)}"
