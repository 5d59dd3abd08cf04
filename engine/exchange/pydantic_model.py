"""A contract from a Pydantic model: its JSON Schema, and what that leaves out."""

import importlib
import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic.json_schema import GenerateJsonSchema

from driftdesk.engine.exchange import json_schema
from driftdesk.engine.exchange.draft import Draft, Node
from driftdesk.engine.exchange.json_schema import DECIMAL, SETTINGS
from driftdesk.engine.model.errors import ContractError, suggest

_LIMITS = {
    "ge": "minimum",
    "le": "maximum",
    "gt": "exclusiveMinimum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}


def read(path: Path, name: str | None, source: str | None) -> Draft:
    """Draft a contract from a Pydantic model. This imports its file, and so runs it."""
    model = _model(path, name)
    generator = _Generator()
    try:
        model.model_rebuild()
        schema = generator.generate(model.__pydantic_core_schema__)
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise ContractError(f"{path}: {model.__name__} has no JSON Schema: {reason}") from None
    draft = json_schema.read(schema, source, model.__name__, exact=True)
    for function in dict.fromkeys(generator.validators):
        draft.leave(model.__name__, "validator", function, "is Python code")
    return draft


def _model(path: Path, name: str | None) -> type[BaseModel]:
    if not path.is_file():
        raise ContractError(f"There is no file {path}. Check the path.")
    root = path.resolve().parent
    names = [path.stem]
    while (root / "__init__.py").exists():
        names.insert(0, root.name)
        root = root.parent
    sys.path.insert(0, str(root))
    try:
        module = importlib.import_module(".".join(names))
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise ContractError(
            f"{path} failed to run ({type(error).__name__}: {reason}). Install what it imports"
            " beside driftdesk, or import the model's model_json_schema() as a file."
        ) from None
    finally:
        sys.path.remove(str(root))
    if Path(module.__file__ or "").resolve() != path.resolve():
        raise ContractError(f"{path} has the name of a module that is in use. Rename it.")
    models = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, BaseModel) and value.model_fields
        if value is not RootModel
    }
    if name in models or (not name and len(models) == 1):
        return models[name or next(iter(models))]
    raise ContractError(f"Name a model of {path}, as {path}:NAME. {suggest(name or '', models)}")


class _Generator(GenerateJsonSchema):
    def __init__(self) -> None:
        super().__init__()
        self.validators: list[str] = []

    def generate_inner(self, schema: Any) -> Node:
        function = schema.get("function")
        function = function.get("function") if isinstance(function, dict) else function
        if function and not (getattr(function, "__module__", None) or "").startswith("pydantic"):
            self.validators.append(getattr(function, "__name__", type(function).__name__))
        return super().generate_inner(schema)

    def decimal_schema(self, schema: Any) -> Node:
        digits = {"precision": schema.get("max_digits"), "scale": schema.get("decimal_places")}
        if digits["scale"] is None:  # The digits may then be on either side of the point.
            digits = {}
        settings = DECIMAL | {k: v for k, v in digits.items() if v is not None}
        return {"type": "number", SETTINGS: settings} | _limits(schema, _number)

    def date_schema(self, schema: Any) -> Node:
        return super().date_schema(schema) | _limits(schema, str)

    def datetime_schema(self, schema: Any) -> Node:
        aware = schema.get("tz_constraint") not in (None, "naive")
        settings = {} if aware else {SETTINGS: {"formats": [], "timezone": "UTC"}}
        return super().datetime_schema(schema) | settings | _limits(schema, str)


def _limits(schema: Node, convert: Any) -> Node:
    return {keyword: convert(schema[key]) for key, keyword in _LIMITS.items() if key in schema}


def _number(limit: Any) -> int | float:
    return int(limit) if limit == int(limit) else float(limit)
