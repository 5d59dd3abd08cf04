"""A contract from a model, a seed or a source table in one of dbt's property files."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from driftdesk.engine.exchange.draft import Draft, Node, source_name
from driftdesk.engine.model.errors import ContractError, suggest
from driftdesk.engine.model.sections import one_or_many
from driftdesk.engine.system.sql import ident, literal

SECTIONS = ("models", "sources", "seeds", "snapshots")
_TYPES = {
    "list": r".*\[\d*\]|array.*",
    "string": r"n?(var)?char.*|character.*|(tiny|medium|long)?text|string.*|uuid|bpchar",
    "integer": r"u?(tiny|small|medium|big|huge)?(int(eger|\d+)?|serial)( unsigned)?|long",
    "number": r"float.*|double.*|real",
    "decimal": r"(big)?(numeric|decimal).*|number.*",
    "boolean": r"bool(ean)?",
    "date": r"date",
    "timestamp": r"timestamp.*|datetime.*",
    "json": r"jsonb?|variant|object|super|(struct|map|record).*",
}
_WITH_ZONE = r"(timestamp_?l?tz|datetimeoffset|.* with (local )?time zone) ?(\(\d\))?"
_SQL = object()
_SENSITIVE = ("sensitive", "pii", "contains_pii")
_DENIALS = ("", "false", "no", "n", "off", "none", "0", "[]")


def read(document: Node, file: str, source: str | None, name: str | None) -> Draft:
    """Draft a contract from the table `name` of a dbt property file, or from its only table."""
    table = _latest_version(_chosen(document, file, name or source, exact=bool(name)))
    draft = Draft({"source": source or source_name(table["name"])})
    reader = _Reader(draft)
    meta = _meta(table)
    if table.get("description"):
        draft.settings["description"] = table["description"].strip()
    if isinstance(meta.get("owner"), str):
        draft.settings["owner"] = meta["owner"]
    for column in table.get("columns") or ():
        reader.add_column(column)
    for column in table.get("columns") or ():
        reader.add_rules(column, column["name"])
    reader.add_rules(table, None)
    reader.choose_key()
    if freshness := table.get("freshness") or (table.get("config") or {}).get("freshness"):
        draft.leave(table["name"], "freshness", freshness, "is closest to `freshness`")
    return draft


def _chosen(document: Node, file: str, name: str | None, exact: bool) -> Node:
    tables = {
        table["name"]: table
        for section in reversed(SECTIONS)
        for entry in document.get(section) or ()
        for table in (entry.get("tables") or () if section == "sources" else [entry])
    }
    if name in tables or (len(tables) == 1 and not exact):
        return dict(tables[name] if name in tables else next(iter(tables.values())))
    raise ContractError(f"Name one table of {file} with --table. {suggest(name or '', tables)}")


def _latest_version(model: Node) -> Node:
    """Return a versioned model as its latest version, with that one's settings and columns."""
    if not (versions := {str(entry.get("v")): entry for entry in model.get("versions") or ()}):
        return model
    highest = max(versions, key=lambda name: (len(name), name))
    version = versions.get(str(model.get("latest_version")), versions[highest])
    own = {column["name"]: column for column in version.get("columns") or () if "name" in column}
    picks: Node = next((entry for entry in version.get("columns") or () if "name" not in entry), {})
    included = picks.get("include", "all")
    shared = {
        column["name"]: column
        for column in model.get("columns") or ()
        if (included in ("all", "*") or column["name"] in included)
        and column["name"] not in picks.get("exclude", ())
    }
    return {**model, **version, "columns": [*(shared | own).values()]}


def _meta(node: Node) -> Node:
    return dict((node.get("meta") or {}) | ((node.get("config") or {}).get("meta") or {}))


def _is_sensitive(column: Node) -> bool:
    """Tell whether a column is marked as personal data. Any mark counts, such as `pii: email`."""
    tags = one_or_many(column.get("tags") or (column.get("config") or {}).get("tags") or [])
    marks = [*_meta(column).items(), *((tag, True) for tag in tags)]
    return any(
        str(name).lower() in _SENSITIVE and str(value).lower() not in _DENIALS
        for name, value in marks
    )


