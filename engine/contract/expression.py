"""SQL written by people (rules, metrics, repairs), confined to one expression over a row.

DuckDB's settings do not confine SQL, so the text is parsed, every node is checked against an
allow-list, and what runs is printed back from the checked tree.
"""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from driftdesk.engine.model.errors import suggest
from driftdesk.engine.system import sql

_NODES = frozenset(
    "BETWEEN CASE CAST COLUMN_REF COMPARISON CONJUNCTION CONSTANT FUNCTION OPERATOR TYPE".split()
)
_SCALARS = frozenset(
    """
    + - * / // % ** ^ || ~~ !~~ ~~* !~~* ->> abs ceil ceiling exp floor greatest isfinite isnan
    least ln log log10 log2 mod pow power round round_even sign sqrt trunc sin cos tan asin acos
    atan atan2 radians degrees pi nullif ifnull if
    concat concat_ws contains ends_with left len length lower ltrim md5 position prefix
    regexp_extract regexp_full_match regexp_matches regexp_replace replace reverse right rtrim
    split_part starts_with string_split strip_accents strpos substr substring suffix trim upper
    lpad rpad like_escape not_like_escape
    date_add date_diff date_part date_sub date_trunc datediff day dayofweek dayofyear epoch
    epoch_ms epoch_us hour isodow last_day make_date make_time make_timestamp minute month quarter
    second strftime strptime timezone to_days to_hours to_microseconds to_milliseconds to_minutes
    to_months to_seconds to_timestamp to_weeks to_years try_strptime week year
    json_array_length json_contains json_exists json_extract json_extract_string json_keys
    json_type array_length list_contains list_value list_sum list_min list_max list_unique
    """.split()
)
_AGGREGATES = frozenset(
    """
    avg bool_and bool_or count count_if count_star max mean median min quantile_cont quantile_disc
    stddev stddev_pop stddev_samp sum variance
    """.split()
)
_COUNTS = ("count", "count_star")


class ExpressionError(ValueError):
    pass


class _Bound(NamedTuple):
    sql: str
    fields: tuple[str, ...]
    aggregates: frozenset[str]
    skipped_rows: str


def bind(text: str, columns: Mapping[str, str], *, aggregate: bool = False) -> str:
    """Return the expression as SQL, with each field name replaced by the column given for it."""
    return _bind(text, tuple(columns.items()), aggregate).sql


def fields_in(text: str, names: Mapping[str, object], *, aggregate: bool = False) -> list[str]:
    """List the fields that the expression reads."""
    return list(_bind(text, tuple((name, "c") for name in names), aggregate).fields)


def aggregates_in(text: str, names: Mapping[str, object]) -> frozenset[str]:
    """Name the aggregate functions that the expression calls."""
    return _bind(text, tuple((name, "c") for name in names), True).aggregates


def skipped_rows(text: str, columns: Mapping[str, str]) -> str:
    """Return a SQL condition for the rows that an aggregate passes over for want of a value."""
    return _bind(text, tuple(columns.items()), True).skipped_rows


@lru_cache(maxsize=512)
def _bind(text: str, columns: tuple[tuple[str, str], ...], aggregate: bool) -> _Bound:
    with sql.scratch() as db:
        tree, plain = (
            json.loads(
                sql.scalar(db, "SELECT json_serialize_sql(?::VARCHAR)", [f"SELECT {source}"])
            )
            for source in (text, "1")
        )
        if tree["error"]:
            reason = str(tree["error_message"]).splitlines()[0]
            raise ExpressionError(f"{text!r} is not one SQL expression: {reason}")
        select, bare = tree["statements"][0]["node"], plain["statements"][0]["node"]
        extras = any(select.get(part) != bare[part] for part in bare if part != "select_list")
        if len(tree["statements"]) != 1 or extras or len(select["select_list"]) != 1:
            raise ExpressionError(f"{text!r} must be one expression, with no FROM or other clause")
        used: dict[str, None] = {}
        root = select["select_list"][0]
        _check(root, dict(columns), aggregate, used)

        def printed(node: dict[str, Any]) -> str:
            select["select_list"] = [node | {"alias": ""}]
            query = sql.scalar(db, "SELECT json_deserialize_sql(?::JSON)", [json.dumps(tree)])
            return f"({query.removeprefix('SELECT ')})"

        calls = list(_aggregate_calls(root))
        skipped = [
            f"{printed(call['arguments'][0]['expression'])} IS NULL"
            + (f" AND {printed(call['filter'])} IS NOT false" if call.get("filter") else "")
            for call in calls
            if _skips_missing_values(call)
        ]
        names = frozenset(call["function_name"].lower() for call in calls)
        return _Bound(printed(root), tuple(used), names, " OR ".join(skipped) or "false")


def _aggregate_calls(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        if node.get("class") == "FUNCTION" and node["function_name"].lower() in _AGGREGATES:
            yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _aggregate_calls(child)


def _skips_missing_values(call: dict[str, Any]) -> bool:
    """A count is about what is missing, and a choice gives null to leave a row out on purpose."""
    if call["function_name"].lower() in _COUNTS or not call["arguments"]:
        return False
    argument = call["arguments"][0]["expression"]
    return argument["class"] != "CASE" and argument.get("function_name") not in ("if", "nullif")


def _check(node: Any, columns: dict[str, str], aggregate: bool, used: dict[str, None]) -> None:
    """Refuse a syntax tree with anything not allowed, and rename its fields to their columns.

    The fields that it reads are added to `used`.
    """
    if isinstance(node, dict):
        kind = node.get("class")
        if kind and kind not in _NODES:
            what = str(kind).lower().replace("_", " ")
            raise ExpressionError(f"a {what} is not allowed: use the fields of one row")
        if kind == "COLUMN_REF":
            field = _field(".".join(node["column_names"]), columns)
            used[field] = None
            node["column_names"] = [columns[field]]
        if kind == "FUNCTION":
            _check_function(node, aggregate)
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            _check(child, columns, aggregate, used)


def _field(name: str, columns: dict[str, str]) -> str:
    for field in columns:
        if field.lower() == name.lower():
            return field
    raise ExpressionError(f"there is no field {name!r}. {suggest(name, columns)}")


def _check_function(node: dict[str, Any], aggregate: bool) -> None:
    name = node["function_name"].lower()
    if name in _AGGREGATES and not aggregate:
        raise ExpressionError(f"{name}() reads many rows, and this expression is about one")
    if name not in _SCALARS | _AGGREGATES or node["schema"] not in ("", "main") or node["catalog"]:
        raise ExpressionError(f"the function {name}() is not allowed. {suggest(name, _SCALARS)}")
