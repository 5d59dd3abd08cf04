"""Mistakes that span several settings, which the model cannot see one value at a time."""

import math
import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import TypeAlias
from zoneinfo import ZoneInfo

import duckdb

from driftdesk.engine.contract import expression, paths
from driftdesk.engine.contract.model import (
    CHECK_SECTIONS,
    EACH,
    NAMED_FORMATS,
    NUMERIC,
    SOURCE_NAME,
    TEMPORAL,
    Agreement,
    Contract,
    FieldSpec,
    Type,
    list_of,
)
from driftdesk.engine.model.errors import suggest
from driftdesk.engine.model.sections import duration_of, share_of
from driftdesk.engine.system import sql

Location: TypeAlias = tuple[str | int, ...]
Mistake: TypeAlias = tuple[Location, str]

_NUMBER = re.compile(r"\w*INT(EGER)?|BIGNUM|FLOAT|DOUBLE|DECIMAL\(.*\)|BOOLEAN")
_ONLY_FOR = {
    "min": NUMERIC + TEMPORAL,
    "max": NUMERIC + TEMPORAL,
    "values": ("string", "boolean", "date", *NUMERIC),
    "pattern": ("string",),
    "may_be_empty": ("string", "list"),
    "precision": ("decimal",),
    "scale": ("decimal",),
    "timezone": ("timestamp",),
    "formats": TEMPORAL,
    "year_pivot": TEMPORAL,
    "month_names": TEMPORAL,
    "number_format": NUMERIC,
}


def mistakes(contract: Contract) -> Iterator[Mistake]:
    """Yield the location and the message of each mistake in the contract."""
    if not SOURCE_NAME.fullmatch(contract.source):
        yield ("source",), "a source's name has only letters, digits, _ and -."
    yield from _name_mistakes(contract)
    yield from _element_mistakes(contract)
    for name, spec in contract.fields_and_elements.items():
        for setting, message in _field_mistakes(spec):
            yield ("fields", name, setting), message
    yield from _reference_mistakes(contract)
    yield from _check_mistakes(contract)
    for name, rule in contract.rules.items():
        if problem := expression_problem(contract, rule.check, wanted="BOOLEAN"):
            yield ("rules", name), problem
    for name, metric in contract.metrics.items():
        if problem := expression_problem(contract, metric.value, aggregate=True):
            yield ("metrics", name, "value"), problem
        if metric.has_limit:
            yield from _limit_mistakes(("metrics", name), metric.min, metric.max)
    try:
        "a".encode(contract.csv.encoding or "utf-8")
    except LookupError:
        yield ("csv", "encoding"), "unknown encoding. Try utf-8, utf-16 or cp1252."
    if contract.csv.header_row == 0 and not contract.csv.columns:
        yield ("csv", "header_row"), "a file without a header needs csv.columns to name them."
    yield from _change_feed_mistakes(contract)
    if contract.csv.thousands and contract.csv.thousands == contract.csv.decimal:
        yield ("csv", "thousands"), "must differ from csv.decimal."
    for pattern in contract.csv.skip_lines:
        if problem := _pattern_problem(pattern):
            yield ("csv", "skip_lines"), problem


def idle_checks(contract: Contract) -> Iterator[Mistake]:
    """Yield each check that can never apply. The rest of such a contract works."""
    yield from _band_mistakes(contract)
    yield from pairing_mistakes(contract, contract)
    totals: dict[Location, str] = {("metrics", n): m.value for n, m in contract.metrics.items()}
    totals |= {("reconcile", n, "total"): check.total for n, check in contract.reconcile.items()}
    for place, text in totals.items():
        if not _NUMBER.fullmatch(found := _type_of(contract, text, aggregate=True)):
            yield place, f"must be a number, and this gives {found}. Cast what it reads."


def _band_mistakes(contract: Contract) -> Iterator[Mistake]:
    if rows := contract.drift.rows:
        yield from _limit_mistakes(("drift", "rows"), rows.min, rows.max)
    for name, own in contract.drift.fields.items():
        place = ("drift", "fields", name)
        if nulls := own.null_rate:
            low, high = (None if end is None else share_of(end) for end in (nulls.min, nulls.max))
            yield from _limit_mistakes((*place, "null_rate"), low, high)
        if own.median:
            yield from _limit_mistakes((*place, "median"), own.median.min, own.median.max)
            if (spec := contract.fields.get(name)) and spec.type not in NUMERIC + TEMPORAL:
                yield (*place, "median"), f"needs numbers, and {name} is a {spec.type}."


