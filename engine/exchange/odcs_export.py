"""A contract as a document in the Open Data Contract Standard.

Whatever the standard can say is said its way. The document is then read back, and what went
missing is added as custom properties, so a new setting survives a round trip with no change here.
"""

import re
from decimal import Decimal
from typing import Any, Literal, TypeAlias

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import (
    EACH,
    TEMPORAL,
    Contract,
    FieldSpec,
    Reference,
    Rule,
)
from driftdesk.engine.exchange import odcs_import
from driftdesk.engine.exchange.draft import Node
from driftdesk.engine.exchange.odcs_terms import (
    FIELD_ORDER,
    NULL_IS_UNKNOWN,
    OURS,
    SEVERITIES,
    TYPES,
)
from driftdesk.engine.exchange.patterns import to_ecma
from driftdesk.engine.exchange.settings import Settings, patch_between, settings_of

Release: TypeAlias = Literal["3.1", "3.2"]

_SHORTHAND = re.compile(r"[A-Za-z_]\w*\.[A-Za-z_]\w*", re.ASCII)
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def document_of(contract: Contract, release: Release) -> Node:
    table: Node = {"name": contract.source, "logicalType": "object", "properties": []}
    nodes = {"fields": {name: _place(table, name) for name in contract.fields_and_elements}}
    for name, spec in contract.fields_and_elements.items():
        # A flat file can have both `a` and `a.b`, but only an object has properties.
        if "properties" not in nodes["fields"][name] or spec.type == "json":
            nodes["fields"][name] |= _property(spec, release)
    for position, name in enumerate(contract.key, 1):
        nodes["fields"][name] |= {"primaryKey": True, "primaryKeyPosition": position}
    _require_parents(table)
    nodes["rules"] = {name: _quality(name, rule) for name, rule in contract.rules.items()}
    for node in nodes["rules"].values():
        _keep_as_custom(node, {NULL_IS_UNKNOWN: True})
    links = {
        name: _relationship(contract, reference) for name, reference in contract.references.items()
    }
    nodes["references"] = {name: link for name, link in links.items() if link}
    for name, link in nodes["references"].items():
        _keep_as_custom(link, {"name": name})
    table |= _without_empty(
        quality=list(nodes["rules"].values()), relationships=list(nodes["references"].values())
    )
    document = _about(contract, release) | {"schema": [table]}

    wanted = settings_of(contract)
    for name, node in nodes["fields"].items():
        if "properties" in node:
            _keep_as_custom(node, {"type": wanted["fields"][name]["type"]})
    understood = odcs_import.read(document, "export", None, None).settings
    missing = patch_between(understood, {"version": contract.version} | wanted)
    for section, by_name in nodes.items():
        for name in (
            by_name.keys() & missing.get(section, {}).keys() & understood.get(section, {}).keys()
        ):
            _keep_as_custom(by_name[name], missing[section].pop(name))
    if list(understood["fields"]) != list(wanted["fields"]):
        missing[FIELD_ORDER] = list(wanted["fields"])
    _keep_as_custom(table, {setting: value for setting, value in missing.items() if value != {}})
    return document


def _about(contract: Contract, release: Release) -> Node:
    owner, cadence = contract.owner, contract.cadence
    frequency = cadence and {
        "property": "frequency",
        "value": _number(cadence[:-1]),
        "unit": _UNITS[cadence[-1]],
    }
    return _without_empty(
        apiVersion=f"v{release}.0",
        kind="DataContract",
        id=contract.source,
        name=contract.source,
        version=f"{contract.version}.0.0",
        status="active",
        description=_without_empty(purpose=contract.description),
        team=_without_empty(name=owner.team),
        support=owner.runbook and [{"channel": "runbook", "url": owner.runbook}],
        slaProperties=frequency and [frequency],
    )


def _place(table: Node, name: str) -> Node:
    """Return the field's node, making the objects and arrays around it as needed."""
    node = table
    for index, part in enumerate(name.split(EACH)):
        if index:
            node["logicalType"] = "array"
            node = node.setdefault("items", {})
        keys = paths.split(part)
        if index:
            keys = keys[1:]  # What follows `[]` starts with a dot, so its first key is empty.
        for key in keys:
            node.setdefault("logicalType", "object")
            siblings = node.setdefault("properties", [])
            node = next((sibling for sibling in siblings if sibling["name"] == key), {"name": key})
            if node not in siblings:
                siblings.append(node)
    return node


def _require_parents(node: Node) -> bool:
    """Mark each object that has a required property as required, and say if this one has."""
    if "items" in node:
        _require_parents(node["items"])
    for child in node.get("properties", ()):
        if _require_parents(child):
            child["required"] = True
    return any(child.get("required") for child in node.get("properties", ()))


def _property(spec: FieldSpec, release: Release) -> Node:
    limits = {"minimum": spec.min, "maximum": spec.max}
    options = {k: _limit(spec, limit) for k, limit in limits.items() if limit is not None}
    if pattern := spec.pattern and to_ecma(spec.pattern):
        options["pattern"] = pattern
    if spec.may_be_empty is False:
        options["minItems" if spec.type == "list" else "minLength"] = 1
    if spec.type == "timestamp":
        options |= {"timezone": not spec.timezone} | _without_empty(defaultTimezone=spec.timezone)
    if spec.type == "integer":
        options["format"] = "i64"  # The standard's default is 32 bits.
    values = list(dict.fromkeys(_value(spec, text) for text in spec.values or ()))
    node = _without_empty(
        logicalType=TYPES[spec.type],
        physicalType=spec.type == "decimal" and spec.sql_type.lower(),
        description=spec.description,
        required=spec.required,
        classification=spec.sensitive and "confidential",
        logicalTypeOptions=options,
    )
    if release == "3.2":
        return node | _without_empty(
            enum=[{"value": v} for v in values], deprecated=bool(spec.deprecated)
        )
    rule = {"metric": "invalidValues", "arguments": {"validValues": values}, "mustBe": 0}
    return node | _without_empty(quality=values and [rule])


def _limit(spec: FieldSpec, limit: int | float | str) -> int | float | str:
    return str(limit) if spec.type in TEMPORAL else _number(str(limit))


def _value(spec: FieldSpec, text: str) -> Any:
    if spec.type in ("string", "date"):
        return text
    return text == "true" if spec.type == "boolean" else _number(text)


def _number(text: str) -> int | float:
    number = Decimal(text)
    return int(number) if number == number.to_integral_value() else float(number)


def _quality(name: str, rule: Rule) -> Node:
    return _without_empty(
        name=name,
        description=rule.description,
        type="sql",
        query=f"SELECT count(*) FROM {{object}} WHERE NOT ({rule.check})",
        severity=SEVERITIES[rule.on_fail],
    ) | {"mustBe": 0}


def _relationship(contract: Contract, reference: Reference) -> Node:
    """Return a reference as a foreign key, or nothing if a name does not fit `table.column`."""
    ours = [f"{contract.source}.{name}" for name in reference.match]
    theirs = [f"{reference.source}.{name}" for name in reference.match.values()]
    if not all(map(_SHORTHAND.fullmatch, ours + theirs)):
        return {}
    return {"type": "foreignKey", "from": ours, "to": theirs}


def _keep_as_custom(node: Node, settings: Settings) -> None:
    if settings:
        kept = node.setdefault("customProperties", [{"property": OURS, "value": {}}])
        kept[0]["value"] |= settings


def _without_empty(**values: Any) -> Node:
    return {name: value for name, value in values.items() if value}
