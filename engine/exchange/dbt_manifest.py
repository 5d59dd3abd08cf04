"""The models and exposures that read a source, from dbt's `manifest.json`."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from driftdesk.engine.model.errors import DriftdeskError

_READERS = ("model", "snapshot", "exposure", "metric")
_EVERY_COLUMN = re.compile(r"(?:\bselect|\bdistinct|[,.])\s*\*|\bstar\(|\bcolumns\(", re.IGNORECASE)


def reached(path: Path, source: str, fields: Sequence[str]) -> list[str]:
    """List the models and exposures that a change to these fields of a source can affect.

    They are the models whose SQL names one of the fields or takes every column, and all that is
    downstream of those. With no fields, they are all that is downstream of the source.
    """
    try:
        nodes, children = _graph(path, path.stat().st_mtime_ns)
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
    found = [key for key in direct if key in nodes and _reads(nodes[key], fields)]
    for key in found:
        found += [child for child in children.get(key, ()) if child in nodes and child not in found]
    readers = [nodes[key] for key in found if nodes[key]["resource_type"] in _READERS]
    readers.sort(key=lambda node: node["resource_type"] != "exposure")
    return list(dict.fromkeys(map(_label, readers)))


@lru_cache(maxsize=1)
def _graph(path: Path, modified: int) -> tuple[dict[str, Any], dict[str, list[str]]]:
    manifest = json.loads(path.read_bytes())
    sections = (
        manifest["nodes"],
        *(manifest.get(s, {}) for s in ("sources", "exposures", "metrics")),
    )
    nodes = {key: node for section in sections for key, node in section.items()}
    children: dict[str, list[str]] = {}
    for key, node in nodes.items():
        for parent in node.get("depends_on", {}).get("nodes", ()):
            children.setdefault(parent, []).append(key)
    return nodes, children


def _reads(node: dict[str, Any], fields: Sequence[str]) -> bool:
    code = node.get("compiled_code") or node.get("raw_code") or ""
    # A macro or Python can read columns that the text does not name.
    opaque = node.get("language") == "python" or (
        not node.get("compiled_code") and node.get("depends_on", {}).get("macros")
    )
    if opaque or not (fields and code) or _EVERY_COLUMN.search(code):
        return True
    names = (re.escape(field.partition("[]")[0]) for field in fields)
    return bool(re.search(rf"(?<!\w)(?:{'|'.join(names)})(?!\w)", code, re.IGNORECASE))


def _label(node: dict[str, Any]) -> str:
    exposure = node["resource_type"] == "exposure"
    return f"{node['name']} ({node.get('type', 'exposure')})" if exposure else str(node["name"])