def _limit_mistakes(place: Location, low: float | None, high: float | None) -> Iterator[Mistake]:
    if low is None and high is None:
        yield place, "needs a `min` or a `max`, or it would check nothing."
    elif not all(math.isfinite(end) for end in (low, high) if end is not None):
        yield place, "a limit must be a finite number."
    elif low is not None and high is not None and low > high:
        yield (*place, "min"), "is above max, so no value could pass."


def pairing_mistakes(contract: Contract, other: Contract) -> Iterator[Mistake]:
    """Yield each field that a check holds against one of `other` that it can never equal."""
    for section in CHECK_SECTIONS:
        for name, check in getattr(contract, section).items():
            if getattr(check, "source", None) != other.source:
                continue
            match = contract.pairing(check) if isinstance(check, Agreement) else check.match
            for setting, pairs in {
                "match": match,
                "compare": getattr(check, "compare", {}),
            }.items():
                for own, theirs in pairs.items():
                    a, b = contract.fields.get(own), other.fields.get(theirs)
                    if a and b and not _can_equal(a.type, b.type):
                        yield (
                            (section, name, setting),
                            f"{own} ({a.type}) can never equal {theirs} of {other.source}"
                            f" ({b.type}). Pair other fields, or give both one type.",
                        )


def _can_equal(a: Type, b: Type) -> bool:
    """Text can spell a value of most types, but a moment has too many spellings."""
    types = {a, b}
    if types & {"string", "json"}:
        return "timestamp" not in types
    return a == b or types <= set(NUMERIC)


def _change_feed_mistakes(contract: Contract) -> Iterator[Mistake]:
    if contract.order_by and contract.on_repeat != "latest":
        yield ("order_by",), "says which row `on_repeat: latest` keeps. Set that too."
    for setting in ("delete_when", "on_absent"):
        if getattr(contract, setting) and not (contract.key and contract.on_repeat == "latest"):
            yield (setting,), "is for a change feed, which has a key and `on_repeat: latest`."
    if contract.delete_when and (
        problem := expression_problem(contract, contract.delete_when, wanted="BOOLEAN")
    ):
        yield ("delete_when",), problem
    order = contract.fields.get(contract.order_by or "")
    if order and order.type not in ("string", *NUMERIC, *TEMPORAL):
        yield (
            ("order_by",),
            f"a {order.type} cannot put changes in order. Name a number, a time or a log position.",
        )


def _name_mistakes(contract: Contract) -> Iterator[Mistake]:
    seen: dict[str, str] = {}
    for name in contract.fields:
        rename = f"Give it another name, with `aliases: [{name}]`."
        if not name or "\0" in name:
            yield ("fields", name), "a field needs a name."
        elif name.lower() in paths.RESERVED:
            yield ("fields", name), f"driftdesk adds a column of this name. {rename}"
        elif seen.setdefault(name.lower(), name) != name:
            yield ("fields", name), f"differs from {seen[name.lower()]!r} only in case. {rename}"
    for name, spec in contract.fields.items():
        for alias in spec.aliases:
            if alias in contract.fields:
                yield ("fields", name, "aliases"), f"{alias!r} is a field of its own."


def _element_mistakes(contract: Contract) -> Iterator[Mistake]:
    for name, spec in contract.elements.items():
        holder = contract.fields.get(list_of(name))
        if EACH not in name or holder is None:
            yield ("elements",), "unknown setting. Write elements among the fields, as lines[].sku."
        elif re.search(r"\[\](?!$|\.[^.]|\[\])", name):
            yield ("fields", name), "an element is written like tags[] or lines[].sku."
        elif holder.type != "list":
            yield (
                ("fields", name),
                f"{list_of(name)} must be a list, and its type is {holder.type}.",
            )
        elif spec.map:
            yield ("fields", name, "map"), "a list lands as it arrived, so it cannot be mapped."
        elif spec.number_format:
            yield ("fields", name, "number_format"), "a list lands as it arrived, as its own text."
        elif spec.aliases:
            yield ("fields", name, "aliases"), "a list lands as it arrived, under its own keys."


