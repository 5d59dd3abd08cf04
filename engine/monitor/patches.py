"""A patch as SQL that means the same in any session, whether it has run, and running it.

The SQL lists each row as it is and as it will be. It fails, and changes nothing, unless every row
is as listed both before and afterwards. So it needs no table of its own in that database to
remember that it ran.
"""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, TypeAlias

import duckdb

from driftdesk.engine.contract.coherence import first_line
from driftdesk.engine.inputs import databases
from driftdesk.engine.inputs.databases import Database
from driftdesk.engine.inputs.postgres_table import Postgres
from driftdesk.engine.inputs.user_table import UserTable
from driftdesk.engine.ledger.warehouse import transaction
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.patch import Patch, Row, Step
from driftdesk.engine.system import postgres, sql

State: TypeAlias = Literal["ready", "applied", "outdated"]
_ROWS_PER_INSERT = 1000
_READY = "driftdesk_ready"
_SESSION = (
    "client_encoding",
    "TimeZone",
    "DateStyle",
    "IntervalStyle",
    "extra_float_digits",
    "bytea_output",
    "lc_monetary",
)
_QUOTED = re.compile(r""""(?:[^"]|"")*"|\b[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'""")
_NOT_AS_LISTED = "The rows are no longer as listed, as this has run or they have changed since"
_NOT_AS_WRITTEN = "The rows did not end up as listed. Look for a trigger, a rule or a policy"


def session_of(database: Database) -> dict[str, str]:
    """Return the settings that decide what a patch's text means, each as SQL for its value."""
    if not isinstance(database, Postgres):
        return {"TimeZone": sql.literal(database.rows("SELECT current_setting('TimeZone')")[0][0])}
    listed = ", ".join(f"current_setting('{name}')" for name in _SESSION)
    [(schemas, *values)] = database.rows(f"SELECT current_schemas(false)::TEXT[], {listed}")
    path = ", ".join(map(sql.ident, schemas)) or "''"
    return dict(zip(_SESSION, map(sql.literal, values), strict=True)) | {"search_path": path}


def script(patch: Patch, source: str, location: str) -> str:
    """Write the patch as SQL for a person to run."""
    in_postgres = postgres.is_postgres(location)
    begin, end = ["BEGIN ISOLATION LEVEL REPEATABLE READ"], ["COMMIT"]
    if not in_postgres:  # DuckDB has no setting that ends with its transaction.
        begin = ["BEGIN"]
        for name in patch.session:
            begin.append(f"SET VARIABLE driftdesk_{name} = current_setting('{name}')")
            end.append(f"SET {name} = getvariable('driftdesk_{name}')")
    lines = [
        f"-- {source}: {' '.join(patch.summary.split())}",
        "-- This fails and changes nothing unless every row is as listed, so it cannot run twice.",
        *(f"{statement};" for statement in [*begin, *_statements(patch, in_postgres), *end]),
    ]
    return "\n".join(lines) + "\n"


def fits(patch: Patch, *tables: UserTable | None) -> bool:
    """Tell whether the tables still have the columns that the patch lists."""
    types = {table.relation: table.types for table in tables if table}
    return all(step.types.items() <= types.get(step.table, {}).items() for step in patch.steps)


def state_of(database: Database, patch: Patch) -> State:
    """Tell from the rows in the tables whether the patch can still run, or has run."""
    there = [(step, _present(database, step, step.before)) for step in patch.steps if step.before]
    if there and all(found == len(step.before) for step, found in there):
        return "ready"
    made = [(step, _present(database, step, step.after)) for step in patch.steps if step.after]
    if all(found >= len(step.after) for step, found in made) and not any(
        found for step, found in there if not step.after
    ):
        return "applied"
    return "outdated" if there or any(found for _, found in made) else "ready"


def run(patch: Patch, location: str, wait: float | None) -> None:
    """Run the patch in one transaction, or raise an error and change nothing."""
    if postgres.is_postgres(location):
        with postgres.connected(location, "write to", wait) as connection:
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            for statement in _statements(patch, True):
                connection.execute(statement)
        return
    path = Path(location)
    with sql.scratch() as db, databases.attached(path, db, wait, read_only=False):
        try:
            with transaction(db):
                for statement in _statements(patch, False):
                    db.execute(statement)
        except duckdb.DatabaseError as error:
            reason = first_line(error).rstrip(".")
            raise DriftdeskError(
                f"Cannot write to {path}: {reason}. Nothing was changed."
            ) from None


def _names(patch: Patch) -> list[str]:
    return [f"driftdesk_rows_{number}" for number in range(1, len(patch.steps) + 1)]


def _statements(patch: Patch, in_postgres: bool) -> Iterator[str]:
    for name, value in patch.session.items():
        yield f"SET {'LOCAL ' if in_postgres else ''}{name} = {value}"
    for statement in _changes(patch, in_postgres):
        yield _QUOTED.sub(_escaped, statement) if in_postgres else statement
    yield from (f"DROP TABLE {name}" for name in (*_names(patch), _READY))


def _escaped(quoted: re.Match[str]) -> str:
    """Spell a backslash so that it means the same whatever standard_conforming_strings is."""
    text = quoted[0]
    return " E" + text.replace("\\", "\\\\") if text[0] == "'" and "\\" in text else text


def _failing_unless_ready(problem: str, in_postgres: bool) -> str:
    said = sql.literal(problem)
    if in_postgres:
        return f"DO $$ BEGIN IF NOT (SELECT ready FROM {_READY}) THEN RAISE {said}; END IF; END $$"
    return f"UPDATE {_READY} SET ready = error({said}) WHERE NOT ready"


