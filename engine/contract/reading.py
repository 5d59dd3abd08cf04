"""The settings that decide a field's values, as against the rules that those must pass."""

from collections.abc import Container, Iterable
from typing import Any, TypeVar

from driftdesk.engine.contract.model import Contract, FieldSpec
from driftdesk.engine.model.sections import Section

Settings = TypeVar("Settings", bound=Section)

_COLUMN = ("type", "precision", "scale", "unit", "sensitive")
_RULES = ("required", "nullable", "may_be_absent", "values", "min", "max", "pattern")
OF_FIELD = tuple(
    name
    for name in FieldSpec.model_fields
    if name not in (*_COLUMN, *_RULES, "description", "deprecated")
)
OF_FILE = ("csv", "sheet", "records", "schemas")
# Each entry of these is one more spelling that is understood, so two lists can be joined.
_SPELLINGS = ("aliases", "formats", "null_tokens", "skip_lines")


def spec_of(contract: Contract, field: str) -> FieldSpec:
    """Return a field's settings, with the null tokens that it inherits written out."""
    return contract.fields[field].model_copy(
        update={"null_tokens": contract.tokens_for_null(field)}
    )


def reading_of(spec: FieldSpec) -> dict[str, Any]:
    """Return the settings that decide how the field's text is read into values."""
    return {name: getattr(spec, name) for name in OF_FIELD}


def as_read(old: FieldSpec, column: FieldSpec) -> FieldSpec:
    """Return a field that reads values as `old` did, in the type of `column`, with no rules."""
    kept = reading_of(old) | {"may_be_empty": old.may_be_empty or None}
    return FieldSpec(type=column.type).model_copy(
        update=kept | {n: getattr(column, n) for n in _COLUMN}
    )


def extended(
    old: Settings, new: Settings, names: Iterable[str], replacing: Container[str] = ()
) -> Settings:
    """Return `new` with the named settings of `old` kept, except those in `replacing`.

    Lists of spellings and maps are joined. Any other setting that `old` had set keeps its value.
    """
    kept: dict[str, Any] = {}
    for name in names:
        before, now = getattr(old, name), getattr(new, name)
        if name in replacing or before == type(old).model_fields[name].default:
            continue
        if isinstance(before, Section) and isinstance(now, Section):
            inner = type(before).model_fields
            replaced = [setting for setting in inner if f"{name}.{setting}" in replacing]
            kept[name] = extended(before, now, inner, replaced)
        elif name in _SPELLINGS:
            kept[name] = now if {*before} <= {*now} else [*dict.fromkeys([*before, *now])]
        else:
            kept[name] = now | before if isinstance(before, dict) else before
    return new.model_copy(update=kept)
