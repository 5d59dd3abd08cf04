"""Rows that repeat a key, within their batch or of a row that has landed."""

from dataclasses import dataclass

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.compile import reason, value_columns
from driftdesk.engine.gate.keys import key_text
from driftdesk.engine.ledger import batches, moves
from driftdesk.engine.pipeline.analyse import Validated
from driftdesk.engine.system import sql
from driftdesk.engine.tables.columns import named_columns
from driftdesk.engine.tables.rows import landing


@dataclass(frozen=True)
class Repeats:
    conflicts: str
    """A relation of the rows to quarantine, with `_row` and `_reasons`."""
    dropped: moves.RowNumbers
    """The rows that add nothing, and are discarded."""
    superseded: dict[str, moves.RowNumbers]


def find_repeats(db: sql.Connection, validated: Validated, candidates: str) -> Repeats | None:
    batch, contract = validated.batch, validated.contract
    if not contract.key:
        return None
    name = sql.literal(batch.batch)
    rivals = [f"_batch = {name}"] * (contract.key_scope == "batch")
    rivals += [f"_batch <> {name}"] * bool(validated.analysis)  # Its rows are all in here.
    rivals += [f"_batch <> {sql.literal(old.batch)}" for old in batches.replaced_by(db, batch)]
    valid = f"{candidates} WHERE _reasons IS NULL"
    landed = f"{landing(db, contract.source)} WHERE {' AND '.join(rivals) or 'true'}"
    suspects = validated.output.repeated_hashes(db, valid, landed)
    if not suspects or not sql.exists(db, suspects):
        return None
    new, old = value_columns(contract), named_columns(contract)
    contenders = f"""
        SELECT {name} AS _batch, _row, false AS landed, $1 AS arrived_at,
            {batch.commit or 2**62} AS commit,
            {key_text(contract, new)} AS key, {_content(new)} AS content
        FROM {valid} AND _key_hash IN (FROM {suspects})
        UNION ALL
        SELECT _batch, _row, true, arrived_at, commit, key, content
        FROM (SELECT _batch, _row, {key_text(contract, old)} AS key, {_content(old)} AS content
            FROM {landed} AND _key_hash IN (FROM {suspects}))
        JOIN {batches.ARRIVALS} USING (_batch)"""
    table = sql.unique_name("repeats")
    fates = _latest_wins if contract.on_repeat == "latest" else _first_wins
    db.execute(f"CREATE TEMP TABLE {table} AS {fates(contract, contenders)}", [batch.arrived_at])
    return Repeats(
        f"(SELECT _row, _reasons FROM {table} WHERE fate = 'quarantined')",
        moves.numbers(db, f"SELECT _row FROM {table} WHERE fate = 'discarded'"),
        moves.by_batch(db, f"{table} WHERE fate = 'retracted'"),
    )


def _content(columns: dict[str, str]) -> str:
    return (
        f"md5_number(to_json([{', '.join(f'{column}::VARCHAR' for column in columns.values())}]))"
    )


def _first_wins(contract: Contract, contenders: str) -> str:
    message = "'must be unique, and row ' || owner._row || ' of ' || owner._batch || ' has it'"
    sensitive = any(contract.fields[name].sensitive for name in contract.key[1:])
    shown = "NULL" if sensitive else "key"
    return f"""
        SELECT _batch, _row, [{reason(contract.key[0], "key", shown, message)}] AS _reasons,
            CASE WHEN content = owner.content THEN 'discarded' ELSE 'quarantined' END AS fate
        FROM (SELECT *, first({{_batch: _batch, _row: _row, content: content, landed: landed}})
                OVER (PARTITION BY key ORDER BY NOT landed, _row) AS owner FROM ({contenders}))
        WHERE NOT landed AND (owner.landed OR owner._row <> _row)"""


def _latest_wins(contract: Contract, contenders: str) -> str:
    """Even an identical row takes over, or an older one replayed later would seem the newest."""
    return f"""
        SELECT _batch, _row, NULL AS _reasons,
            CASE WHEN landed THEN 'retracted' ELSE 'discarded' END AS fate
        FROM ({contenders}) QUALIFY 1 < row_number() OVER (
            PARTITION BY key ORDER BY arrived_at DESC, commit DESC, _row DESC)"""


def landed_collisions(db: sql.Connection, contract: Contract) -> int:
    """How many landed rows repeat a key, as they can once the key is changed."""
    if not contract.key:
        return 0
    key = key_text(contract, named_columns(contract))
    scoped = f"(_batch, {key})" if contract.key_scope == "batch" else key
    table = landing(db, contract.source)
    return int(sql.scalar(db, f"SELECT count(*) - count(DISTINCT {scoped}) FROM {table}"))
