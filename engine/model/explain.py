"""Pydantic's errors, in words for the author of a contract or of driftdesk.toml."""

from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from driftdesk.engine.model.errors import suggest

_SYNONYMS = {
    "int": "integer",
    "bigint": "integer",
    "long": "integer",
    "float": "number",
    "double": "number",
    "text": "string",
    "str": "string",
    "varchar": "string",
    "datetime": "timestamp",
    "array": "list",
    "object": "json",
    "enum": "values",
    "regex": "pattern",
    "primary_key": "key",
    "columns": "fields",
}


def explain(error: ErrorDetails, root: type[BaseModel]) -> str:
    name, given = str(error["loc"][-1]), error["input"]
    match error["type"]:
        case "extra_forbidden":
            return f"unknown setting. {_hint(name, _settings_at(root, error['loc'][:-1]))}"
        case "missing":
            return f"`{name}` is missing. Add it."
        case "literal_error":
            choices = error["ctx"]["expected"].replace(" or ", ", ").split(", ")
            return f"{given!r} is not allowed. {_hint(str(given), [c[1:-1] for c in choices])}"
        case "value_error":
            return str(error["ctx"]["error"])
        case "model_type" if error["loc"][0] in ("fields", "elements"):
            return f"a field is a mapping. Write `{name}: {{type: {given or 'string'}}}`."
        case "model_type" | "dict_type":
            return "must be a mapping of names to settings."
        case "list_type":
            return "must be a list, such as [a, b]."
        case "bool_parsing" | "bool_type":
            return f"{given!r} is not allowed. Write true or false."
    return error["msg"].replace("Input should", "should") + "."


def _hint(word: str, known: list[str]) -> str:
    synonym = _SYNONYMS.get(word.lower(), word)
    return suggest(synonym if synonym in known else word, known)


def _settings_at(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    steps = iter(location)
    for step in steps:
        annotation = model.model_fields[str(step)].annotation
        if getattr(annotation, "__origin__", None) in (dict, list):
            next(steps, None)
        model = _model_in(annotation) or model
    return [name for name in model.model_fields if name != "elements"]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
