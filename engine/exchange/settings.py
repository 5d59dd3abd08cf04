"""A contract as plain data, and plain data as YAML."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.contract.yaml_text import render

Settings: TypeAlias = dict[str, Any]


def settings_of(contract: Contract) -> Settings:
    """Return a contract as a person would write it: no defaults, and elements among the fields."""
    settings = contract.model_dump(mode="json", exclude_defaults=True)
    specs = settings["fields"] | settings.pop("elements", {})
    settings["fields"] = {name: specs[name] for name in contract.fields_and_elements}
    return {name: value for name, value in settings.items() if value != {}}


def contract_text(contract: Contract) -> str:
    settings = {"source": contract.source, "version": contract.version} | settings_of(contract)
    return yaml_of(settings, block_depth=2)


def yaml_of(data: Settings, block_depth: int = 100) -> str:
    """Write data as YAML, with anything deeper than `block_depth` on one line."""
    return "".join(line + "\n" for line in _lines(data, block_depth))


def _lines(data: Settings, depth: int) -> Iterator[str]:
    for key, value in data.items():
        if isinstance(value, dict) and value and depth > 1:
            yield f"{render(key)}:"
            yield from (f"  {line}" for line in _lines(value, depth - 1))
        elif isinstance(value, list) and value and all(isinstance(i, dict) and i for i in value):
            yield f"{render(key)}:"
            for item in value:
                for index, line in enumerate(_lines(item, depth - 1)):
                    yield f"  {' ' if index else '-'} {line}"
        else:
            yield f"{render(key)}: {render(value)}"


def patch_between(old: Settings, new: Settings) -> Settings:
    """Return the JSON merge patch (RFC 7386) from `old` to `new`. Null removes a setting."""
    patch: Settings = {name: None for name in old if name not in new}
    for name, value in new.items():
        if old.get(name) != value:
            nested = isinstance(value, dict) and isinstance(old.get(name), dict)
            patch[name] = patch_between(old[name], value) if nested else value
    return patch


def apply_patch(settings: Settings, patch: Settings) -> None:
    """Apply a JSON merge patch to the settings, in place."""
    for name, value in patch.items():
        if value is None:
            settings.pop(name, None)
        elif isinstance(value, dict) and isinstance(settings.get(name), dict):
            apply_patch(settings[name], value)
        else:
            settings[name] = value
