"""Choosing the row that stands for a key. Every load, action, rebuild and check asks here.

The candidates are the valid rows of the landed batches that no person has given up. The choice
depends on those and on the contract, and never on what happened to them before.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from driftdesk.engine.contract import expression
from driftdesk.engine.contract.model import Contract, FieldSpec
from driftdesk.engine.gate import repeated_hour
from driftdesk.engine.gate.changes import is_delete, names_where, order_of
from driftdesk.engine.gate.compile import REASONS, reason, rule_faults, value_columns, verdict_of
from driftdesk.engine.gate.keys import in_repeated_hour, is_empty, key_hash, key_text, value_of
from driftdesk.engine.ledger import batches, contracts
from driftdesk.engine.read.records import Fault, Kind
from driftdesk.engine.system import sql
from driftdesk.engine.tables import standby
from driftdesk.engine.tables.columns import columns_after
from driftdesk.engine.tables.warehouse import relation_of


@dataclass(frozen=True)
class Chooser:
    """A source's contract, and the columns that its candidates have."""

    contract: Contract
    specs: Mapping[str, FieldSpec]

    @property
    def columns(self) -> dict[str, str]:
        """The candidates' name for each landing column, which no field can clash with."""
        return {name: f"c{position}" for position, name in enumerate(self.specs)}


@dataclass(frozen=True)
class Choice:
    table: str
    """Each candidate, with its `place` among those of its `key`, their `owner`, and its `fate`:
    landed, quarantined with `_reasons`, or standby."""
    filled: Mapping[str, str]
    """The fields that some row left unchanged, each with the column of the value that it lands."""
    values: Mapping[str, str]
    """Every field, with the column of the value that it lands."""


def chooser_of(db: sql.Connection, source: str, contract: Contract | None = None) -> Chooser:
    versions = list(contracts.models(db, source).values())
    return Chooser(contract or versions[-1], columns_after(versions))


def stored_candidates(db: sql.Connection, chooser: Chooser, where: str) -> str:
    """Return a query for the candidates in the warehouse that meet a condition."""
    source = chooser.contract.source
    landed = f"(FROM {relation_of('landing', source)} WHERE {where})"
    waiting = f"(FROM {standby.relation(db, source)} WHERE {where})"
    rows = f"""(SELECT *, (_batch, _row) IN (SELECT _batch, _row FROM {landed}) AS "standby:landed"
        FROM {waiting} UNION ALL BY NAME
        SELECT *, true AS "standby:landed" FROM {landed}
        ANTI JOIN {waiting} USING (_batch, _row))"""
    return candidates_in(chooser, rows, landed='"standby:landed"')


def candidates_in(chooser: Chooser, rows: str, landed: str = "false") -> str:
    """Return a query for rows with the columns of the standby table, as candidates."""
    values = ", ".join(f"{sql.ident(name)} AS {column}" for name, column in chooser.columns.items())
    return f"""FROM (SELECT _batch, _row, _key_hash, {values}, {standby.UNCHANGED} AS unchanged,
            {standby.SENT} AS sent, coalesce({standby.DELETES}, false) AS sent_as_delete,
            NULL::VARCHAR[] AS absent, true AS stored, {landed} AS landed
        FROM {rows}) JOIN {batches.ARRIVALS} USING (_batch)"""


def validated_candidates(
    chooser: Chooser, read_with: Contract, rows: str, batch: batches.Batch, landed: str
) -> str:
    """Return a query for some of the gate's rows, as candidates. `landed` is a condition."""
    own = value_columns(read_with)
    values = ", ".join(
        f"{own.get(name, 'NULL')}::{chooser.specs[name].sql_type} AS {column}"
        for name, column in chooser.columns.items()
    )
    contract = chooser.contract
    asks = contract.on_repeat == "latest" and not contract.on_absent
    absent = {name: f"k{position} = {Kind.ABSENT}" for position, name in enumerate(own) if asks}
    return f"""SELECT {sql.literal(batch.batch)} AS _batch, _row, _key_hash, {values},
        _unchanged AS unchanged, _sent AS sent, {names_where(absent)} AS absent, false AS stored,
        NOT _parsed AS sent_as_delete, {landed} AS landed,
        {_moment(batch.arrived_at)} AS arrived_at,
        {batch.commit or 2**62}::BIGINT AS commit FROM {rows}"""


