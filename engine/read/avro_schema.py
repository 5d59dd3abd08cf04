"""An Avro schema as the settings of contract fields, for its records as they are read as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import EACH

Written: TypeAlias = dict[str, dict[str, Any]]
"""What a schema says of each field that it has, as a contract's settings, in the schema's order."""

_PLAIN = {
    **dict.fromkeys(("null", "map", "bytes", "fixed"), "json"),
    **dict.fromkeys(("int", "long"), "integer"),
    **dict.fromkeys(("float", "double"), "number"),
    **dict.fromkeys(("string", "enum"), "string"),
    "boolean": "boolean",
    "array": "list",
}
_UNITS = ("millis", "micros", "nanos")
_LOGICAL = {
    **dict.fromkeys(("time-millis", "time-micros", "uuid"), "string"),
    **{f"{zone}timestamp-{unit}": "timestamp" for zone in ("", "local-") for unit in _UNITS},
    "date": "date",
    "decimal": "decimal",
}
_MOST_DIGITS = 38


def fields_of(documents: Sequence[Any]) -> Written:
    """Describe the last of some schemas, which can use the names that the others declare."""
    named: dict[str, dict[str, Any]] = {}
    *_, root = (_resolved(document, "", named) for document in documents)
    # A topic with several kinds of event has a union of records.
    records = [option for option in _options(root) if "fields" in option]
    found: Written = {}
    for record in records:
        found |= _fields(record, [""], (), certain=len(records) == 1)
    return found


def _resolved(kind: Any, namespace: str, named: dict[str, dict[str, Any]]) -> Any:
    """Copy a type with each name in it replaced by the very dict that declares the name."""
    if isinstance(kind, list):
        return [_resolved(option, namespace, named) for option in kind]
    if isinstance(kind, str):
        return {"type": kind} if kind in _PLAIN else named.get(f"{namespace}.{kind}") or named[kind]
    if not isinstance(kind["type"], str) or kind["type"] not in (*_PLAIN, "record", "error"):
        return _resolved(kind["type"], namespace, named)
    own = dict(kind)
    if own["type"] in ("record", "error", "enum", "fixed"):
        qualifier, _, name = own["name"].rpartition(".")
        namespace = qualifier or own.get("namespace", namespace) or ""
        named[f"{namespace}.{name}".lstrip(".")] = own
    for part in own.keys() & {"items", "values"}:
        own[part] = _resolved(own[part], namespace, named)
    if "fields" in own:
        own["fields"] = [
            f | {"type": _resolved(f["type"], namespace, named)} for f in own["fields"]
        ]
    return own


def _options(kind: Any) -> list[dict[str, Any]]:
    return kind if isinstance(kind, list) else [kind]


def _fields(
    record: dict[str, Any], prefixes: list[str], inside: tuple[int, ...], *, certain: bool
) -> Iterator[tuple[str, dict[str, Any]]]:
    """`prefixes` has the record's path and then its aliases. A `certain` one is never null."""
    for field in record["fields"]:
        own = [paths.join([name]) for name in (field["name"], *field.get("aliases", ()))]
        names = [prefix + name for prefix in prefixes for name in own]
        yield from _values(field, names, (*inside, id(record)), certain=certain)


def _values(
    field: dict[str, Any], names: list[str], inside: tuple[int, ...], *, certain: bool
) -> Iterator[tuple[str, dict[str, Any]]]:
    options = [option for option in _options(field["type"]) if option["type"] != "null"]
    nullable = len(options) < len(_options(field["type"]))
    kind = options[0] if len(options) == 1 else {}
    # With a default, the field can be added while older writers, who lack it, still run.
    always = certain and "default" not in field
    if "fields" in kind and id(kind) not in inside:
        prefixes = [f"{name}." for name in names]
        yield from _fields(kind, prefixes, inside, certain=always and not nullable)
        return
    settings = _typed(options)
    if not nullable:
        settings |= {"required": True} if always else {"nullable": False}
    if names[1:] and EACH not in names[0]:
        settings["aliases"] = names[1:]
    if "doc" in field:
        settings["description"] = field["doc"]
    yield names[0], settings
    if "items" in kind and EACH not in names[0]:
        yield from _values({"type": kind["items"]}, [names[0] + EACH], inside, certain=True)


def _typed(options: list[dict[str, Any]]) -> dict[str, Any]:
    types = {_LOGICAL.get(o.get("logicalType", ""), _PLAIN.get(o["type"], "json")) for o in options}
    if types == {"integer", "number"}:
        return {"type": "number"}
    settings: dict[str, Any] = {"type": types.pop() if len(types) == 1 else "json"}
    if settings["type"] == "decimal":
        digits, places = options[0]["precision"], options[0].get("scale", 0)
        settings |= {"precision": min(digits, _MOST_DIGITS), "scale": min(places, _MOST_DIGITS)}
    if options and all("symbols" in option for option in options):
        settings["values"] = [symbol for option in options for symbol in option["symbols"]]
    if any(option.get("logicalType", "").startswith("local-timestamp") for option in options):
        settings["timezone"] = "UTC"
    if any(option.get("logicalType", "").endswith("timestamp-nanos") for option in options):
        settings["formats"] = ["iso_ns"]
    return settings
