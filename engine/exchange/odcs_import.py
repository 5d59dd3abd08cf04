"""A contract from a document in the Open Data Contract Standard, version 3.

It follows the standard's own meaning: a timestamp with no zone is in `defaultTimezone` or UTC, `yy`
is 2000 to 2099 as in Java, and a rule of severity `info` or `warning` quarantines nothing. The one
exception is an integer with no format, which gets 64 bits and not 32.
"""

import re
from typing import Any

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import EACH, NUMERIC
from driftdesk.engine.exchange import odcs_quality
from driftdesk.engine.exchange.draft import Draft, Node, source_name, with_exclusive_limits
from driftdesk.engine.exchange.odcs_terms import FIELD_ORDER, TYPES, our_settings
from driftdesk.engine.exchange.patterns import from_ecma, to_ecma
from driftdesk.engine.exchange.settings import Settings, apply_patch
from driftdesk.engine.model.errors import ContractError, suggest

_TYPES = {theirs: ours for ours, theirs in TYPES.items() if ours != "decimal"}
_NEAREST = {"time": "string", "vector": "list"}
_DURATION = r"s|sec(ond)?s?|min(ute)?s?|h|hours?|d|days?|w|weeks?"
_SENSITIVE = {"confidential", "restricted", "sensitive", "pii", "secret"}
_WIDTHS = {
    f"{sign}{bits}": (low, low + 2**bits - 1)
    for bits in (8, 16, 32, 64)
    for sign, low in (("i", -(2 ** (bits - 1))), ("u", 0))
} | {"i64": None, "f64": None, "f32": None}
_PHYSICAL = {
    r"(tiny|small|medium|big)?int(eger|\d+)?|long|(big)?serial": "integer",
    r"decimal|numeric|number|double|float\d*|real": "number",
    r"bool(ean)?": "boolean",
    r"timestamp\w*|(small)?datetime\w*": "timestamp",
    r"date": "date",
    r"time\w*": "time",
    r"n?(var)?char\w*|text|string|uuid": "string",
    r"array|list": "array",
    r"jsonb?|variant|struct|map|object|record": "object",
}
_JAVA_CODES = {
    **{"yyyy": "%Y", "uuuu": "%Y", "yy": "%y", "uu": "%y", "M": "%m", "MM": "%m", "MMM": "%b"},
    **{"MMMM": "%B", "d": "%d", "dd": "%d", "EEE": "%a", "EEEE": "%A", "H": "%H", "HH": "%H"},
    **{"h": "%I", "hh": "%I", "a": "%p", "mm": "%M", "ss": "%S", "SSS": "%g", "SSSSSS": "%f"},
    **dict.fromkeys(["X", "XX", "XXX", "x", "xx", "xxx", "Z"], "%z"),
    **{"T": "T", "%": "%%"},
}


def read(document: Node, file: str, source: str | None, table: str | None) -> Draft:
    """Draft a contract from the named table of an ODCS document, or from its only table."""
    if not str(document.get("apiVersion")).startswith("v3."):
        found = document.get("apiVersion")
        raise ContractError(
            f"{file} is ODCS {found}, and only version 3 is read. Convert it first."
        )
    chosen = _table(document, file, table)
    draft = Draft({"source": _source(chosen["name"])})
    _about(draft, document, chosen)
    key: list[tuple[int, str]] = []
    unique: list[str] = []
    for child in chosen.get("properties", ()):
        _property(draft, paths.join([child["name"]]), child, True, key, unique)
    if key:
        draft.settings["key"] = [name for _, name in sorted(key, key=lambda part: part[0])]
    for name in unique:
        odcs_quality.unique(draft, [name])
    odcs_quality.read(draft, None, chosen)
    _service_levels(draft, document, chosen["name"])

    ours = dict(our_settings(chosen))
    order = ours.pop(FIELD_ORDER, [])
    apply_patch(draft.settings, ours)
    fields = draft.settings.get("fields", {})
    draft.settings["fields"] = {name: fields[name] for name in order if name in fields} | fields
    draft.settings["source"] = source or draft.settings["source"]
    return draft