@dataclass(frozen=True)
class _Test:
    """A data test or a constraint."""

    kind: str
    arguments: Node
    column: str | None
    warns: bool
    where: str | None


def _tests(node: Node, column: str | None) -> Iterator[_Test]:
    for entry in (
        *(node.get("constraints") or ()),
        *(node.get("data_tests") or node.get("tests") or ()),
    ):
        if isinstance(entry, str):
            kind, given = entry, {}
        elif entry.keys() & {"type", "test_name"}:
            kind, given = entry.get("type") or entry["test_name"], entry
        else:
            kind, given = next(iter(entry.items()))
        given = given or {}
        flat = given | (given.get("arguments") or {}) | (given.get("config") or {})
        if flat.get("enabled", True):
            warns = str(flat.get("severity")).lower() == "warn"
            arguments = {k: v for k, v in flat.items() if k not in ("arguments", "config", "type")}
            yield _Test(
                kind, arguments, column or flat.get("column_name"), warns, flat.get("where")
            )


@dataclass
class _Reader:
    draft: Draft
    keys: list[list[str]] = field(default_factory=list)

    def add_column(self, column: Node) -> None:
        name = column["name"]
        given = str(column.get("data_type") or "").strip().lower()
        kind = next((k for k, pattern in _TYPES.items() if re.fullmatch(pattern, given)), None)
        spec = self.draft.add_field(name, kind or "string")
        sizes = [*map(int, re.findall(r"\d+", given.partition("(")[2]))]
        if not kind:
            why = "is not known" if given else "is missing"
            self.draft.leave(name, "data_type", given, f"{why}, so is read as string")
        elif kind == "decimal" and sizes:
            spec |= {"precision": sizes[0], "scale": sizes[1] if len(sizes) > 1 else 0}
        elif kind == "decimal":
            self.draft.guess_scale(name)
        elif kind == "string" and sizes:
            self.draft.constrain(name, "maxLength", sizes[0])
        elif kind == "timestamp" and not re.fullmatch(_WITH_ZONE, given):
            spec["timezone"] = "UTC"
        if column.get("description"):
            spec["description"] = column["description"].strip()
        if _is_sensitive(column):
            spec["sensitive"] = True

    def add_rules(self, node: Node, column: str | None) -> None:
        for test in _tests(node, column):
            for threshold in test.arguments.keys() & {"error_if", "warn_if"}:
                self.draft.leave(test.column or "table", threshold, test.arguments[threshold])
            if not self._add(test):
                self.draft.leave(test.column or "table", test.kind, test.arguments)

    def _add(self, test: _Test) -> bool:
        """Carry a test over to the draft, and return False if it has no equivalent."""
        fields = self.draft.settings.get("fields", {})
        given = test.arguments
        named = given.get("columns") or given.get("combination_of_columns") or [test.column]
        columns = [
            known_name
            for name in named
            for known_name in fields
            if known_name.lower() == str(name).lower()
        ]
        binding = not (test.warns or test.where)
        known = len(columns) == len(named)
        match test.kind.removeprefix("dbt_utils."):
            case _ if re.search(r"\{[{%]", str(given.get("values"))):
                return False  # Only dbt can render a template.
            case "check" | "expression_is_true" as kind:
                subject = ident(test.column) if test.column and kind != "check" else ""
                self._rule(test, f"{subject} {given['expression']}".strip())
            case _ if not known:
                return False
            case "not_null" | "primary_key" as kind if binding:
                for name in columns:
                    fields[name]["required"] = True
                if kind == "primary_key":
                    self.keys.insert(0, columns)
            case "not_null":
                self._rule(test, f"{ident(columns[0])} IS NOT NULL")
            case "unique" | "unique_combination_of_columns" if binding:
                self.keys.append(columns)
            case "accepted_values":
                self._accepted_values(test, columns[0], binding)
            case "accepted_range":
                self._range(test, columns[0], binding)
            case "relationships" | "foreign_key" if not test.where:
                return self._reference(test, columns)
            case _:
                return False
        return True

    def _rule(self, test: _Test, check: str) -> None:
        check = f"NOT ({test.where}) OR ({check})" if test.where else check
        name = test.arguments.get("name") or f"{test.column or 'row'}_{test.kind.split('.')[-1]}"
        rule = {"check": check, "on_fail": "warn" if test.warns else "quarantine"}
        self.draft.add_check("rules", source_name(name), rule)

    def _accepted_values(self, test: _Test, column: str, binding: bool) -> None:
        given = test.arguments["values"]
        # dbt pastes each value into SQL: between quotes, or with `quote: false` as it is.
        quote = "'" if test.arguments.get("quote", True) else ""
        pasted = [f"{quote}{value}{quote}" if isinstance(value, str) else value for value in given]
        values = [*map(_value_of, pasted)]
        if binding and _SQL not in values:
            self.draft.allow_only(column, values)
        else:
            terms = (
                literal(value) if isinstance(value, str) else str(text)
                for text, value in zip(pasted, values, strict=True)
            )
            self._rule(test, f"{ident(column)} IN ({', '.join(terms)})")

    def _range(self, test: _Test, column: str, binding: bool) -> None:
        equal = "=" if test.arguments.get("inclusive", True) else ""
        for end, keyword, sign in (("min", "minimum", ">"), ("max", "maximum", "<")):
            limit = test.arguments.get(f"{end}_value")
            if isinstance(limit, int | float) and binding and equal:
                self.draft.constrain(column, keyword, limit)
            elif limit is not None:  # Text is SQL here.
                self._rule(test, f"{ident(column)} {sign}{equal} {limit}")

    def _reference(self, test: _Test, columns: list[str]) -> bool:
        given = test.arguments
        # ref('customers'), source('shop', 'customers'), or the older `shop.customers (id)`.
        if quoted := re.findall(
            r"""['"]([^'"]+)['"]""", re.sub(r"v\w*=.*", "", given.get("to", ""))
        ):
            table, theirs = quoted[-1], given.get("to_columns") or [given.get("field")]
        elif found := re.search(r"(\w+)\W*\(([\w\s,]+)\)", given.get("expression", "")):
            table, theirs = found[1], [name.strip() for name in found[2].split(",")]
        else:
            return False
        if len(theirs) != len(columns) or not all(theirs):
            return False
        check = {
            "source": source_name(table),
            "match": dict(zip(columns, theirs, strict=True)),
            "cardinality": "many",  # dbt asks only that a match exists.
            "on_fail": "warn" if test.warns else "quarantine",
        }
        if check not in self.draft.settings.get("references", {}).values():
            self.draft.add_check("references", source_name(f"{columns[0]}_in_{table}"), check)
        return True

    def choose_key(self) -> None:
        """Take the primary key, or else the first unique columns, preferring those never null."""
        fields = self.draft.settings.get("fields", {})

        def nullable(key: list[str]) -> bool:
            return not all(fields[name].get("required") for name in key)

        for key in sorted(self.keys, key=nullable):
            if self.draft.settings.setdefault("key", key) != key:
                self.draft.leave(", ".join(key), "unique", True, "is a second key")
            elif nullable(key):
                self.draft.leave(
                    ", ".join(key), "unique", True, "takes two nulls for a repeat here"
                )


def _value_of(term: Any) -> Any:
    """Return the value of a constant in SQL, or `_SQL` for any other expression."""
    if not isinstance(term, str):
        return term
    if text := re.fullmatch(r"(?s)\s*'(.*)'\s*", term):
        return text[1].replace("''", "'")
    is_plain = re.fullmatch(r"(?i)\s*(-?(0|[1-9]\d*)(\.\d+)?|true|false|null)\s*", term)
    return json.loads(term.lower()) if is_plain else _SQL