def _moment(when: datetime) -> str:
    return f"{sql.literal(when.isoformat())}::TIMESTAMPTZ"


def choose(db: sql.Connection, chooser: Chooser, candidates: str, *, strict: bool = True) -> Choice:
    """Give each candidate its fate.

    Rows that landed under an earlier key can share the present one. Unless the choice is `strict`,
    they all stay until a row that has not landed comes before them.
    """
    contract, pool, table = (
        chooser.contract,
        sql.unique_name("candidates"),
        sql.unique_name("fates"),
    )
    db.execute(f"CREATE TEMP TABLE {pool} AS {candidates}")
    facts = "count(sent), list_distinct(flatten(list(DISTINCT unchanged))), bool_or(sent_as_delete)"
    [(repaired, unchanged, any_deletes)] = sql.rows(db, f"SELECT {facts} FROM {pool}")
    columns = chooser.columns
    filled = {name: f"{columns[name]}_filled" for name in columns if name in (unchanged or ())}
    described = _with_tombstones(contract, _described(chooser, pool, bool(repaired)), any_deletes)
    ranked = _ranked(chooser, described, bool(repaired), filled)
    stays = "false" if strict else "landed AND owner.landed"
    values = columns | filled
    if contract.on_repeat == "latest":
        faults = _faults_in_kept_values(contract, values, filled)
        fate, reasons = _latest_wins(stays, faults)
    else:
        fate, reasons = _first_wins(contract, stays)
    db.execute(
        f"""CREATE TEMP TABLE {table} AS
        SELECT *, CASE WHEN fate = 'quarantined' THEN {reasons} END::{REASONS} AS _reasons
        FROM (SELECT *, {fate} AS fate FROM ({ranked}))"""
    )
    return Choice(table, filled, values)


def _as_sent(chooser: Chooser) -> dict[str, str]:
    """Return SQL for the value that each field of a candidate had before any repair."""
    return {
        name: f"""CASE WHEN map_contains(sent, {sql.literal(name)})
            THEN try_cast(sent[{sql.literal(name)}] AS {chooser.specs[name].sql_type})
            ELSE {column} END"""
        for name, column in chooser.columns.items()
    }


def repaired_keys(chooser: Chooser, candidates: str) -> str:
    """Return a query for the hash of each repaired key, with that of the key that was sent."""
    return f"""SELECT DISTINCT _key_hash, {key_hash(chooser.contract, _as_sent(chooser))} AS was
        FROM ({candidates}) WHERE sent IS NOT NULL AND was <> _key_hash"""


def _described(chooser: Chooser, pool: str, any_repaired: bool) -> str:
    """Add what decides between rows with one key. `places` is how many of them can land."""
    contract, columns = chooser.contract, chooser.columns
    key, empty = "_batch || ' ' || _row", "false"  # With no key, no row has a rival.
    if contract.key:
        key, empty = key_text(contract, columns), is_empty(contract, columns)
    order = contract.order_by or contract.event_time
    ordinal = order_of(contract, value_of(contract, order, columns)) if order else "NULL"
    content = "0" if contract.on_repeat == "latest" else content_of(contract, columns)
    return f"""SELECT *, {key} AS key, {empty} AS empty, {ordinal} AS ordinal,
        {"_batch" if contract.key_scope == "batch" else "''"} AS scope,
        sent_as_delete OR {is_delete(contract, columns)} AS deletes, {content} AS content,
        {content_of(contract, _as_sent(chooser)) if any_repaired else "NULL"} AS content_as_sent,
        1 + {_unplaced(contract, columns)}::INTEGER AS places FROM {pool}"""


