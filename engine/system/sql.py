"""Quoting, and connections to this process's scratch database."""

import atexit
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import duckdb

if TYPE_CHECKING:
    import pyarrow as pa

Connection: TypeAlias = duckdb.DuckDBPyConnection
Scan: TypeAlias = Callable[[str, str, int], "pa.RecordBatchReader"]
"""Reads some columns of a table where a condition holds, so many rows at a time."""

ROW_GROUP = 122_880
SHORT_LIST = 50
"""Up to this many values are quicker to write into a query than to register as a table."""
OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
# These take seconds over the gate's query for hundreds of fields, and gain it nothing.
_SLOW_ON_WIDE_QUERIES = {
    "common_subexpressions",
    "outer_join_simplification",
    "projection_placement",
}
_instances: dict[int, Connection] = {}
_starting = threading.Lock()
_serial = count(1)


def ident(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    quoted = "'" + text.replace("'", "''") + "'"
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else quoted


def literals(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts))


def one_of(column: str, texts: Iterable[str]) -> str:
    listed = literals(texts)
    return f"{column} IN ({listed})" if listed else "false"


def among(column: str, numbers: Iterable[int]) -> str:
    """With the range spelt out, so that DuckDB skips the rest of a long table."""
    wanted = sorted(set(numbers))
    listed = ", ".join(map(str, wanted))
    return f"{column} BETWEEN {wanted[0]} AND {wanted[-1]} AND {column} IN ({listed})"


def unique_name(prefix: str) -> str:
    return f"{prefix}_{next(_serial)}"


def rows(db: Connection, query: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    return db.execute(query, list(parameters)).fetchall()


def scalar(db: Connection, query: str, parameters: Sequence[Any] = ()) -> Any:
    found = rows(db, query, parameters)
    return found[0][0] if found else None


def column(db: Connection, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
    return [row[0] for row in rows(db, query, parameters)]


def exists(db: Connection, relation: str) -> bool:
    return bool(rows(db, f"SELECT 1 FROM {relation} LIMIT 1"))


def scanner(db: Connection, table: str) -> Scan:
    def scan(columns: str, where: str, chunk: int) -> "pa.RecordBatchReader":
        return db.sql(f"SELECT {columns} FROM {table} WHERE {where}").to_arrow_reader(chunk)

    return scan


def insert(db: Connection, table: str, values: Sequence[Sequence[Any]]) -> None:
    if values:
        marks = ", ".join([f"({', '.join('?' * len(values[0]))})"] * len(values))
        db.execute(f"INSERT INTO {table} VALUES {marks}", [v for row in values for v in row])


def register(db: Connection, table: "pa.Table") -> str:
    """Give an Arrow table a name for as long as the connection lasts, and return it."""
    db.register(name := unique_name("given"), table)
    return name


def register_rows(
    db: Connection, values: Sequence[Sequence[Any]], types: Mapping[str, "pa.DataType"]
) -> str:
    """Give Python's rows a name, so that one statement can write any number of them."""
    import pyarrow as pa

    columns = [pa.array([row[n] for row in values], kind) for n, kind in enumerate(types.values())]
    return register(db, pa.table(columns, names=[*types]))


def records(db: Connection, query: str, parameters: Sequence[Any] = ()) -> list[dict[str, Any]]:
    result = db.execute(query, list(parameters))
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


@contextmanager
def scratch() -> Iterator[Connection]:
    """A connection whose temporary tables are private and vanish when it closes."""
    db = _instance().cursor()
    try:
        yield db
    except duckdb.FatalException:
        _instances.pop(os.getpid(), None)  # DuckDB refuses all work after a fatal error.
        raise
    finally:
        db.close()


@contextmanager
def in_any_order(db: Connection, *, large: bool) -> Iterator[None]:
    """To keep a large write in order, DuckDB copies its rows twice, mostly on one thread."""
    if not large:
        yield
        return
    db.execute("SET SESSION preserve_insertion_order = false")
    try:
        yield
    finally:
        with suppress(duckdb.Error):  # In a failed transaction, its own error must be the one seen.
            db.execute("SET SESSION preserve_insertion_order = true")


@contextmanager
def on_one_thread() -> Iterator[None]:
    """For a run of small statements, each of which costs less than waking a second thread."""
    with scratch() as db:
        db.execute("SET threads = 1")
        try:
            yield
        finally:
            with suppress(duckdb.Error):
                db.execute("RESET threads")


def _instance() -> Connection:
    # Starting DuckDB costs about 30 ms, so each process does it once.
    with _starting:
        if os.getpid() not in _instances:
            spill = Path(tempfile.mkdtemp(prefix="driftdesk-"))
            atexit.register(shutil.rmtree, spill, ignore_errors=True)
            config = OFFLINE | {
                "temp_directory": str(spill),
                "memory_limit": os.environ.get("DRIFTDESK_MEMORY", "800MB"),
            }
            _instances[os.getpid()] = db = duckdb.connect(config=config)
            db.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
            known = {name for (name,) in rows(db, "FROM duckdb_optimizers()")}
            db.execute(f"SET disabled_optimizers = '{','.join(known & _SLOW_ON_WIDE_QUERIES)}'")
        return _instances[os.getpid()]


def attach_when_free(db: Connection, statement: str, wait: float) -> str | None:
    """Run an ATTACH, and wait for anyone who has the file open. Return them if they stay."""
    deadline = time.monotonic() + wait
    while True:
        try:
            db.execute(statement)
            return None
        except duckdb.Error as error:
            if not (holder := lock_holder(error)):
                raise
            if time.monotonic() > deadline:
                return holder
            time.sleep(0.1)


def lock_holder(error: duckdb.Error) -> str | None:
    """Who has the file open, if that is why it could not be attached."""
    message = str(error)
    if found := re.search(r"held in (.*?\(PID \d+\))", message):
        return found[1]
    if "file handle conflict" in message or "already attached" in message:
        return f"This process (PID {os.getpid()})"
    return "Another process" if "Could not set lock" in message else None