def _source(name: str) -> str:
    return name if re.fullmatch(r"\w[\w-]*", name, re.ASCII) else source_name(name)


def _table(document: Node, file: str, wanted: str | None) -> Node:
    tables: dict[str, Node] = {table["name"]: table for table in document.get("schema") or ()}
    if not tables:
        raise ContractError(f"{file} has no `schema`, so there are no fields to import.")
    if wanted is None and len(tables) > 1:
        raise ContractError(f"{file} has several tables. Pass --table {' or '.join(tables)}.")
    if wanted is not None and wanted not in tables:
        raise ContractError(f"{file} has no table {wanted!r}. {suggest(wanted, tables)}")
    return tables[wanted or next(iter(tables))]


def _about(draft: Draft, document: Node, table: Node) -> None:
    team = document.get("team")
    major = re.search(r"\d+", str(document.get("version")))
    about = {
        "version": int(major[0]) if major else 1,
        "description": table.get("description") or document.get("description", {}).get("purpose"),
    }
    channels = {c.get("channel"): c.get("url") for c in document.get("support", ())}
    owner = {
        "team": team.get("name") if isinstance(team, dict) else None,
        "runbook": channels.get("runbook"),
    }
    about["owner"] = {setting: value for setting, value in owner.items() if value}
    draft.settings |= {
        setting: value for setting, value in about.items() if value not in (None, {})
    }


def _property(
    draft: Draft,
    name: str,
    node: Node,
    certain: bool,
    key: list[tuple[int, str]],
    unique: list[str],
) -> None:
    """Add a property and its parts as fields, and collect their names in `key` and `unique`.

    `certain` is false inside an object that is optional.
    """
    options = with_exclusive_limits(node.get("logicalTypeOptions", {}))
    ours = our_settings(node)
    children = node.get("properties", ())
    required = bool(node.get("required"))
    if required and not certain:
        draft.leave(name, "required", True, "only applies where its parent is set")
    # An object lands as its parts, unless the whole of it was a field too.
    if not children or "type" in ours:
        spec = draft.add_field(name, _type(draft, name, node))
        _describe(draft, name, spec, node)
        if required and certain:
            spec["required"] = True
        _options(draft, name, spec, options)
        if "enum" in node:
            draft.allow_only(name, [option["value"] for option in node["enum"]])
        odcs_quality.read(draft, name, node)
        apply_patch(spec, _unless_edited(ours, spec))
        if node.get("primaryKey"):
            key.append((node.get("primaryKeyPosition", -1), name))
        if node.get("unique") or odcs_quality.is_unique(node):
            unique.append(name)
    else:
        rules = {k: v for k, v in node.items() if k in ("quality", "relationships", "unique") and v}
        for keyword, value in (rules | options).items():
            if keyword != "required":
                draft.leave(name, keyword, value, "has no equivalent on an object")
    inside = name.endswith(EACH) or (required and certain)
    for child in children:
        named = {"required": True} if child["name"] in options.get("required", ()) else {}
        _property(
            draft, f"{name}.{paths.join([child['name']])}", child | named, inside, key, unique
        )
    if node.get("items"):
        _property(draft, name + EACH, node["items"], True, key, unique)


def _unless_edited(ours: Settings, standard: Settings) -> Settings:
    """Drop our exact copy of a limit or a pattern if the standard's has been edited since."""
    stale = [
        limit
        for limit in ("min", "max")
        if standard["type"] in NUMERIC
        and None not in (ours.get(limit), standard.get(limit))
        and float(ours[limit]) != float(standard[limit])
    ]
    exported = to_ecma(ours["pattern"]) if ours.get("pattern") else None
    if exported and standard.get("pattern") not in (None, from_ecma(exported)):
        stale.append("pattern")
    return {name: value for name, value in ours.items() if name not in stale}


