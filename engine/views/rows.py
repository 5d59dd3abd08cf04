"""Browsing the rows that did not land, a page at a time."""

import json
from collections.abc import Iterator, Set
from contextlib import ExitStack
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
from driftdesk.engine.monitor.audit import landed_now
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import quarantine
from driftdesk.engine.tables.selection import condition
from driftdesk.engine.views.masking import is_sensitive, sensitive_fields

_VALUES_PER_RULE = 12


class Reason(Value):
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
    """With its search narrowed to the rows in which the text can be seen, once they are masked."""
    contract = contracts.head(db, source) if selection.search else None
    if not (contract and (sensitive := sensitive_fields(store, source, db))):
        return selection
    where = condition(db, source, selection)
    found = sql.rows(
        db, f"SELECT _batch, _row, payload FROM {quarantine(db, source)} WHERE {where}"
    )
    text = selection.search or ""
    return selection.but(
        rows=[(b, n) for b, n, each in found if _shows(contract, sensitive, each, text)]
    )


def _shows(contract: Contract, sensitive: Set[str], payload: str, text: str) -> bool:
    cells = _masked_cells(contract, sensitive, _cells(payload))
    return text.lower() in json.dumps(cells, ensure_ascii=False, separators=(",", ":")).lower()


def _masked_cells(contract: Contract, sensitive: Set[str], cells: dict[str, str]) -> dict[str, str]:
    """Where a sensitive field is absent, any cell that the contract lacks could be that field."""
    matched = match_columns(contract, cells, header=True)
    known = {name for names in matched.values() for name in names}
    lacking = any(spec.sensitive and not matched[name] for name, spec in contract.fields.items())
    return {
        name: MASK if is_sensitive(name, sensitive) or (lacking and name not in known) else value
        for name, value in cells.items()
    }


def reason_groups(store: Store, source: str, selection: Selection) -> list[ReasonGroup]:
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
            min(message) AS message, sum(n) AS rows, count(DISTINCT _batch) AS batches
        FROM each JOIN spread ON each.field IS NOT DISTINCT FROM spread.field
            AND each.rule = spread.rule
        GROUP BY ALL ORDER BY rows DESC, 1, 2, 3 LIMIT 500""",
    )


def quarantined(store: Store, source: str, selection: Selection, offset: int, limit: int) -> Page:
    """Newest batch first."""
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
    records = [_record(contract, sensitive, *row) for row in found]
    return Page(total=total, offset=offset, records=records)


def archived(
    store: Store, name: str, state: State, offset: int, limit: int, search: str | None = None
) -> Page:
    """A batch's rows in any state, read again from its file. Those that break a rule lead."""
    with store.session() as db, ExitStack() as stack:
        with store.reading(db):
            batch = batches.get(db, name)
            sensitive = sensitive_fields(store, batch.source, db)
            rows = moves.states(db, batch.batch).rows_in(state)
            stored = reports.record(db, batch)
            contract = contracts.by_hash(db, stored.contract)
        gate = Gate(contract, list(stored.repairs.values()), store.settings.limits)
        if batch.observed:
            parts, rows = stack.enter_context(landed_now(store, db, batch, contract, state))
        else:
            parts = store.unchecked_parts(batch)
        broken = {}
        if any(finding.kind == "broken_rule" for finding in stored.report.findings):
            broken = _broken_rules(db, gate, parts, rows)
            at_fault = np.isin(rows, moves.union(broken.values()))
            rows = np.concatenate([rows[at_fault], rows[~at_fault]])
        wanted = rows if search else rows[offset : offset + limit]
        table = raw_records(db, gate, parts, np.sort(wanted))
        chosen = f"FROM {table} WHERE contains(lower(_payload), lower({sql.literal(search or '')}))"
        if search and sensitive:
            every = sql.rows(db, f"SELECT _row, _payload {chosen}")
            shown = [row for row, text in every if _shows(contract, sensitive, text, search)]
            chosen += f" AND _row IN ({', '.join(map(str, [-1, *shown]))})"
        paging = f"LIMIT {limit:d} OFFSET {offset if search else 0:d}"
        found = sql.rows(db, f"SELECT _row, _payload {chosen} ORDER BY _row {paging}")
        total = sql.scalar(db, f"SELECT count(*) {chosen}") if search else len(rows)
    records = [
        _record(contract, sensitive, batch.batch, row, payload, _reasons(contract, broken, row))
        for row, payload in found
    ]
    records.sort(key=lambda record: not record.reasons)
    return Page(total=total, offset=offset, records=records)


def _broken_rules(
    db: sql.Connection, gate: Gate, parts: list[Part], rows: moves.RowNumbers
) -> dict[str, moves.RowNumbers]:
    """A rule that warns or holds leaves no reason on a row, so the rows are validated again."""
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


def _record(
    contract: Contract,
    sensitive: Set[str],
    batch: str,
    row: int,
    payload: str,
    reasons: list[dict[str, Any]],
) -> Record:
    cells = {} if any(each["rule"] == "malformed" for each in reasons) else _cells(payload)
    if sensitive:
        cells = _masked_cells(contract, sensitive, cells)
        hidden = "(hidden: the record is malformed, and could hold sensitive values)"
        payload = json.dumps(cells, ensure_ascii=False) if cells else hidden
        for reason in reasons:
            if reason["value"] is not None and is_sensitive(reason["field"], sensitive):
                reason["value"] = MASK
    rules = {each["rule"] for each in reasons}
    broken = [rule.check for name, rule in contract.rules.items() if CHECK_RULE + name in rules]
    return Record(
        batch=batch,
        row=row,
        payload=payload,
        cells=cells,
        reasons=[Reason(**each) for each in reasons],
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
