"""What import and export agree on about the Open Data Contract Standard."""

from driftdesk.engine.exchange.draft import Node
from driftdesk.engine.exchange.settings import Settings

TYPES = {
    "unknown": "string",
    "string": "string",
    "integer": "integer",
    "number": "number",
    "decimal": "number",
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamp",
    "list": "array",
    "json": "object",
}
SEVERITIES = {"info": "info", "warn": "warning", "quarantine": "error", "hold": "critical"}
OURS = "driftdesk"
"""The custom property for settings that the standard has no word for, as a merge patch."""
FIELD_ORDER = "field_order"
NULL_IS_UNKNOWN = "null_is_unknown"
"""Marks a rule of ours, which reports a null. The standard's query just does not count one."""


def our_settings(node: Node) -> Settings:
    """Return the settings that a node keeps in driftdesk's custom property."""
    found = (
        entry["value"] for entry in node.get("customProperties", ()) if entry["property"] == OURS
    )
    return next(found, {})
