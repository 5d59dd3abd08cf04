"""Importing and exporting contracts, from and to files."""

import json
import re
from pathlib import Path
from typing import Any

from driftdesk.engine.contract.load import compose, parse, read_text, to_data
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.exchange import (
    dbt_import,
    json_schema,
    odcs_import,
    pydantic_model,
    writer_schema,
)
from driftdesk.engine.exchange.draft import Imported, source_name
from driftdesk.engine.exchange.odcs_export import Release, document_of
from driftdesk.engine.exchange.settings import yaml_of
from driftdesk.engine.inputs.registry import Registry
from driftdesk.engine.model.errors import ContractError
from driftdesk.engine.model.kafka import Kafka


def export_odcs(contract: Contract, release: Release = "3.1") -> str:
    return yaml_of(document_of(contract, release))


def import_contract(path: Path, source: str | None = None, table: str | None = None) -> Imported:
    """Import a contract from ODCS, JSON Schema, Avro, dbt's properties, or a `FILE.py:MODEL`."""
    if python := re.fullmatch(r"(.*\.py)(?::(\w+))?", str(path)):
        return pydantic_model.read(Path(python[1]), python[2] or table, source).finish(str(path))
    if path.suffix == writer_schema.SUFFIX:
        schema = writer_schema.from_file(path)
        return writer_schema.draft_of(schema, str(path), source).finish(str(path))
    document = _document(path)
    file = str(path)
    try:
        if document.get("kind") == "DataContract" or "apiVersion" in document:
            draft = odcs_import.read(document, file, source, table)
        elif document.keys() & {"properties", "$schema", "$ref", "allOf", "items"}:
            draft = json_schema.read(document, source, path.name.partition(".")[0])
        elif any(isinstance(document.get(section), list) for section in dbt_import.SECTIONS):
            draft = dbt_import.read(_document(path, as_dbt=True), file, source, table)
        else:
            raise ContractError(
                f"{file} is neither an ODCS contract nor a JSON Schema, nor dbt's schema.yml."
                " To draft a contract from data, use driftdesk infer."
            )
        return draft.finish(file)
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        # The importers trust the shape that each standard prescribes.
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ContractError(
            f"{file} does not follow its standard ({cause.splitlines()[0]})."
            " Validate it against the standard's schema."
        ) from None


def import_subject(subject: str, registry: str, settings: Kafka, source: str | None) -> Imported:
    """Import a contract from the latest schema of a subject in a registry."""
    schema = Registry(registry, settings).by_subject(subject)
    source = source or source_name(subject.removesuffix("-value"))
    return writer_schema.draft_of(schema, subject, source).finish(subject)


def contract_from_schema(path: Path, base: Contract | None) -> Contract:
    """Return an Avro schema as a contract of its own, or as the version after `base`."""
    if not base:
        return parse(import_contract(path).text, str(path)).contract
    written = writer_schema.written_by(writer_schema.from_file(path), str(path))
    return writer_schema.changed_to_fit(base, written)


def _document(path: Path, *, as_dbt: bool = False) -> dict[str, Any]:
    """Read JSON or YAML. dbt reads YAML 1.1, in which `yes` is true, but `y` is only a letter."""
    from ruamel.yaml import YAML
    from ruamel.yaml.constructor import SafeConstructor
    from ruamel.yaml.error import YAMLError

    class Constructor(SafeConstructor):
        def boolean(self, node: Any) -> Any:
            return node.value if len(node.value) == 1 else self.construct_yaml_bool(node)

    Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)
    Constructor.add_constructor("tag:yaml.org,2002:bool", Constructor.boolean)
    text = read_text(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        to_data(compose(text, str(path)), str(path))  # Reports a mistake by its line.
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = Constructor
        yaml.version = (1, 1) if as_dbt else None
        try:
            document = yaml.load(text)
        except YAMLError as error:
            problem = str(error).splitlines()[0]
            raise ContractError(f"{path}: not plain YAML: {problem}. Remove its tags.") from None
    return document if isinstance(document, dict) else {}