def _check_mistakes(contract: Contract) -> Iterator[Mistake]:
    seen: dict[str, str] = {}
    for section in CHECK_SECTIONS:
        for name, check in getattr(contract, section).items():
            if seen.setdefault(name, section) != section:
                yield (section, name), f"is also a name in {seen[name]}. Give each check its own."
            if not SOURCE_NAME.fullmatch(getattr(check, "source", None) or "none"):
                yield (section, name, "source"), "a source's name has only letters, digits, _, -."
            for setting in ("period", "every"):
                length = getattr(check, setting, None)
                if length and duration_of(length).total_seconds() < 1:
                    yield (section, name, setting), "must be a second or longer."
    for name, agreement in contract.agreements.items():
        if contract.pairing(agreement):
            continue
        if agreement.max_skew is None:
            yield ("agreements", name), "needs `match` or a `key` to pair the rows, or `max_skew`."
        elif agreement.on_fail == "quarantine":
            yield ("agreements", name, "on_fail"), "skew alone names no rows. Use warn or hold."
    for name, total in contract.reconcile.items():
        if problem := expression_problem(contract, total.total, aggregate=True):
            yield ("reconcile", name, "total"), problem.replace("a metric", "a total")
        if not total.source and (total.against or total.match or total.period):
            yield ("reconcile", name), "`against`, `match` and `period` need another `source`."
        if total.period and not contract.event_time:
            yield ("reconcile", name, "period"), "needs the contract's `event_time`."
    if contract.freshness and not contract.event_time:
        yield ("freshness",), "needs the contract's `event_time`."
    for name, late in contract.late_arrivals.items():
        if not late.time and not contract.event_time:
            yield ("late_arrivals", name), "needs `time`, or the contract's `event_time`."
        period = duration_of(late.period)
        if late.every and period and duration_of(late.every) % period:
            yield ("late_arrivals", name, "every"), f"must be a multiple of {late.period}."


def _field_mistakes(spec: FieldSpec) -> Iterator[tuple[str, str]]:
    for setting, types in _ONLY_FOR.items():
        if getattr(spec, setting) not in (None, []) and spec.type not in types:
            yield setting, f"applies to {', '.join(types)} fields, and its type is {spec.type}."
            return
    if spec.required and spec.nullable:
        yield "nullable", "required means not null. For present or null, use may_be_absent: false."
    if spec.required and spec.may_be_absent:
        yield "may_be_absent", "required means present. For absent or set, use nullable: false."
    if spec.type == "decimal" and spec.scale is None:
        yield "type", "a decimal needs its number of decimals, such as `scale: 2`."
    if (spec.scale or 0) > (spec.precision or 38):
        yield "scale", "cannot exceed precision."
    yield from _constant_mistakes(spec)
    yield from _format_mistakes(spec)


def _constant_mistakes(spec: FieldSpec) -> Iterator[tuple[str, str]]:
    given = [("min", spec.min), ("max", spec.max), *(("values", v) for v in spec.values or ())]
    for setting, value in given:
        if value is not None and _constant(str(value), spec, setting == "values") is None:
            yield setting, f"{value!r} is not a valid {spec.type}."
            return
    if spec.min is not None and spec.max is not None:
        low, high = (_constant(str(limit), spec, False) for limit in (spec.min, spec.max))
        if low and high and low > high:
            yield "min", "is above max, so no value could pass."
    for target in spec.map.values():
        if spec.values is not None and target not in spec.values:
            yield "map", f"{target!r} is not among the values. {suggest(target, spec.values)}"


def _constant(text: str, spec: FieldSpec, exact: bool) -> tuple[Decimal] | None:
    """Return a sortable form of a constant, or None if it is not of the field's type."""
    try:
        if spec.type in TEMPORAL:
            return (Decimal(datetime.fromisoformat(text).timestamp()),)
        number = Decimal(text if spec.type in NUMERIC else 0)
    except (ValueError, InvalidOperation, OverflowError):
        return None
    if not number.is_finite() or (spec.type == "boolean" and text not in ("true", "false")):
        return None
    fraction = exact and spec.type == "integer" and number != number.to_integral_value()
    return None if fraction else (number,)