def _with_tombstones(contract: Contract, described: str, any_deletes: bool) -> str:
    """Let a delete that has only its key end all the rows of that key which arrived before it.

    Where the first row wins, those are `erased`. Under `order_by`, it takes their highest place.
    """
    if not any_deletes:
        return f"SELECT *, false AS erased FROM ({described})"
    window = "OVER (PARTITION BY scope, key ORDER BY arrived_at {0}, commit {0}, _row {0})".format
    if contract.on_repeat != "latest":
        return f"SELECT *, bool_or(deletes) {window('DESC')} AS erased FROM ({described})"
    ordinal = f"coalesce(ordinal, CASE WHEN deletes THEN max(ordinal) {window('ASC')} END)"
    return f"SELECT * REPLACE ({ordinal} AS ordinal), false AS erased FROM ({described})"


def _unplaced(contract: Contract, columns: Mapping[str, str]) -> str:
    """Return a condition for a key in the repeated hour, in a file that formats 1 or 2 read.

    They gave both passes of that hour the same time, so two of their rows can share a key.
    """
    if not any(contract.fields[name].timezone for name in contract.key):
        return "false"
    older = batches.read_before(repeated_hour.FIRST_REVISION)
    return f"({in_repeated_hour(contract, columns)} AND _batch IN ({older}))"


def content_of(contract: Contract, columns: Mapping[str, str]) -> str:
    """Return SQL for a number that is equal for rows with the same values."""
    texts = ", ".join(f"({value_of(contract, name, columns)})::VARCHAR" for name in contract.fields)
    return f"md5_number(to_json([{texts}]))"


def _ranked(chooser: Chooser, described: str, any_repaired: bool, filled: Mapping[str, str]) -> str:
    """Put the rows of each key in order, and give each the values that it left unchanged."""
    contract = chooser.contract
    latest = contract.on_repeat == "latest"
    direction = "DESC" if latest else "ASC"
    order = [f"{name} {direction}" for name in ("arrived_at", "commit", "_row")]
    if any_repaired:
        # A repaired row takes the place of any row that is delivered just as it was.
        arrival, best = "(arrived_at, commit, _row)", "max" if latest else "min"
        repaired = "FILTER (sent IS NOT NULL) OVER (PARTITION BY scope, content_as_sent)"
        # It does so even if its key was repaired, so the other competes for the repaired key.
        rekeyed = ", ".join(
            f"""CASE WHEN sent IS NULL THEN coalesce(arg_max({name}, {arrival}) {repaired}, {name})
            ELSE {name} END AS {name}"""
            for name in ("key", "empty")
        )
        described = f"SELECT * REPLACE ({rekeyed}) FROM ({described})"
        described = f"""SELECT * REPLACE (
                coalesce(arg_max(ordinal, {arrival}) FILTER (sent IS NOT NULL) OVER twins, ordinal)
                    AS ordinal),
                CASE WHEN count(sent) OVER twins > 0 THEN {best}({arrival}) OVER twins
                    ELSE {arrival} END AS position
            FROM ({described}) WINDOW twins AS (PARTITION BY scope, key, content_as_sent)"""
        order = [f"position {direction}", "sent IS NULL", *order]
    if contract.order_by:
        order.insert(0, "ordinal DESC NULLS LAST")
    if not latest:
        order.insert(0, "erased")
    columns = chooser.columns
    own = columns | {name: value_of(contract, name, columns) for name in contract.fields}
    # A delete ends the search for an earlier value, and the struct tells a null from no answer.
    values = "".join(
        f""", (first_value(CASE WHEN deletes OR list_contains(unchanged, {sql.literal(name)})
                IS NOT true THEN {{value: CASE WHEN NOT deletes THEN {own[name]} END}}
                END IGNORE NULLS)
            OVER (same_key ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)).value AS {column}"""
        for name, column in filled.items()
    )
    owner = ("_batch", "_row", "content", "content_as_sent", "ordinal", "stored", "landed")
    return f"""SELECT *, row_number() OVER same_key AS place,
            first(struct_pack({", ".join(owner)})) OVER same_key AS owner,
            nth_value(content, 2) OVER same_key AS second {values}
        FROM ({described})
        WINDOW same_key AS (PARTITION BY scope, key ORDER BY {", ".join(order)})"""


