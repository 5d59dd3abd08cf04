"""Small changes to YAML text that leave every other byte as its owner wrote it.

Loading and dumping a document would re-indent and re-wrap it, so these functions splice text in
at the positions that the parser reports.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from driftdesk.engine.contract.load import compose

_PLAIN = re.compile(r"[^\W\d][\w./()+-]*( [\w./()+-]+)*")
# The words that YAML 1.1 tools would not read as text.
_KEYWORDS = {"true", "false", "null", "yes", "no", "on", "off", "y", "n"}


def render(value: Any) -> str:
    """Write a value as one line of YAML that is safe inside block and flow collections."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{render(k)}: {render(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(render, value)) + "]"
    if not isinstance(value, str):
        return re.sub(r"^(-?\d)e", r"\1.0e", json.dumps(value))  # YAML 1.1 reads 1e-09 as text.
    if _PLAIN.fullmatch(value) and value.lower() not in _KEYWORDS:
        return value
    escaped = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped)


def set_value(text: str, path: Sequence[str], value: Any) -> str:
    """Set the value at a path of keys, adding the keys that are missing."""
    node: Node = compose(text, "contract")
    for depth, key in enumerate(path):
        pair = _pair(node, key)
        if pair and depth < len(path) - 1 and isinstance(pair[1], MappingNode):
            node = pair[1]
            continue
        for inner in reversed(path[depth + 1 :]):
            value = {inner: value}
        if pair:
            return _replace(text, pair, render(value))
        entry = f"{render(key)}: {render(value)}"
        return _add(text, node, entry, after="source" if depth == 0 else "")
    return text


def append(text: str, path: Sequence[str], current: Sequence[str], item: str) -> str:
    """Add an item to the list at a path. `current` is the list's value now, if inherited too."""
    node: Node | None = compose(text, "contract")
    for key in path:
        pair = _pair(node, key)
        node = pair[1] if pair else None
    if not isinstance(node, SequenceNode):
        return set_value(text, path, [*current, item])
    return _add(text, node, render(item))


def _pair(node: Node | None, key: str) -> tuple[Node, Node] | None:
    pairs = node.value if isinstance(node, MappingNode) else []
    return next((pair for pair in pairs if pair[0].value == key), None)


def _replace(text: str, pair: tuple[Node, Node], rendered: str) -> str:
    key, value = pair
    colon = text.index(":", key.end_mark.index) + 1
    if isinstance(value, ScalarNode) and not value.value and not value.style:
        return f"{text[:colon]} {rendered}{text[colon:]}"
    same_line = value.start_mark.line == key.start_mark.line
    start = text[: value.start_mark.index] if same_line else text[:colon] + " "
    return start + rendered + text[_end(text, value) :]


def _add(text: str, collection: Node, entry: str, after: str = "") -> str:
    """Add an entry to a mapping or a list, after the key `after` or else at the end."""
    mapping = isinstance(collection, MappingNode)
    if not collection.value:
        closing = collection.end_mark.index - 1
        return text[:closing] + entry + text[closing:]
    last: Any = (after and _pair(collection, after)) or collection.value[-1]
    end = _end(text, last[1] if mapping else last)
    if getattr(collection, "flow_style", False):
        return f"{text[:end]}, {entry}{text[end:]}"
    first = (collection.value[0][0] if mapping else collection.value[0]).start_mark.index
    if not mapping:
        first = text.rindex("-", 0, first)
    indent = " " * (first - text.rfind("\n", 0, first) - 1)
    newline = "\r\n" if "\r\n" in text else "\n"
    end += len(re.split(r"\r?\n", text[end:], maxsplit=1)[0])
    return f"{text[:end]}{newline}{indent}{'' if mapping else '- '}{entry}{text[end:]}"


def _end(text: str, node: Node) -> int:
    """Return the index at which a node's own text ends.

    The parser's end mark for a block runs on past the comments that follow it.
    """
    if not isinstance(node, ScalarNode) and not getattr(node, "flow_style", False):
        last = node.value[-1]
        return _end(text, last[1] if isinstance(node, MappingNode) else last)
    return len(text[: node.end_mark.index].rstrip())
