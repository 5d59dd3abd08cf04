"""A contract from the JSON Schema of one record, such as a Pydantic model's."""

import re
from typing import Any
from urllib.parse import unquote

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import EACH
from driftdesk.engine.exchange.draft import Draft, Node, source_name, with_exclusive_limits

_TYPES = {"array": "list", "object": "json"}
_FORMATS = {"date": "date", "date-time": "timestamp"}
_OF_VALUES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_ANNOTATIONS = set(
    """
    $schema $id id $defs definitions $comment $anchor title default
    description examples example readOnly writeOnly
    """.split()
)
_MOST_FIELDS = 2000
SETTINGS = "x-driftdesk"
"""A keyword for the settings of a field that JSON Schema cannot state."""
DECIMAL: Node = {"type": "decimal", "number_format": {"decimal": "."}}
"""Pydantic writes one as a string, which only a field with a format reads as a number."""


def read(schema: Node, source: str | None, fallback: str, *, exact: bool = False) -> Draft:
    """Draft a contract from a JSON Schema, named by `source`, its title or `fallback`.

    `exact` says that the schema marks its decimals, so that none has to be recognised.
    """
    draft = Draft({})
    reader = _Reader(schema, draft, exact)
    record, seen = reader.flatten("record", schema, ("#",))
    if record.get("type") == "array" and isinstance(record.get("items"), dict):
        items = record.pop("items")
        reader.leave_rest("file", record, "type")
        record, seen = reader.flatten("record", items, seen)
    draft.settings["source"] = source or source_name(record.get("title") or fallback)
    if "description" in record:
        draft.settings["description"] = record["description"]
    reader.properties("", record, seen, certain=True)
    return draft


def _as_decimal(node: Node) -> Node:
    """Mark a node as a decimal if it is one as Pydantic writes it: a number or a string."""
    options = [option for option in node.get("anyOf", ()) if option != {"type": "null"}]
    if [isinstance(option, dict) and option.get("type") for option in options] != [
        "number",
        "string",
    ]:
        return node
    number, text = options
    if text.keys() - {"type", "pattern"} or not ("title" in node or len(number) > 1):
        return node
    if "pattern" in text and not text["pattern"].startswith("^(?!^[-+.]*$)"):
        return node
    places = re.search(r"\\\.\\d\{0,(\d+)\}0\*\$", text.get("pattern", ""))
    settings = DECIMAL | ({"scale": int(places[1])} if places else {})
    others = [option for option in node["anyOf"] if option not in options]
    return node | {"anyOf": [number | {SETTINGS: settings}, *others]}


