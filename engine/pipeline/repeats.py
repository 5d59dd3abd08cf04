"""Rows that repeat a key, within their batch or of a row that has landed."""

from dataclasses import dataclass

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.compile import reason, value_columns
from driftdesk.engine.gate.keys import key_text
from driftdesk.engine.gate.run import Staged
from driftdesk.engine.ledger import batches, moves
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.system import sql
from driftdesk.engine.tables import warehouse as tables


@dataclass(frozen=True)
class Repeats:
    table: str
    """`_batch`, `_row`, `_reasons`, and `fate`: quarantined, discarded, or for a landed row that
    is superseded, retracted."""

    def having(self, fate: str) -> str:
        return f"(SELECT _batch, _row, _reasons FROM {self.table} WHERE fate = '{fate}')"


def find_repeats(
    db: sql.Connection,
    contract: Contract,
    batch: Batch,
    judged: str,
    whole: bool,
    staged: Staged | None,
) -> Repeats | None:
    """`whole` says that the batch's own landed rows are among those being judged."""
    if not contract.key:
        return None
    name = sql.literal(batch.batch)
    rivals = [f"_batch = {name}"] * (contract.key_scope == "batch")
    rivals += [f"_batch <> {name}"] * whole
    rivals += [f"_batch <> {sql.literal(old.batch)}" for old in batches.replaced_by(db, batch)]
    valid = f"{judged} WHERE _reasons IS NULL"
    landed = f"{tables.landing(contract.source)} WHERE {' AND '.join(rivals) or 'true'}"
    shuffled = staged and staged.keys_as_of == batches.last_changed(db, contract.source)
    suspects = (staged.suspects if staged and shuffled else None) or _suspects(db, valid, landed)
    if not suspects or not sql.scalar(db, f"SELECT count(*) FROM {suspects}"):
        return None
    new, old = value_columns(contract), tables.named_columns(contract)
    contenders = f"""
        SELECT {name} AS _batch, _row, false AS landed, $1 AS arrived_at,
            {batch.commit or 2**62} AS commit,
            {key_text(contract, new)} AS key, {_content(new)} AS content
        FROM {valid} AND _key_hash IN (FROM {suspects})
        UNION ALL
        SELECT _batch, _row, true, arrived_at, commit, key, content
        FROM (SELECT _batch, _row, {key_text(contract, old)} AS key, {_content(old)} AS content
            FROM {landed} AND _key_hash IN (FROM {suspects}))
        JOIN ledger.batches ON batch = _batch"""
    table = sql.unique_name("repeats")
    fates = _latest_wins if contract.on_repeat == "latest" else _first_wins
    db.execute(f"CREATE TEMP TABLE {table} AS {fates(contract, contenders)}", [batch.arrived_at])
    return Repeats(table)


def _suspects(db: sql.Connection, valid: str, landed: str) -> str | None:
    """A table of the hashes that repeat. No other column is read until one is known to."""
    hashes = moves.numbers(db, f"SELECT _key_hash FROM {valid}")
    if not len(hashes):
        return None
    repeated = moves.as_table(db, hashes[1:][hashes[1:] == hashes[:-1]])
    near = f"{landed} AND _key_hash BETWEEN {hashes[0]} AND {hashes[-1]}"
    if not sql.rows(db, f"SELECT 1 FROM {near} LIMIT 1"):
        return repeated
    table = sql.unique_name("suspects")
    db.execute(
        f"""CREATE TEMP TABLE {table} AS FROM {repeated} UNION ALL
        SELECT _key_hash FROM {near} AND _key_hash IN (SELECT _key_hash FROM {valid})"""
    )
    return table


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
    key = key_text(contract, tables.named_columns(contract))
    scoped = f"(_batch, {key})" if contract.key_scope == "batch" else key
    table = tables.landing(contract.source)
    return int(sql.scalar(db, f"SELECT count(*) - count(DISTINCT {scoped}) FROM {table}"))
