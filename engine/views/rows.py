"""Browsing the rows that did not land, a page at a time."""

import json
from collections.abc import Iterator, Set
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from driftdesk.engine.contract import expression, paths
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.compile import Verdict
from driftdesk.engine.gate.matching import match_columns
from driftdesk.engine.gate.run import Gate, Part, raw_records, validate
from driftdesk.engine.ledger import batches, contracts, moves, reports
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Selection
from driftdesk.engine.model.report import CHECK_RULE, State
from driftdesk.engine.model.sentence import MASK
from driftdesk.engine.model.values import Value
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import quarantine
from driftdesk.engine.tables.selection import condition
from driftdesk.engine.views.masking import is_sensitive, outermost, sensitive_fields
from driftdesk.engine.views.row_filter import matching_rows

_VALUES_PER_RULE = 12


class Reason(Value):
    """One rule that a row breaks."""

    field: str | None
    rule: str
    value: str | None
    message: str


class ReasonGroup(Value):
    """The quarantined rows that share a reason. A rule broken by many values is one group."""

    field: str | None
    rule: str
    value: str | None
    distinct: int
    message: str
    rows: int
    batches: int

    @property
    def selection(self) -> Selection:
        value = None if self.value == MASK else self.value
        return Selection(field=self.field, rule=self.rule, value=value)


class Record(Value):
    """One row as it arrived, with the rules that it breaks."""

    batch: str
    row: int
    payload: str
    cells: dict[str, str] = Field(default={})
    """The payload by field, to show beside the reasons. Empty for a malformed record."""
    reasons: list[Reason] = Field(default=[])
    checked: list[str] = Field(default=[], exclude=True)
    """The fields that its broken row rules read."""


class Page(Value):
    total: int
    offset: int
    records: list[Record]


def searched(store: Store, db: sql.Connection, source: str, selection: Selection) -> Selection:
    """Narrow a selection's search to the rows in which the text can be seen once masked."""
    contract = contracts.head(db, source) if selection.search else None
    if not (contract and (sensitive := sensitive_fields(store, source, db))):
        return selection
    where = condition(db, source, selection)
    found = sql.rows(
        db, f"SELECT _batch, _row, payload FROM {quarantine(db, source)} WHERE {where}"
    )
    text = selection.search or ""
    return selection.but(
        rows=[
            (batch, row)
            for batch, row, payload in found
            if _shows(contract, sensitive, payload, text)
        ]
    )


def _shows(contract: Contract, sensitive: Set[str], payload: str, text: str) -> bool:
    cells = _masked_cells(contract, sensitive, _cells(payload))
    return text.lower() in json.dumps(cells, ensure_ascii=False, separators=(",", ":")).lower()


def _masked_cells(contract: Contract, sensitive: Set[str], cells: dict[str, str]) -> dict[str, str]:
    """Hide the sensitive cells, and all unknown ones if a sensitive field is absent."""
    matched = match_columns(contract, cells, header=True)
    known = {name for names in matched.values() for name in names}
    lacking = any(spec.sensitive and not matched[name] for name, spec in contract.fields.items())
    hidden = {n for n in cells if is_sensitive(n, sensitive) or (lacking and n not in known)}
    return {outermost(n, sensitive): MASK if n in hidden else value for n, value in cells.items()}


def reason_groups(store: Store, source: str, selection: Selection) -> list[ReasonGroup]:
    """Group the selected quarantined rows by field, rule and value, largest first."""
    with store.query() as db:
        sensitive = sensitive_fields(store, source, db)
        selection = searched(store, db, source, selection)
        found = _reason_counts(db, source, selection) if contracts.head_hash(db, source) else []
    groups: dict[object, dict[str, Any]] = {}
    for group in found:
        if group["value"] is not None and is_sensitive(group["field"], sensitive):
            group["value"] = MASK
        same = groups.setdefault((group["field"], group["rule"], group["value"]), group)
        if same is not group:
            same["rows"], same["distinct"] = same["rows"] + group["rows"], same["distinct"] + 1
    return [ReasonGroup(**group) for group in groups.values()]


