"""A patch as SQL that is safe to run twice, whether it has run, and running it.

The SQL lists each row as it is and as it will be, and does nothing unless every row is still as
listed. So it needs no table of its own in that database to remember that it ran.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, TypeAlias

import duckdb

from driftdesk.engine.contract.coherence import first_line
from driftdesk.engine.inputs import tables
from driftdesk.engine.inputs.tables import Database
from driftdesk.engine.ledger.warehouse import transaction
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.patch import Patch, Row, Step
from driftdesk.engine.monitor.table import lock_timeout, when_free
from driftdesk.engine.system import postgres, sql

State: TypeAlias = Literal["ready", "applied", "outdated"]
_READY = "driftdesk_ready"


def script(patch: Patch, source: str, location: str) -> str:
    in_postgres = postgres.is_postgres(location)
    lines = [
        f"-- driftdesk: {patch.action} in {source}. It changes nothing unless every row is still",
        "-- as listed here, so it is safe to run twice.",
        "BEGIN ISOLATION LEVEL REPEATABLE READ;" if in_postgres else "BEGIN;",
        *(f"{each};" for each in _statements(patch, in_postgres)),
        *(f"DROP TABLE {name};" for name in (*_names(patch), _READY)),
        "COMMIT;",
    ]
    return "\n".join(lines) + "\n"


def state_of(database: Database, patch: Patch) -> State:
    def count(step: Step, rows: list[Row]) -> int:
        listed = f"({_listed(step, [rows], [''])})"
        return int(database.rows(f"SELECT {_count(step, listed)}")[0][0])

    there = [(step, count(step, step.before)) for step in patch.steps if step.before]
    if there and all(found == len(step.before) for step, found in there):
        return "ready"
    made = [(step, count(step, step.after)) for step in patch.steps if step.after]
    if all(found >= len(step.after) for step, found in made) and not any(
        found for step, found in there if not step.after
    ):
        return "applied"
    return "outdated" if there or any(found for _, found in made) else "ready"


def run(patch: Patch, location: str, wait: float | None) -> None:
    """In one transaction."""
    if postgres.is_postgres(location):
        with postgres.connected(location, "write to") as connection:
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            connection.execute(f"SET lock_timeout = {lock_timeout(wait)}")
            for statement in _statements(patch, True):
                connection.execute(statement)
            _refuse_unless(connection.execute(f"SELECT ready FROM {_READY}").fetchone()[0])
        return
    with sql.scratch() as db, ExitStack() as stack:
        path = Path(location)
        when_free(lambda: stack.enter_context(tables.attached(path, db, read_only=False)), wait)
        try:
            with transaction(db):
                for statement in _statements(patch, False):
                    db.execute(statement)
                _refuse_unless(sql.scalar(db, f"SELECT ready FROM {_READY}"))
        except duckdb.DatabaseError as error:
            reason = first_line(error).rstrip(".")
            raise DriftdeskError(
                f"Cannot write to {path}: {reason}. Nothing was changed."
            ) from None


def _refuse_unless(ready: bool) -> None:
    if not ready:
        raise DriftdeskError("The rows changed meanwhile, so nothing was written. Try again.")


def _names(patch: Patch) -> list[str]:
    return [f"driftdesk_rows_{number}" for number in range(1, len(patch.steps) + 1)]


def _statements(patch: Patch, in_postgres: bool) -> Iterator[str]:
    named = list(zip(patch.steps, _names(patch), strict=True))
    for step, name in named:
        sides = [side for side in (step.before, step.after) if side]
        yield f"CREATE TEMP TABLE {name} AS {_listed(step, sides, ['', 'new '])}"
    guards = [f"{_count(step, name)} = {len(step.before)}" for step, name in named if step.before]
    guards = guards or [f"{_count(step, name)} = 0" for step, name in named]
    both = "\n  AND ".join(guards)
    yield f"CREATE TEMP TABLE {_READY} AS SELECT\n  {both} AS ready"
    ready = f"(SELECT ready FROM {_READY})"
    for step, name in named:
        columns = ", ".join(map(sql.ident, step.types))
        where = f"WHERE {ready} AND {step.scope}\n  AND {_same(step)}"
        theirs = f"(SELECT {_renamed(step)} FROM {name}) listed"
        if step.before and step.after:
            values = ", ".join(f"{sql.ident(c)} = {sql.ident('new ' + c)}" for c in _changed(step))
            yield f"UPDATE {step.table} AS t SET {values}\nFROM {theirs}\n{where}"
        elif step.before:
            yield f"DELETE FROM {step.table} AS t USING {theirs}\n{where}"
        else:
            own_ids = " OVERRIDING SYSTEM VALUE" * in_postgres
            into = f"INSERT INTO {step.table} ({columns}){own_ids}"
            yield f"{into}\nSELECT * FROM {name} WHERE {ready}"


def _changed(step: Step) -> list[str]:
    pairs = list(zip(step.before, step.after, strict=False))
    return [c for i, c in enumerate(step.types) if any(old[i] != new[i] for old, new in pairs)]


def _listed(step: Step, sides: Sequence[list[Row]], prefixes: Sequence[str]) -> str:
    """A query for the rows. Of a second side it has only the columns that change."""
    positions = {name: index for index, name in enumerate(step.types)}
    columns = [(0, name) for name in step.types] + [(1, n) for n in _changed(step) if sides[1:]]
    rows = [
        ", ".join(literal_or_null(row[side][positions[name]]) for side, name in columns)
        for row in zip(*sides, strict=True)
    ]
    names = [sql.ident(prefixes[side] + name) for side, name in columns]
    typed = ", ".join(
        f"CAST({name} AS {step.types[column]}) AS {name}"
        for name, (_, column) in zip(names, columns, strict=True)
    )
    # An update that met a row twice would be refused.
    values = ",\n".join(f"  ({row})" for row in (dict.fromkeys(rows) if sides[1:] else rows))
    return f"SELECT {typed}\nFROM (VALUES\n{values}\n) v({', '.join(names)})"


def literal_or_null(value: str | None) -> str:
    return "NULL" if value is None else sql.literal(value)


def _renamed(step: Step) -> str:
    """So that the names in the step's scope mean the table's own columns."""
    old = [f"{sql.ident(name)} AS {sql.ident('old ' + name)}" for name in step.types]
    return ", ".join([*old, *(sql.ident("new " + name) for name in _changed(step))])


def _same(step: Step) -> str:
    """As text, since not every type can be compared, and in a form that Postgres can hash."""

    def text(column: str) -> str:
        return f"coalesce('=' || CAST({column} AS TEXT), '')"

    pairs = ((f"t.{sql.ident(name)}", sql.ident("old " + name)) for name in step.types)
    return "\n  AND ".join(f"{text(theirs)} = {text(listed)}" for theirs, listed in pairs)


def _count(step: Step, listed: str) -> str:
    old = _renamed(step.but(after=[]))
    return f"""(SELECT count(*) FROM {step.table} t WHERE {step.scope} AND EXISTS (
  SELECT 1 FROM (SELECT {old} FROM {listed} v) listed WHERE {_same(step)}))"""
