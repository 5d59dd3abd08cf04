"""A published source as an entry of dbt's `sources.yml`, with its promises as data tests."""

import re
from functools import cache
from urllib.parse import unquote

from driftdesk.engine.contract.model import Contract, FieldSpec
from driftdesk.engine.exchange.settings import Settings, yaml_of
from driftdesk.engine.model.urls import is_url, split_options, storable
from driftdesk.engine.system import sql
from driftdesk.engine.system.postgres import is_postgres
from driftdesk.engine.system.sql import literal

_TYPES = {"VARCHAR": "text", "DOUBLE": "double precision"}


def sources_yaml(contract: Contract, destination: str = "") -> str:
    """Write dbt's `sources.yml` for a source that is published to `destination`.

    Every folder gives the same result.
    """
    table: Settings = {"name": contract.source} | _described(contract.description)
    if not _is_plain(contract.source):
        table["quoting"] = {"identifier": True}
    source: Settings = {"name": "driftdesk", "database": "catalog", "schema": "landing"}
    if contract.snapshot and not is_url(destination):
        source["schema"] = "current"
        source["quoting"] = {"schema": True}
    address, options = split_options(storable(destination))
    if is_postgres(destination):
        # With no database in the URL, it is the one that dbt's own profile names.
        source["database"] = unquote(options.get("dbname") or "".join(address.split("/", 3)[3:]))
        if not source["database"]:
            del source["database"]
        source["schema"] = unquote(options.get("schema", "landing"))
        if contract.snapshot:
            table["identifier"] = f"{contract.source}_current"
    elif is_url(destination):
        location = literal(f"{address.rstrip('/')}/{contract.source}")
        table["config"] = {"meta": {"external_location": f"delta_scan({location})"}}
    table["columns"] = [_column(contract, name, spec) for name, spec in contract.fields.items()]
    return yaml_of({"version": 2, "sources": [source | {"tables": [table]}]})


def _column(contract: Contract, name: str, spec: FieldSpec) -> Settings:
    column: Settings = {"name": name, "data_type": _TYPES.get(spec.sql_type, spec.sql_type.lower())}
    column |= _described(spec.description)
    if not _is_plain(name):
        column["quote"] = True
    if spec.sensitive:
        column["config"] = {"meta": {"sensitive": True}}
    tests: list[Settings] = []
    if not (spec.allows_null or spec.allows_absent):
        tests.append({"test_name": "not_null"})
    if contract.key == [name] and contract.key_scope == "source":
        tests.append({"test_name": "unique"})
    # dbt renders each value as a template, and puts it between quotes as it is.
    if spec.values and not spec.sensitive and not re.search(r"['{]", "".join(spec.values)):
        tests.append({"test_name": "accepted_values", "arguments": {"values": spec.values}})
    if tests:
        column["data_tests"] = tests
    return column


def _is_plain(name: str) -> bool:
    return bool(re.fullmatch(r"[a-z_][a-z0-9_]*", name)) and name not in _reserved()


def _described(text: str | None) -> Settings:
    if not text:
        return {}
    if re.search(r"\{[{%#]", text):  # dbt would render it as a template.
        text = f"{{% raw %}}{text}{{% endraw %}}"
    return {"description": text}


@cache
def _reserved() -> set[str]:
    with sql.scratch() as db:
        query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
        return {"user", *sql.column(db, query)}