def _reason_counts(db: sql.Connection, source: str, selection: Selection) -> list[dict[str, Any]]:
    return sql.records(
        db,
        f"""WITH each AS MATERIALIZED (
            SELECT r.field, r.rule, CASE WHEN NOT prefix(r.rule, 'rule:') THEN r.value END AS value,
                _batch, min(r.message) AS message, count(*) AS n
            FROM (SELECT _batch, unnest(reasons) AS r FROM {quarantine(db, source)}
                WHERE {condition(db, source, selection)}) GROUP BY ALL),
        spread AS (SELECT field, rule, count(DISTINCT value) AS kinds FROM each GROUP BY ALL)
        SELECT each.field, each.rule, CASE WHEN kinds <= {_VALUES_PER_RULE} THEN value END AS value,
            CASE WHEN kinds <= {_VALUES_PER_RULE} THEN 1 ELSE kinds END AS "distinct",
            if(bool_and(each.rule = 'malformed') AND count(DISTINCT message) > 1,
                count(DISTINCT message) || ' reasons, such as: ' || mode(message ORDER BY message),
                min(message)) AS message,
            sum(n) AS rows, count(DISTINCT _batch) AS batches
        FROM each JOIN spread ON each.field IS NOT DISTINCT FROM spread.field
            AND each.rule = spread.rule
        GROUP BY ALL ORDER BY rows DESC, 1, 2, 3 LIMIT 500""",
    )


def quarantined(store: Store, source: str, selection: Selection, offset: int, limit: int) -> Page:
    """Read one page of the selected quarantined rows, newest batch first."""
    with store.query() as db:
        sensitive = sensitive_fields(store, source, db)
        if not contracts.head_hash(db, source):
            return Page(total=0, offset=offset, records=[])
        selection = searched(store, db, source, selection)
        table, order = quarantine(db, source), "ORDER BY _batch DESC, _row"
        chosen = f"FROM {table} WHERE {condition(db, source, selection)}"
        # The page is chosen first, so that only its own payloads are read.
        page = sql.rows(
            db, f"SELECT _batch, _row {chosen} {order} LIMIT {limit:d} OFFSET {offset:d}"
        )
        these = condition(db, source, Selection(rows=page))
        found = sql.rows(
            db, f"SELECT _batch, _row, payload, reasons FROM {table} WHERE {these} {order}"
        )
        total, contract = sql.scalar(db, f"SELECT count(*) {chosen}"), contracts.head(db, source)
    assert contract is not None
    records = [record_of(contract, sensitive, *row) for row in found]
    return Page(total=total, offset=offset, records=records)


@dataclass(frozen=True)
class ChosenRows:
    """Some of a batch's rows, and how to read them again from its file."""

    batch: str
    reading: tuple[Gate, list[Part]]
    sensitive: Set[str]
    every: moves.RowNumbers
    """All that are in the state that was asked for."""
    rows: moves.RowNumbers
    broken: dict[str, moves.RowNumbers]
    """By the contract's rule."""

    def records(self, db: sql.Connection, rows: moves.RowNumbers) -> list[Record]:
        contract, table = self.reading[0].contract, raw_records(db, *self.reading, np.sort(rows))
        return [
            record_of(
                contract,
                self.sensitive,
                self.batch,
                row,
                text,
                _reasons(contract, self.broken, row),
            )
            for row, text in sql.rows(db, f"SELECT _row, _payload FROM {table} ORDER BY _row")
        ]


@contextmanager
def chosen_rows(
    store: Store,
    db: sql.Connection,
    name: str,
    state: State,
    search: str | None = None,
    where: str = "",
) -> Iterator[ChosenRows]:
    """Choose a batch's rows by state, search and expression, to read inside the block.

    `db` is a session, which has the warehouse only while the ledger is read.
    """
    from driftdesk.engine.monitor.audit import landed_now

    with store.reading(db):
        batch = batches.get(db, name)
        sensitive = sensitive_fields(store, batch.source, db)
        rows = moves.states(db, batch.batch).rows_in(state)
        stored, head = reports.record(db, batch), contracts.head(db, batch.source)
        contract = contracts.by_hash(db, stored.contract)
    gate = Gate(contract, list(stored.repairs.values()), store.settings.limits)
    with (
        landed_now(store, db, batch, contract, state)
        if batch.observed
        else nullcontext((store.unchecked_parts(batch), rows))
    ) as (parts, every):
        reading, rows = (gate, parts), every
        if where:
            rows = matching_rows(db, reading, rows, where, head or contract, sensitive)
        if search:
            rows = _showing(db, reading, rows, search, sensitive)
        ruled = any(finding.kind == "broken_rule" for finding in stored.report.findings)
        broken = _broken_rules(db, gate, parts, rows) if ruled else {}
        yield ChosenRows(batch.batch, reading, sensitive, every, rows, broken)