def _first_wins(contract: Contract, stays: str) -> tuple[str, str]:
    """Return SQL for a row's fate, and for its reasons if that is quarantine."""
    fate = f"""CASE WHEN erased THEN 'standby' WHEN {stays} OR place <= places THEN 'landed'
        WHEN content IN (owner.content, CASE WHEN places > 1 THEN second END)
            OR content_as_sent = owner.content_as_sent THEN 'standby' ELSE 'quarantined' END"""
    message = "'must be unique, and row ' || owner._row || ' of ' || owner._batch || ' has it'"
    return fate, key_reason(contract, message) if contract.key else "NULL"


def _latest_wins(stays: str, faults: list[Fault]) -> tuple[str, str]:
    """Return SQL for a row's fate and reasons, where the newest row without a fault lands.

    Even an identical row takes over, or an older one replayed later would seem the newest.
    """
    faulty, newer = "false", "place - 1"
    if faults:
        faulty = f"coalesce(NOT deletes AND ({' OR '.join(f.condition for f in faults)}), false)"
        newer = f"""count(*) FILTER (NOT {faulty}) OVER (PARTITION BY scope, key ORDER BY place
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"""
    fate = f"""CASE WHEN {stays} THEN 'landed' WHEN deletes THEN 'standby'
        WHEN {newer} >= places AND NOT empty THEN 'standby'
        WHEN {faulty} THEN 'quarantined' ELSE 'landed' END"""
    reasons = ", ".join(
        f"""CASE WHEN {fault.condition}
        THEN {reason(fault.field, fault.rule, fault.value, sql.literal(fault.message))} END"""
        for fault in faults
    )
    return fate, f"list_filter([{reasons}], lambda reason: reason IS NOT NULL)"


def _faults_in_kept_values(
    contract: Contract, values: Mapping[str, str], filled: Mapping[str, str]
) -> list[Fault]:
    """Return what the gate could not check, as it depends on the earlier rows of a key."""
    message = "is left unchanged, and no earlier row of its key has a value"
    faults = [
        Fault(f"({_keeps([name])} AND {column} IS NULL)", name, "unchanged", message, "NULL")
        for name, column in filled.items()
        if name in contract.fields and not contract.fields[name].allows_null
    ]
    for name, verdict in verdicts_on_kept_values(contract, values, filled).items():
        rule = contract.rules[name]
        field = expression.fields_in(rule.check, contract.fields)[0]
        faults += rule_faults(name, rule, verdict, field, value_of(contract, field, values))
    return faults


def verdicts_on_kept_values(
    contract: Contract, values: Mapping[str, str], filled: Mapping[str, str]
) -> dict[str, str]:
    """Return SQL for each rule's verdict on a row that keeps a field which it reads, else null."""
    own = {name: value_of(contract, name, values) for name in contract.fields}
    return {
        name: f"CASE WHEN {_keeps(kept)} THEN {verdict_of(rule, own)} END"
        for name, rule in contract.rules.items()
        if (kept := [field for field in expression.fields_in(rule.check, own) if field in filled])
    }


def _keeps(fields: list[str]) -> str:
    return f"list_has_any(unchanged, [{sql.literals(fields)}])"


def key_reason(contract: Contract, message: str) -> str:
    """Return SQL for the reasons of a row whose `key` repeats."""
    sensitive = any(contract.fields[name].sensitive for name in contract.key[1:])
    return f"[{reason(contract.key[0], 'key', 'NULL' if sensitive else 'key', message)}]"
