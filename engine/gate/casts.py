"""SQL from a cell's text to a typed value, null unless nothing is lost or guessed.

A cast that succeeds has not validated anything (`1.5` casts to 2, `yes` to true), so each cast
is guarded by the spelling. The commonest spelling is tested first, and cheaply.
"""

import re
from datetime import datetime

from driftdesk.engine.contract.model import NAMED_FORMATS, TEMPORAL, FieldSpec, NumberFormat, Type
from driftdesk.engine.read.records import Kind
from driftdesk.engine.system.sql import literal

_NUMBERS = frozenset({Kind.TEXT, Kind.INTEGER, Kind.NUMBER})
_STRINGS = frozenset({Kind.TEXT, Kind.STRING})
_ACCEPTED: dict[Type, frozenset[Kind]] = {
    "string": _STRINGS | {Kind.EMPTY},
    "integer": _NUMBERS,
    "number": _NUMBERS,
    "decimal": _NUMBERS,
    "boolean": frozenset({Kind.TEXT, Kind.BOOLEAN}),
    "date": _STRINGS | {Kind.TIME},
    "timestamp": _STRINGS | {Kind.TIME},
    "list": frozenset({Kind.TEXT, Kind.LIST}),
    "json": frozenset(Kind) - {Kind.ABSENT, Kind.NULL},
    "unknown": frozenset(),
}
NUMBER = r"\s*[+-]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,3})?\s*"
# With at most 18 decimals that matter, so that a DECIMAL holds it exactly.
_SHORT_NUMBER = (
    r"\s*[+-]?(?:(?:(?:0|[1-9]\d*)(?:\.\d{0,18}0*)?|\.\d{1,18}0*)(?:[eE]\+?\d{1,3})?"
    r"|(?:0|[1-9]\d*)(?:\.0*)?[eE]-0?(?:[01]?[0-8]|0?9))\s*"
)
_DAY = r"[1-9]\d{3}-\d\d-\d\d"
_CLOCK = r"[Tt ](?:[01]\d|2[0-3]):\d\d(?::\d\d(?:\.{fraction})?)?"
_OFFSET = r"(?:[Zz]| ?UTC|[+-](?:0\d|1[0-5])(?::?[0-5]\d)?)"
_GROUPS = {",": ",", ".": r"\.", " ": "[ \u00a0\u202f\u2009]", "'": "['\u2019]"}
_LAKHS = r"[1-9]\d?(?:,\d\d)+,\d{3}"
_MONTHS = "January February March April May June July August September October November December"
_MICROS_PER = {"epoch_s": 1_000_000, "epoch_ms": 1000, "epoch_us": 1}


def accepted_kinds(spec: FieldSpec) -> frozenset[Kind]:
    """Return the kinds of cell that may hold a value of the field's type."""
    return _ACCEPTED[spec.type] | (_NUMBERS if spec.formats else frozenset())


def unchecked(spec: FieldSpec, text: str) -> str | None:
    """Return SQL for a plain cast, or None for a type whose `cast` has no need to reuse one."""
    return f"try_cast({text} AS {spec.sql_type})" if spec.type in ("integer", "number") else None


def cast(spec: FieldSpec, text: str, kind: str, plain: str | None = None) -> str:
    """Return SQL that converts `text` to the field's type, or to null if it is not valid.

    `plain` names a column that holds the `unchecked` cast already.
    """
    plain = plain or unchecked(spec, text)
    match spec.type:
        case "string":
            return text
        case "unknown":
            return "NULL::VARCHAR"
        case "integer":
            return f"""CASE WHEN {plain}::VARCHAR = {text} THEN {plain}
                WHEN regexp_full_match({text}, '{_SHORT_NUMBER}')
                AND try_cast({text} AS DECIMAL(38,18)) = {plain} THEN {plain} END"""
        case "number":
            return f"""CASE WHEN regexp_full_match({text}, '{NUMBER}')
                AND isfinite({plain}) THEN {plain} END"""
        case "decimal":
            fits = _fits_scale(text, spec.scale or 0)
            return f"CASE WHEN {fits} THEN try_cast({text} AS {spec.sql_type}) END"
        case "boolean":
            return f"""CASE WHEN {text} = 'true' THEN true WHEN {text} = 'false' THEN false
                WHEN lower(trim({text})) IN ('true', 'false') THEN trim({text})::BOOLEAN END"""
        case "date":
            return _date(spec, text)
        case "timestamp":
            return timestamp(spec, text)
        case "list":
            return f"""CASE WHEN {kind} = {Kind.LIST} OR try(json_type({text})) = 'ARRAY'
                THEN {_json(text)} END"""
        case "json":
            return f"""CASE WHEN {kind} IN ({Kind.EMPTY}, {Kind.STRING}, {Kind.TIME}, {Kind.BINARY})
                THEN to_json({text}) ELSE {_json(text)} END"""