def _showing(
    db: sql.Connection,
    reading: tuple[Gate, list[Part]],
    rows: moves.RowNumbers,
    search: str,
    sensitive: Set[str],
) -> moves.RowNumbers:
    table = raw_records(db, *reading, rows)
    chosen = f"FROM {table} WHERE contains(lower(_payload), lower({sql.literal(search)}))"
    if not sensitive:
        return moves.numbers(db, f"SELECT _row {chosen}")
    found = sql.rows(db, f"SELECT _row, _payload {chosen}")
    seen = [row for row, text in found if _shows(reading[0].contract, sensitive, text, search)]
    return rows[np.isin(rows, seen)]


def archived(
    store: Store,
    name: str,
    state: State,
    offset: int,
    limit: int,
    search: str | None = None,
    where: str = "",
) -> Page:
    """Read a page of a batch's rows again from its file, those that break a rule first."""
    with store.session() as db, chosen_rows(store, db, name, state, search, where) as found:
        at_fault = np.isin(found.rows, moves.union(found.broken.values()))
        rows = np.concatenate([found.rows[at_fault], found.rows[~at_fault]])
        records = found.records(db, rows[offset : offset + limit])
    records.sort(key=lambda record: not record.reasons)
    return Page(total=len(rows), offset=offset, records=records)


def _broken_rules(
    db: sql.Connection, gate: Gate, parts: list[Part], rows: moves.RowNumbers
) -> dict[str, moves.RowNumbers]:
    """Find the rows that break each rule, by validating them again.

    A rule that only warns or holds leaves no reason on a row.
    """
    table = validate(db, gate, parts, only=rows, profiled=False).table
    return {
        name: moves.numbers(db, f"SELECT _row FROM {table} WHERE r{index} = {Verdict.FAILED}")
        for index, name in enumerate(gate.contract.rules)
    }


def _reasons(
    contract: Contract, broken: dict[str, moves.RowNumbers], row: int
) -> list[dict[str, Any]]:
    checks = {name: contract.rules[name].check for name, rows in broken.items() if row in rows}
    return [
        {"field": None, "rule": f"rule:{name}", "value": None, "message": f"must satisfy {check}"}
        for name, check in checks.items()
    ]


def record_of(
    contract: Contract,
    sensitive: Set[str],
    batch: str,
    row: int,
    payload: str,
    reasons: list[dict[str, Any]],
) -> Record:
    """Split a payload into cells, and mask it and its reasons."""
    cells = {} if any(reason["rule"] == "malformed" for reason in reasons) else _cells(payload)
    if sensitive:
        cells = _masked_cells(contract, sensitive, cells)
        hidden = "(hidden: the record is malformed, and could hold sensitive values)"
        payload = json.dumps(cells, ensure_ascii=False) if cells else hidden
        for reason in reasons:
            if reason["value"] is not None and is_sensitive(reason["field"], sensitive):
                reason["value"] = MASK
    rules = {reason["rule"] for reason in reasons}
    broken = [rule.check for name, rule in contract.rules.items() if CHECK_RULE + name in rules]
    return Record(
        batch=batch,
        row=row,
        payload=payload,
        cells=cells,
        reasons=[Reason(**reason) for reason in reasons],
        checked=[name for check in broken for name in expression.fields_in(check, contract.fields)],
    )


class _Number(str):
    """A JSON number, kept as it was written."""


def _cells(payload: str) -> dict[str, str]:
    try:
        record = json.loads(payload, parse_float=_Number, parse_int=_Number, strict=False)
        return dict(_flattened(record, ())) if isinstance(record, dict) else {}
    except (ValueError, RecursionError):
        return {}


def _flattened(record: dict[str, Any], above: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, (*above, key))
        else:
            yield paths.flat(paths.join((*above, key))), _shown(value, top=True)


def _shown(value: Any, top: bool = False) -> str:
    if isinstance(value, _Number) or (top and isinstance(value, str)):
        return str(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_shown(k)}: {_shown(v)}" for k, v in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