def _format_mistakes(spec: FieldSpec) -> Iterator[tuple[str, str]]:
    if spec.timezone and (problem := zone_problem(spec.timezone)):
        yield "timezone", problem
    if spec.pattern and (problem := _pattern_problem(spec.pattern)):
        yield "pattern", problem
    if (form := spec.number_format) and form.thousands and form.thousands == form.decimal:
        yield "number_format", "thousands must differ from decimal."
    if form and re.search(r"\d|^[-+.,()\s]+$", form.symbol or ""):
        yield "number_format", "a symbol is text such as $, EUR or %, with no digit in it."
    if sum(name.startswith("epoch_") for name in set(spec.formats)) > 1:
        yield "formats", "two epoch units would read the same number as two times. Keep one."
    for text in spec.formats:
        if text in NAMED_FORMATS:
            continue
        swapped = text.replace("%d", "\0").replace("%m", "%d").replace("\0", "%m")
        if "%" not in text:
            names = ", ".join(NAMED_FORMATS)
            yield "formats", f"{text!r} is not a format. Write it like %d/%m/%Y, or one of {names}."
        elif "%Z" in text:
            yield (
                "formats",
                "%Z would guess at names like BST. Write the name out, and set timezone.",
            )
        elif swapped != text and swapped in spec.formats:
            yield "formats", f"{text} and {swapped} would read 03/04 as two dates. Keep one."
        elif problem := _query_error(f"SELECT try_strptime('', {sql.literal(text)})"):
            yield "formats", problem


def _pattern_problem(pattern: str) -> str | None:
    problem = _query_error(f"SELECT regexp_full_match('', {sql.literal(pattern)})")
    return problem and f"not a valid RE2 pattern: {problem}"


def zone_problem(name: str) -> str | None:
    """Say why `name` is not a time zone, or return None if it is one."""
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        from zoneinfo import available_timezones

        hint = suggest(name, sorted(available_timezones()))
        return f"unknown zone {name!r}. {hint if '?' in hint else 'Write it like Europe/Paris.'}"
    return None


def _reference_mistakes(contract: Contract) -> Iterator[Mistake]:
    """Yield each setting that names a field that does not exist, or one of the wrong type."""
    mentions: list[tuple[Location, str]] = [(("key",), name) for name in contract.key]
    for consumer, names in contract.consumers.items():
        mentions += [(("consumers", consumer), n) for n in names if n not in contract.elements]
    for section in CHECK_SECTIONS:
        for name, check in getattr(contract, section).items():
            for setting in ("match", "compare", "time", "count"):
                named = getattr(check, setting, None) or ()
                fields = [named] if isinstance(named, str) else named
                mentions += [((section, name, setting), field) for field in fields]
    mentions += [(("metrics", name, "by"), m.by) for name, m in contract.metrics.items() if m.by]
    mentions += [(("drift", "fields", name), name) for name in contract.drift.fields]
    if contract.order_by:
        mentions.append((("order_by",), contract.order_by))
    if contract.event_time:
        mentions.append((("event_time",), contract.event_time))
    for location, name in mentions:
        if name not in contract.fields:
            yield location, f"there is no field {name!r}. {suggest(name, contract.fields)}"
        elif _is_time(location) and contract.fields[name].type not in TEMPORAL:
            yield location, f"{name} must be a timestamp or a date."


def _is_time(location: Location) -> bool:
    return location == ("event_time",) or location[2:] == ("time",)


def expression_problem(
    contract: Contract, text: str, *, aggregate: bool = False, wanted: str | None = None
) -> str | None:
    """Say why the expression cannot run over the contract's fields, or return None if it can."""
    try:
        found = _type_of(contract, text, aggregate=aggregate)
    except expression.ExpressionError as error:
        return str(error)
    except duckdb.Error as error:
        if "GROUP BY" in str(error):
            return "a metric is one number per batch: wrap its fields in sum(), avg() or count()."
        return first_line(error)
    if wanted and found != wanted:
        return f"must be true or false for each row, and this gives {found}."
    return None


def _type_of(contract: Contract, text: str, *, aggregate: bool) -> str:
    columns = {name: f"f{index}" for index, name in enumerate(contract.fields)}
    bound = expression.bind(text, columns, aggregate=aggregate)
    used = expression.fields_in(text, columns, aggregate=aggregate)
    row = ", ".join(["1", *(f"NULL::{contract.fields[n].sql_type} AS {columns[n]}" for n in used)])
    selected = f"{bound}, count(*)" if aggregate else bound
    return _first_type(f"SELECT {selected} FROM (SELECT {row})")


@lru_cache(maxsize=256)
def _first_type(query: str) -> str:
    with sql.scratch() as db:
        return str(sql.rows(db, f"DESCRIBE {query}")[0][1])


def _query_error(query: str) -> str | None:
    try:
        with sql.scratch() as db:
            sql.rows(db, query)
    except duckdb.Error as error:
        return first_line(error)
    return None


def first_line(error: Exception) -> str:
    """Return the first line of a DuckDB error, without its `Binder Error: ` or like prefix."""
    return str(error).splitlines()[0].split("Error: ", 1)[-1]