class _Reader:
    def __init__(self, root: Node, draft: Draft, exact: bool) -> None:
        self.root = root
        self.draft = draft
        self.exact = exact

    def properties(self, prefix: str, node: Node, seen: tuple[str, ...], certain: bool) -> None:
        """Add a field for each of an object's properties.

        `certain` is false inside an object that may itself be null or absent.
        """
        where = prefix.rstrip(".") or "record"
        required = node.get("required", [])
        for key, child in (dict.fromkeys(required, True) | node.get("properties", {})).items():
            name = prefix + paths.join([key])
            if EACH in key or len(self.draft.settings.get("fields", ())) >= _MOST_FIELDS:
                self.draft.leave(where, "property", key, "cannot be a field")
                continue
            if key in required and not certain:
                self.draft.leave(name, "required", True, f"only applies where {where} is set")
            self.field(name, child, seen, present=key in required and certain)
        if node.get("additionalProperties", True) is False:
            self.draft.leave(where, "additionalProperties", False, "is reported, not refused")
        elif node.get("additionalProperties", True) not in (True, {}):
            self.draft.leave(where, "additionalProperties", node["additionalProperties"])
        self.leave_rest(where, node, "type", "properties", "required", "additionalProperties")

    def field(self, name: str, schema: Any, seen: tuple[str, ...], present: bool) -> None:
        node, seen = self.flatten(name, schema, seen)
        if "const" in node:
            node["enum"] = [node.pop("const")]
        kind, nullable = self.type_of(name, node)
        if kind == "json" and node.get("properties"):
            if present and not node.get("required") and not name.endswith(EACH):
                self.draft.leave(name, "required", True, "is lost, as all its parts are optional")
            # An element's keys are only looked for where there is an element.
            certain = name.endswith(EACH) or (present and not nullable)
            self.properties(f"{name}.", node, seen, certain)
            return
        spec = self.draft.add_field(name, kind)
        if kind in _FORMATS.values():
            spec["formats"] = ["rfc3339"]
        spec |= node.pop(SETTINGS, {})
        if spec["type"] == "decimal" and "scale" not in spec:
            self.draft.guess_scale(name)
        if node.get("format") == "password":
            spec["sensitive"] = bool(node.pop("format"))
        if "description" in node:
            spec["description"] = node["description"]
        if present and not nullable:
            spec["required"] = True
        elif present:
            spec["may_be_absent"] = False
        elif not nullable:
            spec["nullable"] = False
        for keyword, value in with_exclusive_limits(node).items():
            if keyword == "enum":
                self.draft.allow_only(name, value)
            elif keyword == "items" and "prefixItems" in node:
                self.draft.leave(name, keyword, value, "only applies after prefixItems")
            elif keyword == "items" and kind == "list" and isinstance(value, dict):
                if value:
                    self.field(name + EACH, value, seen, present=True)
            elif keyword not in _ANNOTATIONS | {"type"}:
                self.draft.constrain(name, keyword, value)

    def type_of(self, name: str, node: Node) -> tuple[str, bool]:
        """Return the field's type, and whether it can be null."""
        declared = node.get("type") or {_OF_VALUES.get(type(v)) for v in node.get("enum", ())}
        kinds = {declared} if isinstance(declared, str) else set(declared)
        typed_null = ("null" in kinds or not kinds) and None in node.get("enum", [None])
        nullable = bool(node.pop("nullable", False)) or typed_null
        kinds -= {"null", None, "integer"} if "number" in kinds else {"null", None}
        if len(kinds) > 1 or (kinds == {"object"} and not node.get("properties")):
            self.draft.leave(name, "type", sorted(kinds), "is read as json, which takes any value")
        if len(kinds) != 1:
            return "json", nullable
        kind = kinds.pop()
        if kind == "string" and node.get("format") in _FORMATS:
            return _FORMATS[node.pop("format")], nullable
        if kind == "object" and node.get("additionalProperties") is True:
            del node["additionalProperties"]
        return _TYPES.get(kind, kind), nullable

    def flatten(
        self, name: str, schema: Any, seen: tuple[str, ...]
    ) -> tuple[Node, tuple[str, ...]]:
        """Fold a schema's references, `allOf` and `X or null` into one node.

        Also returns `seen` with the references that were followed, which is how a cycle is found.
        """
        if schema is False:
            self.draft.leave(name, "schema", False)
        node: Node = dict(schema) if isinstance(schema, dict) else {}
        node = node if self.exact else _as_decimal(node)
        parts = list(node.pop("allOf", ()))
        nullable = False
        for keyword in ("anyOf", "oneOf"):
            others = [option for option in node.get(keyword, ()) if option != {"type": "null"}]
            if len(others) == 1:
                nullable = len(node.pop(keyword)) > 1
                parts += others
        if reference := node.pop("$ref", None):
            if reference in seen:
                self.draft.leave(name, "$ref", reference, "is recursive, so is read as json")
            elif (target := self.find(reference)) is None:
                self.draft.leave(name, "$ref", reference, "is not in this file, so is read as json")
            else:
                parts.append(target)
                seen = (*seen, reference)
        inner = seen
        for part in parts:
            flat, visited = self.flatten(name, part, seen)
            inner += visited[len(seen) :]
            self.merge(name, node, flat)
        return node | ({"nullable": True} if nullable else {}), inner

    def merge(self, name: str, node: Node, part: Node) -> None:
        for keyword, value in part.items():
            if keyword == "required":
                node[keyword] = [*node.get(keyword, ()), *value]
            elif keyword == "properties":
                own = node.get(keyword, {})
                both = {key: {"allOf": [own[key], value[key]]} for key in own if key in value}
                node[keyword] = own | value | both
            elif node.setdefault(keyword, value) != value and keyword not in _ANNOTATIONS:
                self.draft.leave(name, keyword, value, f"is a second {keyword} for one field")

    def find(self, reference: str) -> Any:
        if not reference.startswith("#/"):
            return None
        node: Any = self.root
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            node = node.get(key) if isinstance(node, dict) else None
        return node

    def leave_rest(self, where: str, node: Node, *understood: str) -> None:
        for keyword, value in node.items():
            if keyword not in _ANNOTATIONS and keyword not in understood:
                self.draft.leave(where, keyword, value)
