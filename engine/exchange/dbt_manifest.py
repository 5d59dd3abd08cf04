"""The models and exposures that read a source, from dbt's `manifest.json`."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from driftdesk.engine.model.errors import DriftdeskError

_READERS = ("model", "snapshot", "exposure", "metric")
_SECTIONS = ("sources", "exposures", "metrics", "semantic_models", "saved_queries")
_CONFIG = re.compile(r"(?s)\{#.*?#\}|\{\{-?\s*config\(.*?\)\s*-?\}\}")
_RELATION = re.compile(r"""\{\{-?\s*(?:ref|source)\([^()]*?(\w+)['"]\s*\)\s*-?\}\}""")


def reached(path: Path, source: str, fields: Sequence[str]) -> list[str]:
    """List the models and exposures that a change to these fields of a source can affect.

    They are the models whose SQL names one of the fields or takes every column, and all that is
    downstream of those. With no fields, they are all that is downstream of the source.
    """
    try:
        nodes, children, adapter = _graph(path, path.stat().st_mtime_ns)
    except (OSError, ValueError, KeyError, TypeError):
        raise DriftdeskError(
            f"{path} is not a dbt manifest that can be read. Run `dbt parse`, or correct"
            " dbt_manifest in driftdesk.toml."
        ) from None
    tables = {
        key: node
        for key, node in nodes.items()
        if node["resource_type"] == "source"
        and source.lower() in (node["name"].lower(), node.get("identifier", "").lower())
    }
    # Other databases may have a table of that name too.
    ours = [k for k, n in tables.items() if "driftdesk" in k.split(".") or n["schema"] == "landing"]
    direct = [child for key in ours or tables for child in children.get(key, ())]
    found = [key for key in direct if key in nodes and _reads(nodes[key], fields, adapter)]
    for key in found:
        found += [child for child in children.get(key, ()) if child in nodes and child not in found]
    readers = [nodes[key] for key in found if nodes[key]["resource_type"] in _READERS]
    readers.sort(key=lambda node: node["resource_type"] != "exposure")
    return list(dict.fromkeys(map(_label, readers)))


@lru_cache(maxsize=1)
def _graph(path: Path, modified: int) -> tuple[dict[str, Any], dict[str, list[str]], str]:
    manifest = json.loads(path.read_bytes())
    sections = [manifest["nodes"], *(manifest.get(name, {}) for name in _SECTIONS)]
    nodes = {key: node for section in sections for key, node in section.items()}
    children: dict[str, list[str]] = {}
    for key, node in nodes.items():
        for parent in node.get("depends_on", {}).get("nodes", ()):
            children.setdefault(parent, []).append(key)
    return nodes, children, manifest.get("metadata", {}).get("adapter_type") or "duckdb"


def _reads(node: dict[str, Any], fields: Sequence[str], adapter: str) -> bool:
    """Tell whether a model can read one of the fields. Where that is in doubt, it can."""
    code = node.get("compiled_code") or node.get("raw_code") or ""
    if not fields or node.get("language") == "python":
        return True
    names = _names_in(code, adapter)
    columns = {field.partition("[]")[0].lower() for field in fields}
    return names is None or not names.isdisjoint(columns)


@lru_cache(maxsize=1000)
def _names_in(code: str, adapter: str) -> frozenset[str] | None:
    """Return the names in a model's SQL, or None if it may read columns that it does not name."""
    import sqlglot
    from sqlglot import exp

    code = _RELATION.sub(r"\1", _CONFIG.sub("", code))
    if re.search(r"\{[{%]", code):  # Only dbt can tell what a macro comes to.
        return None
    try:
        query = sqlglot.parse_one(code, dialect=adapter if sqlglot.Dialect.get(adapter) else None)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    tables = {table.alias_or_name.lower() for table in query.find_all(exp.Table)}
    takes_every_column = (
        not isinstance(query, exp.Query)
        or query.find(exp.Columns, exp.Pivot, exp.PositionalColumn)
        or any(not isinstance(star.parent, exp.Count) for star in query.find_all(exp.Star))
        or any(join.method == "NATURAL" for join in query.find_all(exp.Join))
        or any(column.name.lower() in tables for column in query.find_all(exp.Column))
    )
    if takes_every_column:
        return None
    return frozenset(name.name.lower() for name in query.find_all(exp.Identifier))


def _label(node: dict[str, Any]) -> str:
    exposure = node["resource_type"] == "exposure"
    return f"{node['name']} ({node.get('type', 'exposure')})" if exposure else str(node["name"])