def _has_run(step: Step, listed: str) -> str:
    """Return a condition that the table has the step's rows as it leaves them."""
    if not step.after:
        return f"{_count(step, listed)} = 0"
    changed = _changed(step) if step.before else step.types
    cells = ", ".join(_named("new" if name in changed else "old", name) for name in step.types)
    return f"{_count(step, listed, f'ROW({cells})::TEXT')} >= {len(step.after)}"


def _changes(patch: Patch, in_postgres: bool) -> Iterator[str]:
    named = list(zip(patch.steps, _names(patch), strict=True))
    for step, name in named:
        columns, rows = _listed(step)
        typed = ", ".join(f"{column} {kind}" for column, kind in columns.items())
        yield f"CREATE TEMP TABLE {name} ({typed})"
        for start in range(0, len(rows), _ROWS_PER_INSERT):
            yield f"INSERT INTO {name} VALUES\n{_values(rows[start : start + _ROWS_PER_INSERT])}"
    guards = [f"{_count(step, name)} = {len(step.before)}" for step, name in named if step.before]
    guards = guards or [f"{_count(step, name)} = 0" for step, name in named]
    guards += [_keys_free(step, name) for step, name in named if step.key and not step.before]
    yield f"CREATE TEMP TABLE {_READY} AS SELECT\n  " + "\n  AND ".join(guards) + " AS ready"
    yield _failing_unless_ready(_NOT_AS_LISTED, in_postgres)
    for step, name in named:
        # A client that goes on after an error must still change nothing.
        ready = f"WHERE (SELECT ready FROM {_READY})"
        where = f"{ready}{_within(step)}\n  AND {_theirs(step)} = {_ours(step)}"
        if step.before and step.after:
            values = ", ".join(f"{sql.ident(c)} = {_named('new', c)}" for c in _changed(step))
            yield f"UPDATE {step.table} SET {values}\nFROM {name} {where}"
        elif step.before:
            yield f"DELETE FROM {step.table}\nUSING {name} {where}"
        else:
            into = f"INSERT INTO {step.table} ({', '.join(map(sql.ident, step.types))})"
            if in_postgres:
                into += " OVERRIDING SYSTEM VALUE"
            yield f"{into}\nSELECT * FROM {name} {ready}"
    yield f"UPDATE {_READY} SET ready =\n  " + "\n  AND ".join(_has_run(*pair) for pair in named)
    yield _failing_unless_ready(_NOT_AS_WRITTEN, in_postgres)


def _changed(step: Step) -> list[str]:
    pairs = list(zip(step.before, step.after, strict=False))
    return [c for i, c in enumerate(step.types) if any(old[i] != new[i] for old, new in pairs)]


def _named(side: str, column: str) -> str:
    """With a prefix, so that a bare name always means the table's own column."""
    return sql.ident(f"{side} {column}")


def _listed(step: Step) -> tuple[dict[str, str], list[Row]]:
    """The columns and rows to list. Of an update's new rows, only the columns that change."""
    columns = {_named(_side(step), name): kind for name, kind in step.types.items()}
    if not (step.before and step.after):
        return columns, step.before or step.after
    changed = {list(step.types).index(name): name for name in _changed(step)}
    columns |= {_named("new", name): step.types[name] for name in changed.values()}
    pairs = zip(step.before, step.after, strict=True)
    # An update may meet each row only once.
    rows = dict.fromkeys((*old, *(new[index] for index in changed)) for old, new in pairs)
    return columns, [*map(list, rows)]


def _side(step: Step) -> str:
    return "old" if step.before else "new"


def _values(rows: Sequence[Row]) -> str:
    return ",\n".join(f"  ({', '.join(map(literal_or_null, row))})" for row in rows)


def literal_or_null(value: str | None) -> str:
    return "NULL" if value is None else sql.literal(value)


def _within(step: Step) -> str:
    return "" if step.scope == "true" else f" AND {step.scope}"


def _theirs(step: Step) -> str:
    """Rows are compared as text, since not every type has an equality, and nulls must match."""
    return f"ROW({', '.join(map(sql.ident, step.types))})::TEXT"


def _ours(step: Step) -> str:
    return f"ROW({', '.join(_named(_side(step), name) for name in step.types)})::TEXT"


def _count(step: Step, listed: str, row: str = "") -> str:
    return f"""(SELECT count(*) FROM {step.table} WHERE {_theirs(step)}
    IN (SELECT {row or _ours(step)} FROM {listed}){_within(step)})"""


def _keys_free(step: Step, listed: str) -> str:
    same = " AND ".join(f"{sql.ident(name)} = {_named('new', name)}" for name in step.key)
    return f"NOT EXISTS (SELECT 1 FROM {step.table} JOIN {listed} ON {same})"


def _present(database: Database, step: Step, rows: list[Row]) -> int:
    """How many of the table's rows are among these. It takes no right to make a table."""
    cells = ", ".join(
        f"CAST(cells ->> {index} AS {kind}) AS {_named('old', name)}"
        for index, (name, kind) in enumerate(step.types.items())
    )
    text = sql.literal(json.dumps(rows))
    each = (
        f"json_array_elements({text}::JSON)"
        if isinstance(database, Postgres)
        else f"unnest({text}::JSON::JSON[])"
    )
    listed = f"(SELECT {cells} FROM (SELECT {each} AS cells) v) listed"
    return int(database.rows(f"SELECT {_count(step.but(before=rows), listed)}")[0][0])
