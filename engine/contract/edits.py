"""Applying an operator's edits to a contract's text."""

import difflib
import re
from collections.abc import Sequence
from typing import Any

from driftdesk.engine.contract import yaml_text
from driftdesk.engine.contract.load import Document, compose, parse, to_data
from driftdesk.engine.contract.model import Contract, FieldSpec
from driftdesk.engine.model.errors import ContractError, suggest
from driftdesk.engine.model.fixes import (
    Adopt,
    Alias,
    AllowFormat,
    AllowNullToken,
    Approve,
    Edit,
    MapValue,
    SetKey,
    SetOption,
)
from driftdesk.engine.model.sentence import MASK
from driftdesk.engine.model.wording import listed


def apply(document: Document, edits: Sequence[Edit], file: str) -> Document:
    """Apply the edits and return the next version, or `document` if all are already in effect."""
    edited = document
    for step in _grouped(edits):
        if not all(in_effect(edited.contract, edit) for edit in step):
            edited = _apply_step(edited, step, file)
    return document if edited is document else next_version(document, edited.text, file)


def next_version(current: Document, text: str, file: str) -> Document:
    """Parse `text` as the version after `current`, raising its version number if need be."""
    if parse(text, file).contract.version <= current.contract.version:
        text = yaml_text.set_value(text, ["version"], current.contract.version + 1)
    return parse(text, file)


def diff(old: str, new: str, file: str) -> str:
    """Return a unified diff in the form that `git apply` takes."""
    lines = difflib.unified_diff(
        old.splitlines(keepends=True), new.splitlines(keepends=True), f"a/{file}", f"b/{file}"
    )
    ending = "\n\\ No newline at end of file\n"
    return "".join(line if line.endswith("\n") else line + ending for line in lines)


def in_effect(contract: Contract, edit: Edit) -> bool:
    """Say whether the contract already has what the edit would set."""
    if isinstance(edit, SetKey):
        return contract.key == edit.fields
    spec = contract.fields_and_elements.get(edit.field or "")
    if isinstance(edit, SetOption):
        value: Any = spec if edit.field else contract
        for name in edit.setting.split("."):
            value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
        return bool(value == edit.value)
    if spec is None:
        return False
    match edit:
        case Approve():
            return spec.values is not None and set(edit.values) <= set(spec.values)
        case MapValue():
            return spec.map.get(edit.value) == edit.to
        case Alias():
            return edit.name in spec.aliases
        case AllowFormat():
            return edit.format in spec.formats
        case AllowNullToken():
            return edit.token in contract.tokens_for_null(edit.field)
        case Adopt():
            return all(getattr(spec, name, None) == v for name, v in edit.settings.items())


def _grouped(edits: Sequence[Edit]) -> list[list[Edit]]:
    """Group the edits into steps, each of which must leave a valid contract.

    Settings of one field go together, as `type: decimal` is valid only with its `scale`.
    """
    steps: list[list[Edit]] = []
    for edit in edits:
        last = steps[-1][-1] if steps else None
        if isinstance(edit, SetOption) and isinstance(last, SetOption) and edit.field == last.field:
            same = [e for e in steps[-1] if isinstance(e, SetOption) and e.setting == edit.setting]
            steps[-1] = [earlier for earlier in steps[-1] if earlier not in same] + [edit]
        else:
            steps.append([edit])
    return steps


def _apply_step(document: Document, step: list[Edit], file: str) -> Document:
    """Apply one group of edits, and refuse it if it also changed another field."""
    text = document.text
    described = listed([edit.describe() for edit in step])
    for edit in step:
        if not in_effect(document.contract, edit):
            text = _edited_text(text, document.contract, edit)
    try:
        edited = parse(text, file)
    except ContractError as error:
        reason = str(error).removeprefix(file).split(": ", 1)[-1]
        raise ContractError(f"Cannot {described}: {reason}") from None
    field = getattr(step[0], "field", None)
    before, after = (to_data(compose(t, file), file)["fields"] for t in (document.text, text))
    changed_others = any(after.get(name) != spec for name, spec in before.items() if name != field)
    if changed_others or not all(in_effect(edited.contract, edit) for edit in step):
        raise ContractError(
            f"Cannot {described} safely, as {file} shares that part through a YAML anchor"
            " or spells it unusually. Edit the file by hand."
        )
    return edited


def _edited_text(text: str, contract: Contract, edit: Edit) -> str:
    if isinstance(edit, SetKey):
        return yaml_text.set_value(text, ["key"], edit.fields)
    if edit.field is None:
        assert isinstance(edit, SetOption)
        return yaml_text.set_value(text, edit.setting.split("."), edit.value)
    path = ["fields", edit.field]
    if isinstance(edit, Adopt):
        if edit.field in contract.fields:
            raise ContractError(f"{contract.source} already has the field {edit.field!r}.")
        return yaml_text.set_value(text, path, edit.settings)
    spec = field_spec(contract, edit.field)
    match edit:
        case Approve():
            return _approve(text, edit, spec)
        case MapValue():
            return yaml_text.set_value(text, [*path, "map", edit.value], edit.to)
        case Alias():
            return yaml_text.append(text, [*path, "aliases"], spec.aliases, edit.name)
        case AllowFormat():
            return yaml_text.append(text, [*path, "formats"], spec.formats, edit.format)
        case AllowNullToken():
            current = contract.tokens_for_null(edit.field)
            return yaml_text.append(text, [*path, "null_tokens"], current, edit.token)
        case SetOption():
            return yaml_text.set_value(text, [*path, *edit.setting.split(".")], edit.value)


def _approve(text: str, edit: Approve, spec: FieldSpec) -> str:
    if spec.values is None:
        raise ContractError(
            f"{edit.field} has no list of values, so there is nothing to approve into."
            " The batch's report says which rule its rows break."
        )
    values = list(spec.values)
    for value in edit.values:
        if value not in values:
            text = yaml_text.append(text, ["fields", edit.field, "values"], values, value)
            values.append(value)
    return text


def field_spec(contract: Contract, name: str) -> FieldSpec:
    """Return the named field or element, or raise a ContractError that suggests a near name."""
    specs = contract.fields_and_elements
    if name not in specs:
        raise ContractError(f"{contract.source} has no field {name!r}. {suggest(name, specs)}")
    return specs[name]


def without_secrets(text: str, *versions: Contract) -> str:
    """Mask, in a contract's text or diff, the values that it lists for sensitive fields."""
    sensitive = set().union(*(contract.sensitive_fields for contract in versions))
    values: set[str] = set()
    for contract in versions:
        for name, spec in contract.fields_and_elements.items():
            if name in sensitive:
                values.update(spec.values or (), spec.map, spec.map.values())
    values.discard("")
    either = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)(?:{either})(?!\w)", MASK, text) if values else text


def shown_diff(old: Document, new: Document, file: str) -> str:
    """Return the diff between two versions, with sensitive values masked."""
    return without_secrets(diff(old.text, new.text, file), old.contract, new.contract)