def _json(text: str) -> str:
    """Return SQL that casts text to JSON, or to null if it has a bare NaN or Infinity.

    DuckDB's parser takes those, and no other reader of the table would.
    """
    outside_strings = rf"""regexp_replace({text}, '"(?:[^"\\]|\\.)*"', '', 'g')"""
    return f"""CASE WHEN NOT regexp_matches({text}, '(?i)nan|inf')
        OR NOT regexp_matches({outside_strings}, '(?i)nan|inf') THEN try_cast({text} AS JSON) END"""


def plain_number(text: str, decimal: str | None, thousands: str | None) -> str:
    """Return SQL that rewrites a number written with these marks in plain digits and a point."""
    if decimal != "," and not thousands:
        return text
    decimal = decimal or "."
    group = "[ \u00a0\u202f]" if thousands == " " else re.escape(thousands or "")
    whole = rf"(?:\d*|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)" if group else r"\d*"
    shape = rf"\s*[+-]?{whole}(?:{re.escape(decimal)}\d*)?(?:[eE][+-]?\d+)?\s*"
    bare = f"regexp_replace({text}, {literal(group)}, '', 'g')" if group else text
    return f"""CASE WHEN regexp_full_match({text}, {literal(shape)})
        THEN replace({bare}, '{decimal}', '.') ELSE {text} END"""


def formatted_number(text: str, form: NumberFormat, decimal: str | None) -> str:
    """Return SQL that rewrites a number in this format as a plain one, and keeps other text.

    `decimal` is the file's mark, for a format that does not say.
    """
    decimal = decimal_of(form, decimal) or "."
    gap = "[\\s\u00a0\u202f]*"
    group = _GROUPS.get(form.thousands or "", "")
    whole = rf"(?:\d*|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|{_LAKHS.replace(',', group)})"
    digits = (whole if group else r"\d*") + rf"(?:{re.escape(decimal)}\d*)?"
    symbol = "".join(f"\\x{{{ord(c):x}}}" for c in form.symbol or "")
    before, after = (f"(?:{symbol}{gap})?", f"(?:{gap}{symbol})?") if symbol else ("", "")
    minus = "-\u2212" if "unicode_minus" in form.negatives else "-"
    shapes = [f"[{minus}+]?{before}{digits}{after}", f"{before}[{minus}]{digits}"]
    if "parentheses" in form.negatives:
        shapes += [rf"\({gap}{before}{digits}{after}{gap}\)", rf"{before}\({digits}\){after}"]
    if "trailing_minus" in form.negatives:
        shapes += [f"{before}{digits}[{minus}]{after}", f"{digits}{after}[{minus}]"]
    bare = f"replace({text}, {literal(form.symbol)}, '')" if form.symbol else text
    sign = f"CASE WHEN regexp_matches({bare}, '[({minus[1:]}-]') THEN '-' ELSE '' END"
    number = f"replace(regexp_replace({bare}, '[^0-9{decimal}]', '', 'g'), '{decimal}', '.')"
    shape = literal(f"{gap}(?:{'|'.join(shapes)}){gap}")
    return f"""CASE WHEN regexp_full_match({text}, {shape}) AND regexp_matches({bare}, '\\d')
        THEN {sign} || {number} ELSE {text} END"""


def decimal_of(form: NumberFormat, otherwise: str | None) -> str | None:
    """Return the format's decimal mark, as declared or as its thousands mark implies."""
    return form.decimal or {".": ",", ",": "."}.get(form.thousands or "", otherwise)


