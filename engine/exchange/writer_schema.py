"""A producer's Avro or registry schema: as a contract, and compared with one."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from driftdesk.engine.contract.load import read_text
from driftdesk.engine.contract.model import EACH, NUMERIC, TEMPORAL, Contract, FieldSpec
from driftdesk.engine.exchange import json_schema
from driftdesk.engine.exchange.draft import Draft, source_name
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.errors import ContractError
from driftdesk.engine.model.fixes import Alias, Fix
from driftdesk.engine.model.report import Finding
from driftdesk.engine.read import avro_schema
from driftdesk.engine.read.avro_schema import Written
from driftdesk.engine.read.messages import WriterSchema

SUFFIX = ".avsc"


def from_file(path: Path) -> WriterSchema:
    return WriterSchema(text=read_text(path))


def draft_of(schema: WriterSchema, label: str, source: str | None = None) -> Draft:
    """Draft a contract from a schema. `label` is its file or its subject."""
    if schema.type not in ("AVRO", "JSON"):
        raise ContractError(
            f"{label} is {schema.type.title()}, which is not read. Use Avro or JSON."
        )
    try:
        *_, root = documents = schema.documents
        if schema.type == "JSON":
            return json_schema.read(root, source, label.removesuffix("-value"))
        written = avro_schema.fields_of(documents)
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ContractError(f"{label} is not a valid schema ({cause}). Correct it.") from None
    if not written:
        raise ContractError(f"{label} describes no fields. Give the schema of a record.")
    about = root if isinstance(root, dict) else {}
    name = about.get("name", "").rpartition(".")[2] or Path(label).stem
    draft = Draft({"source": source or source_name(name), "description": about.get("doc")})
    for name, settings in written.items():
        draft.add_field(name, settings["type"]).update(settings)
        if settings["type"] == "json":
            draft.leave(name, "type", "bytes, map, union or recursion", "is read as json")
        if "timezone" in settings:
            draft.leave(name, "type", "local-timestamp", "has no zone, so is taken for UTC")
    return draft


@lru_cache(64)
def _written(schema: str, label: str) -> Written:
    return dict(
        draft_of(WriterSchema.model_validate_json(schema), label).settings.get("fields", {})
    )


def written_by(schema: WriterSchema, label: str) -> Written:
    return _written(schema.model_dump_json(), label)


def _sent_as(contract: Contract, written: Written) -> dict[str, str]:
    """Map each of the contract's fields to its name in the schema, if the schema has it."""
    return {
        field: name
        for field, spec in contract.fields_and_elements.items()
        for name in (*spec.aliases, field)
        if name in written
    }


def _overlaps(name: str, others: Sequence[str], whole: Sequence[str]) -> bool:
    """Tell whether a path holds one of the `others`, or lies inside a value that is `whole`."""
    holds = any(other.startswith((f"{name}.", name + EACH)) for other in others)
    return holds or any(name.startswith((f"{outer}.", outer + EACH)) for outer in whole)


def _unmatched(contract: Contract, written: Written) -> tuple[list[str], list[str]]:
    """List the fields that only the contract has, and those that only the schema has."""
    specs, sent = contract.fields_and_elements, _sent_as(contract, written)
    opaque = [name for name, settings in written.items() if settings["type"] == "json"]
    whole = [name for name, spec in specs.items() if spec.type in ("json", "list")]
    known = {name for field, spec in specs.items() for name in (field, *spec.aliases)}
    return (
        [
            field
            for field in specs
            if field not in sent and not _overlaps(field, [*written], opaque)
        ],
        [name for name in written if name not in known and not _overlaps(name, [*specs], whole)],
    )


def _can_read(spec: FieldSpec, settings: dict[str, Any]) -> bool:
    """Tell whether a field can take values of the type that a schema gives."""
    kind = settings["type"]
    if spec.type in ("json", "unknown") or spec.map:
        return True
    if spec.type in NUMERIC:
        if spec.type == kind == "decimal":
            return bool(settings.get("scale", 0) <= (spec.scale or 0))
        fractions = kind in NUMERIC and spec.type != "integer"
        return kind == "integer" or fractions or (kind == "string" and bool(spec.number_format))
    if spec.type in TEMPORAL:
        return kind in (spec.type, "string") or (kind in NUMERIC and bool(spec.formats))
    return kind == spec.type or (spec.type == "string" and kind in TEMPORAL)


