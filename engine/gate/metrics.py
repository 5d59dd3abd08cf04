"""Working out a contract's metrics over a validated table."""

import math
from contextlib import suppress

import duckdb

from driftdesk.engine.contract import expression
from driftdesk.engine.contract.model import Contract, MetricSpec
from driftdesk.engine.gate.changes import speaks_of
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.profile import Profile, Reading
from driftdesk.engine.system import sql

MOST_GROUPS = 200
"""How many groups of a metric are kept: those outside its limits, and then the largest."""


def with_metrics(db: sql.Connection, table: str, contract: Contract, profile: Profile) -> Profile:
    """Add each metric over the rows that parsed, and how many rows it and each band could see."""
    columns, rows = value_columns(contract), f"{table} WHERE _parsed"
    values: dict[str, float | None] = dict.fromkeys(contract.metrics)
    groups = {}
    seen = {}
    for name in (name for name, own in contract.drift.fields.items() if own.median):
        query = f"SELECT count({columns[name]}), count(*) FROM {rows}"
        seen[f"band:{name}"] = sql.rows(db, f"{query} AND {speaks_of(contract, [name])}")[0]
    for name, metric in contract.metrics.items():
        bound = f"{expression.bind(metric.value, columns, aggregate=True)}::DOUBLE"
        skipped = expression.skipped_rows(metric.value, columns)
        stated = speaks_of(contract, expression.fields_in(metric.value, columns, aggregate=True))
        # One that raises an error has no entry in `seen`, and is reported for that.
        with suppress(duckdb.DataError, duckdb.InvalidInputException, ZeroDivisionError):
            query = f"""SELECT {bound}, count(*) FILTER ({stated} AND ({skipped})),
                count(*) FILTER ({stated}) FROM {rows}"""
            value, unseen, total = sql.rows(db, query)[0]
            values[name] = _finite(value)
            if metric.by:
                groups[name] = _groups(db, rows, metric, bound, columns[metric.by])
            seen[f"metric:{name}"] = (total - unseen, total)
    definitions = {name: metric.definition for name, metric in contract.metrics.items()}
    return profile.but(metrics=values, groups=groups, definitions=definitions, seen=seen)


def _groups(
    db: sql.Connection, rows: str, metric: MetricSpec, bound: str, by: str
) -> dict[str, Reading]:
    ends = {"<": metric.min, ">": metric.max}
    tests = [f"value {sign} '{end!r}'::DOUBLE" for sign, end in ends.items() if end is not None]
    found = sql.rows(
        db,
        f"""FROM (SELECT coalesce({by}::VARCHAR, 'null') AS label, {bound} AS value,
            count(*) AS size FROM {rows} GROUP BY 1)
        ORDER BY coalesce({" OR ".join(tests) or "NULL"}, false) DESC, size DESC, label
        LIMIT {MOST_GROUPS}""",
    )
    # A reading with no value passes any limit, which one that is infinitely far beyond it must not.
    beyond = {math.inf: metric.max, -math.inf: metric.min}
    if any(beyond.get(value) is not None for _, value, _ in found):
        raise ZeroDivisionError
    return {label: Reading(_finite(value), size) for label, value, size in found}


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
