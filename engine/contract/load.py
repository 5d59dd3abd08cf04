"""From YAML text to a Contract, with each mistake reported by file and line."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from driftdesk.engine.contract.coherence import (
    Location,
    Mistake,
    idle_checks,
    mistakes,
    pairing_mistakes,
)
from driftdesk.engine.contract.model import FORMAT, Contract
from driftdesk.engine.model.errors import ContractError
from driftdesk.engine.model.explain import explain

# These hold data, so `007`, `1.10` and `null` mean the text as written.
_VERBATIM = set(
    """
    values map aliases formats null_tokens key columns pattern skip_lines sheet records month_names
    """.split()
)
_MAX_NODES = 1_000_000


@dataclass(frozen=True)
class Document:
    """A contract with the text it was read from. The hash identifies the version."""

    contract: Contract
    text: str

    @property
    def hash(self) -> str:
        return text_hash(self.text)


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def read_text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise ContractError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ContractError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def load(path: Path) -> Document:
    """Read and check a contract's file."""
    document = load_in_use(path)
    refuse_idle_checks(document, path)
    return document


def load_in_use(path: Path) -> Document:
    """Read a workspace's contract, which may have a check that an earlier release let through."""
    return _coherent(read_text(path), str(path))


def refuse_idle_checks(document: Document, path: Path) -> None:
    """Raise a ContractError for a check that can never apply, by this contract or one beside it."""
    contract, file = document.contract, str(path)
    _refuse(idle_checks(contract), document.text, file)
    named = (getattr(check, "source", None) for check in contract.checks.values())
    for source in filter(None, dict.fromkeys(named)):
        if other := _beside(path, source):
            _refuse(pairing_mistakes(contract, other), document.text, file)


def _beside(path: Path, source: str) -> Contract | None:
    """A contract that is missing or broken is reported where it is used."""
    for suffix in (".yaml", ".yml"):
        with suppress(ContractError):
            return recorded(read_text(path.with_name(source + suffix))).contract
    return None


def parse(text: str, file: str = "contract") -> Document:
    """Parse and check a contract's text, or raise a ContractError with the file and the line."""
    document = _coherent(text, file)
    _refuse(idle_checks(document.contract), text, file)
    return document


@lru_cache(maxsize=256)
def _coherent(text: str, file: str) -> Document:
    contract = _modelled(compose(text, file), file)
    _refuse(mistakes(contract), text, file)
    return Document(contract, text)


def _refuse(found: Iterable[Mistake], text: str, file: str) -> None:
    for location, message in found:
        raise _located(compose(text, file), file, location, message)


@lru_cache(maxsize=256)
def recorded(text: str) -> Document:
    """Parse a text that was checked when it was recorded, perhaps by a more lenient release."""
    return Document(_modelled(compose(text, "contract"), "contract"), text)


def _modelled(root: MappingNode, file: str) -> Contract:
    try:
        return Contract.model_validate(_migrate(to_data(root, file), file))
    except ValidationError as error:
        # A misspelt key also makes the right one go missing: the misspelling is the news.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise _located(root, file, first["loc"], explain(first, Contract)) from None


def _migrate(data: dict[str, Any], file: str) -> dict[str, Any]:
    """Bring the data to the current contract format, and refuse a newer format.

    A migration from each older format belongs here.
    """
    found = data.get("format", FORMAT)
    if isinstance(found, int) and found > FORMAT:
        raise ContractError(
            f"{file} is in contract format {found}, and this driftdesk reads up to {FORMAT}."
            " Upgrade driftdesk."
        )
    return data


def compose(text: str, file: str) -> MappingNode:
    """Parse YAML text into a tree of nodes that know their positions."""
    try:
        root = YAML(typ="safe", pure=True).compose(text)
    except (YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise ContractError(
            f"{file}:{mark.line + 1 if mark else 1}: not valid YAML: {problem}."
            " Check the indentation, and quote values with : # % or brackets."
        ) from None
    if not isinstance(root, MappingNode):
        raise ContractError(f"{file}:1: a contract is a mapping with `source` and `fields`.")
    return root


def to_data(root: MappingNode, file: str) -> dict[str, Any]:
    """Convert a tree of YAML nodes into plain dicts, lists and values."""
    visited = count()

    def convert(node: Node, verbatim: bool, depth: int) -> Any:
        if next(visited) > _MAX_NODES or depth > 50:
            raise ContractError(f"{file}: its YAML aliases expand without bound. Write them out.")
        if isinstance(node, ScalarNode):
            if re.search("[\ud800-\udfff]", node.value):
                return _joined_surrogates(node, file)
            return node.value if verbatim and (node.value or node.style) else _scalar(node)
        if isinstance(node, SequenceNode):
            return [convert(item, verbatim, depth + 1) for item in node.value]
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            place = f"{file}:{key.start_mark.line + 1}"
            if not isinstance(key, ScalarNode):
                raise ContractError(f"{place}: a key must be plain text. Quote it.")
            if key.value in own:
                raise ContractError(f"{place}: {key.value!r} appears twice. Keep one.")
            data = key.value in _VERBATIM and (key.value == "map" or value.id != "mapping")
            converted = convert(value, verbatim or data, depth + 1)
            if str(key.tag).endswith(":merge") and isinstance(converted, dict):
                merged |= converted
            elif converted is not None or depth == 1:
                own[key.value] = converted
        return merged | own

    return dict(convert(root, False, 0))


def _joined_surrogates(node: ScalarNode, file: str) -> str:
    """Join the pairs of escapes that JSON writes for a character such as an emoji.

    One alone is refused: it is not text, and no query could hold it.
    """
    try:
        return str(node.value.encode("utf-16", "surrogatepass").decode("utf-16"))
    except UnicodeError:
        place = f"{file}:{node.start_mark.line + 1}"
        raise ContractError(f"{place}: an escape is half a character. Remove it.") from None


def _scalar(node: ScalarNode) -> Any:
    kind, text = str(node.tag).rsplit(":", 1)[-1], node.value
    if kind == "null":
        return None
    if kind == "bool":
        return text.lower() in ("true", "yes", "y", "on")  # All but the first are YAML 1.1.
    try:
        if kind == "int":
            return int(text)
        # A float cannot hold a longer limit exactly.
        return float(text) if kind == "float" and len(text) <= 16 else text
    except ValueError:
        return text


def _located(root: Node, file: str, location: Location, message: str) -> ContractError:
    """Build an error that gives the file, the line and the path of the setting at `location`."""
    node = root
    line = root.start_mark.line
    steps = []
    if location[:1] == ("elements",) and location[1:]:
        location = ("fields", *location[1:])
    for step in location:
        if isinstance(node, MappingNode):
            pair = next((pair for pair in node.value if pair[0].value == step), None)
            if pair:
                node, line = pair[1], pair[0].start_mark.line
                steps.append(str(step))
        elif isinstance(node, SequenceNode) and isinstance(step, int):
            node = node.value[step]
            line = node.start_mark.line
    where = f"{'.'.join(steps)}: " if steps else ""
    return ContractError(f"{file}:{line + 1}: {where}{message}")