def _new_values(spec: FieldSpec, settings: dict[str, Any]) -> list[str]:
    allowed = [*spec.values, *spec.map] if spec.values else settings.get("values", ())
    return [value for value in settings.get("values", ()) if value not in allowed]


def _allows_null(settings: dict[str, Any]) -> bool:
    return not settings.get("required") and settings.get("nullable") is not False


def renames(contract: Contract, written: Written, before: Sequence[str] = ()) -> dict[str, str]:
    """Map each field that the schema has under a name that the contract lacks to that name.

    The schema's aliases say so. So does a lone new name, of the field's type, in the place that the
    field had among the names `before`.
    """
    gone, new = _unmatched(contract, written)
    specs = contract.fields
    found = {
        field: name
        for name in new
        for field in gone
        if field in specs and {field, *specs[field].aliases} & {*written[name].get("aliases", ())}
    }
    now = [name for name in written if EACH not in name]
    before = [name for name in before if EACH not in name]
    changed = [(old, name) for old, name in zip(before, now, strict=False) if old != name]
    if not found and len(changed) == 1:
        [(old, name)] = changed
        for field in (field for field in gone if field in specs and name in new):
            if old in (field, *specs[field].aliases) and _can_read(specs[field], written[name]):
                found[field] = name
    return found


def misfits(
    contract: Contract, written: Written, label: str, renamed: dict[str, str]
) -> Iterator[Finding]:
    """Find each way in which a record that follows the schema can break the contract."""
    causes, specs = catalogue.topics, contract.fields_and_elements
    for field, name in renamed.items():
        fix = Fix(edits=[Alias(field=field, name=name)])
        cause = causes.renamed_by_schema(label, field, name)
        yield catalogue.finding(cause, "renamed_field", "critical", fields=[field, name], fix=fix)
    for field in _unmatched(contract, written)[0]:
        if field not in renamed:
            needed = not specs[field].allows_absent or contract.consumers_of(field)
            cause = causes.not_in_schema(label, field)
            yield catalogue.finding(
                cause, "missing_field", "warn" if needed else "info", fields=[field]
            )
    for field, name in (_sent_as(contract, written) | renamed).items():
        spec, settings = specs[field], written[name]
        if not _can_read(spec, settings):
            types: list[str] = [settings["type"], spec.type]
            if settings["type"] == spec.type:
                types = [f"decimal of scale {n or 0}" for n in (settings.get("scale"), spec.scale)]
            cause = causes.other_type_in_schema(label, field, *types)
            yield catalogue.finding(cause, "type_change", "warn", fields=[field])
        elif values := _new_values(spec, settings):
            cause = causes.more_values_in_schema(label, field, values)
            yield catalogue.finding(cause, "new_value", "warn", fields=[field])
        if _allows_null(settings) and not spec.allows_null:
            cause = causes.null_in_schema(label, field)
            yield catalogue.finding(cause, "null_rate", "warn", fields=[field])


def changed_to_fit(contract: Contract, written: Written) -> Contract:
    """Return the next version that a schema calls for. It keeps all that a schema cannot say."""
    specs, (gone, new) = contract.fields_and_elements, _unmatched(contract, written)
    renamed, sent = renames(contract, written), _sent_as(contract, written)
    fields = {}
    for field in (field for field in specs if field not in gone or field in renamed):
        spec, own = specs[field], specs[field].model_dump(exclude_defaults=True)
        if settings := written.get((sent | renamed).get(field, "")):
            if not _can_read(spec, settings):
                own |= {name: settings.get(name) for name in ("type", "precision", "scale")}
            if values := _new_values(spec, settings):
                own["values"] = [*own["values"], *values]
            if _allows_null(settings) and not spec.allows_null:
                own |= {"required": False, "nullable": None}
        if field in renamed:
            own["aliases"] = [field, *spec.aliases]
        fields[renamed.get(field, field)] = own
    fields |= {name: written[name] for name in new if name not in fields}
    rest = contract.model_dump(exclude_defaults=True, exclude={"elements"})
    key = [renamed.get(field, field) for field in contract.key]
    return Contract.model_validate(
        rest | {"version": contract.version + 1, "key": key, "fields": fields}
    )