def ambiguous_number(text: str, decimal: str | None, thousands: str | None) -> str | None:
    """Return a SQL condition for text like `1.234`, where the point could mark thousands.

    Returns None if the declared marks leave no doubt.
    """
    if decimal == "." or thousands == ".":
        return None
    return rf"regexp_full_match({text}, '\s*[+-]?[1-9]\d{{0,2}}\.\d{{3}}\s*')"


def _fits_scale(text: str, scale: int) -> str:
    """Return SQL for whether the text is a number with at most `scale` significant decimals."""
    plain = rf"\s*[+-]?(?:0|[1-9]\d*)(?:\.\d{{0,{scale}}}0*)?\s*"
    # The digits from the point on that matter; negative for the zeros that end `1500`.
    decimals = f"""strlen(regexp_extract({text}, '\\.(\\d*?)0*(?:[eE]|\\s*$)', 1))
        - strlen(regexp_extract({text}, '(0*)(?:\\.0*)?[eE]', 1))
            * (NOT regexp_matches({text}, '\\.0*[1-9]'))::INTEGER"""
    exponent = f"coalesce(try_cast(regexp_extract({text}, '[eE](\\S+)', 1) AS INTEGER), 0)"
    return f"""CASE WHEN regexp_full_match({text}, '{plain}') THEN true
        WHEN regexp_full_match({text}, '-?0[eE]-\\d+') THEN true
        WHEN regexp_full_match({text}, '{NUMBER}') THEN {decimals} - {exponent} <= {scale} END"""


def _date(spec: FieldSpec, text: str) -> str:
    day = r"(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])-\d\d-\d\d"
    iso = rf"\s*{day if 'rfc3339' in spec.formats else _DAY}(?:[T ]00:00(?::00(?:\.0+)?)?)?\s*"
    readings = [
        f"CASE WHEN regexp_full_match({text}, '{iso}') THEN try_cast({text} AS DATE) END",
        *(
            f"CASE WHEN epoch_us({moment}) % 86400000000 = 0 THEN {moment}::DATE END"
            for moment in _other_spellings(spec, text, "UTC")
        ),
    ]
    return f"coalesce({', '.join(readings)})"


def timestamp(spec: FieldSpec, text: str) -> str:
    """Return SQL that reads text as a timestamp, in ISO 8601 or one of the field's formats."""
    fraction = r"\d{1,9}" if "iso_ns" in spec.formats else r"\d{1,6}0*"
    local = _DAY + _CLOCK.replace("{fraction}", fraction)
    clock = f"try_cast({text} AS TIMESTAMP)"
    naive = (
        f"WHEN regexp_full_match({text}, '\\s*{local}\\s*') THEN "
        + in_zone(f"try_cast(upper({text}) AS TIMESTAMP)", spec.timezone)
        if spec.timezone
        else ""
    )
    iso = f"""CASE WHEN regexp_full_match({text}, '{local.replace("Tt", "T")}Z')
        THEN {in_zone(clock, "UTC")} {naive}
        WHEN regexp_full_match({text}, '\\s*{local}{_OFFSET}\\s*')
        THEN try_cast(regexp_replace(upper({text}), ' ?UTC', 'Z') AS TIMESTAMPTZ) END"""
    return f"coalesce({', '.join([iso, *_other_spellings(spec, text, spec.timezone)])})"


def _other_spellings(spec: FieldSpec, text: str, zone: str | None) -> list[str]:
    """Return SQL that reads the text as a timestamp, once for each of the field's formats."""
    readings = []
    for spelling in spec.formats:
        if per_unit := _MICROS_PER.get(spelling):
            digits = len(str(per_unit)) - 1
            shape = rf"\s*-?\d{{1,{17 - digits}}}(?:\.\d{{0,{digits}}}0*)?\s*"
            micros = f"(try_cast({text} AS DECIMAL(28,6)) * {per_unit})::BIGINT"
            readings.append(
                f"CASE WHEN regexp_full_match({text}, '{shape}') "
                f"THEN make_timestamptz({micros}) END"
            )
        elif spelling == "rfc3339":
            readings.append(_rfc3339(text))
        elif spelling not in NAMED_FORMATS:
            parsed = _strptime(spec, text, spelling)
            zoned = "%z" in spelling
            if zoned or zone:
                # %Y would read `20` as the year 20, and strptime takes `infinity` and `epoch`.
                readings.append(
                    f"""CASE WHEN {parsed} BETWEEN '1000-01-01' AND '9999-12-31 23:59:59'
                    AND lower(trim({text})) <> 'epoch'
                    THEN {parsed if zoned else in_zone(parsed, zone or "UTC")} END"""
                )
    return readings