def _type(draft: Draft, name: str, node: Node) -> str:
    word = re.split(r"\W", str(node.get("physicalType")).lower())[0]
    physical = next((kind for names, kind in _PHYSICAL.items() if re.fullmatch(names, word)), None)
    logical = node.get("logicalType") or physical
    if logical == "date":
        # Before 3.1 this was the only type of time.
        spelling = re.sub("'[^']*'", "", node.get("logicalTypeOptions", {}).get("format", ""))
        clock = "timestamp" if re.search("[Hh]", spelling) else "date"
        logical = physical if physical in ("timestamp", "time") else clock
    if logical in _TYPES:
        return _TYPES[logical]
    nearest = _NEAREST.get(logical or "", "json" if logical else "string")
    draft.leave(name, "logicalType", logical, f"is read as {nearest}")
    return nearest


def _describe(draft: Draft, name: str, spec: Settings, node: Node) -> None:
    digits = r"(?i)(?:decimal|numeric|number)\((\d+)(?:, *(\d+))?\)"
    if spec["type"] == "number" and (exact := re.fullmatch(digits, node.get("physicalType", ""))):
        spec |= {"type": "decimal", "precision": int(exact[1]), "scale": int(exact[2] or 0)}
    if node.get("description"):
        spec["description"] = node["description"]
    if str(node.get("classification")).lower() in _SENSITIVE:
        spec["sensitive"] = True
    if node.get("physicalName", name) not in (name, node.get("name")) and EACH not in name:
        spec["aliases"] = [paths.join([*paths.split(name)[:-1], node["physicalName"]])]
    if node.get("deprecated") and "deprecated" not in our_settings(node):
        draft.leave(name, "deprecated", True, "needs a date here")


def _options(draft: Draft, name: str, spec: Settings, options: Node) -> None:
    zoned = options.pop("timezone", None)
    zone = options.pop("defaultTimezone", "UTC")
    if spec["type"] == "timestamp" and not zoned:
        spec["timezone"] = zone
    if spec["type"] == "integer" and options.get("format") in ("u64", "i128", "u128"):
        spec |= {"type": "decimal", "precision": 38, "scale": 0}
    for keyword, value in options.items():
        if keyword == "format" and value in _WIDTHS:
            for limit, bound in zip(("minimum", "maximum"), _WIDTHS[value] or (), strict=False):
                draft.constrain(name, limit, bound)
        elif keyword == "format" and spec["type"] in ("date", "timestamp"):
            _time_format(draft, name, spec, value)
        else:
            draft.constrain(name, keyword, value)


def _time_format(draft: Draft, name: str, spec: Settings, java: str) -> None:
    """Carry over a time format, written for Java's DateTimeFormatter, where `yy` is 20xx."""
    tokens = [match[0] for match in re.finditer(r"'[^']*'|([A-Za-z])\1*|.", java)]
    if any((token.isalpha() or token == "[") and token not in _JAVA_CODES for token in tokens):
        draft.leave(name, "format", java)
    elif (spelling := "".join(_JAVA_CODES.get(t, t.strip("'")) for t in tokens)) != "%Y-%m-%d":
        spec["formats"] = [spelling]
        if "%y" in spelling:
            spec["year_pivot"] = 2000


def _service_levels(draft: Draft, document: Node, table: str) -> None:
    others = {entry["name"] for entry in document["schema"]} - {table}
    for level in document.get("slaProperties", ()):
        value: Any = level.get("value")
        unit = str(level.get("unit", "")).lower()
        if str(level.get("element")).partition(".")[0] in others:
            continue
        if level["property"].lower() in ("frequency", "fy") and re.fullmatch(_DURATION, unit):
            draft.settings["cadence"] = f"{value}{unit[0]}"
        else:
            draft.leave("slaProperties", level["property"], f"{value} {unit}".strip())