def _strptime(spec: FieldSpec, text: str, spelling: str) -> str:
    text = f"trim({text})"
    if spec.month_names:
        names = ", ".join(literal(name.lower()) for name in spec.month_names)
        words = rf"regexp_extract_all({text}, '\pL[\pL\pM]*\.?')"
        word = f"list_filter({words}, lambda w: list_contains([{names}], lower(w)))[1]"
        english = f"string_split('{_MONTHS}', ' ')[list_position([{names}], lower({word}))]"
        text = f"coalesce(replace({text}, {word}, {english}), {text})"
        spelling = spelling.replace("%b", "%B")
    parsed = f"try_strptime({text}, {literal(spelling)})"
    if spec.year_pivot is None or "%y" not in spelling:
        return parsed
    centuries = f"ceil(({spec.year_pivot} - year({parsed})) / 100)::INTEGER"
    return f"({parsed} + to_years(100 * {centuries}))"


def _rfc3339(text: str) -> str:
    """Return SQL that reads an RFC 3339 time, with any year and any number of decimals.

    A leap second is read as the second after it.
    """
    shape = r"\d{4}-\d\d-\d\d[Tt ]([01]\d|2[0-3]):\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)"
    leap = f"(substr({text}, 18, 2) = '60')"
    usual = rf"regexp_replace(upper({text}), '^(.{{17}})60', '\159')"
    return f"""CASE WHEN regexp_full_match({text}, '{shape}') AND NOT prefix({text}, '0000')
        THEN try_cast({usual} AS TIMESTAMPTZ) + to_seconds({leap}::INTEGER) END"""


def in_zone(clock: str, zone: str) -> str:
    """Return SQL that reads a local time as a moment in `zone`, or null if the zone skips it."""
    if zone == "UTC":
        return f"make_timestamptz(epoch_us({clock}))"  # Several times faster than the calendar.
    # A time that daylight saving skips comes back as another.
    moment = f"timezone({literal(zone)}, {clock})"
    return f"CASE WHEN timezone({literal(zone)}, {moment}) = {clock} THEN {moment} END"


def constant(spec: FieldSpec, value: object) -> str:
    """Return a limit or an allowed value from the contract as SQL comparable with the field."""
    if spec.type in TEMPORAL and not re.match(r"\d{4}-\d\d-\d\d", str(value)):
        value = datetime.fromisoformat(str(value))  # DuckDB does not read ISO 8601's 20250304.
    text = literal(str(value))
    if spec.type == "string":
        return text
    if spec.type in ("integer", "decimal"):
        plain = re.fullmatch(r"-?\d+(\.\d+)?", str(value))
        return str(value) if plain else f"{text}::DOUBLE"
    if spec.type == "timestamp" and spec.timezone and not re.search(f":.*{_OFFSET}$", str(value)):
        return f"timezone({literal(spec.timezone)}, {text}::TIMESTAMP)"
    return f"{text}::{spec.sql_type}"


def expectation(spec: FieldSpec) -> str:
    """Describe a valid value of the field's type, to finish the sentence `must be ...`."""
    others = "".join(f" or {spelling}" for spelling in spec.formats)
    offset = "" if spec.timezone else " with an offset"
    return {
        "string": "text",
        "integer": "a whole number (64 bits, no leading zeros)",
        "number": "a finite number",
        "decimal": f"a number of at most {spec.precision or 38} digits and {spec.scale} decimals",
        "boolean": "true or false",
        "date": f"a date like 2025-03-04{others}",
        "timestamp": f"an ISO 8601 time{offset}{others}",
        "list": "a list",
        "json": "JSON",
        "unknown": "null until its type is set",
    }[spec.type]
