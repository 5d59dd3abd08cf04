"""Rows that repeat a key, within their batch or of a row that has landed."""

from dataclasses import dataclass, field

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.compile import reason, value_columns
from driftdesk.engine.gate.keys import in_repeated_hour, is_empty, key_text, value_of
from driftdesk.engine.ledger import batches, contracts, monitors, moves
from driftdesk.engine.model.report import Finding
from driftdesk.engine.pipeline.key_findings import key_findings
from driftdesk.engine.pipeline.plan import TableScan
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.system import sql
from driftdesk.engine.tables.columns import named_columns
from driftdesk.engine.tables.rows import landing
from driftdesk.engine.tables.warehouse import relation_of


@dataclass(frozen=True)
class Repeats:
    """What follows from the rows of a batch that repeat a key."""

    conflicts: str | None = None
    """A relation of the rows to quarantine, with `_row` and `_reasons`."""
    dropped: moves.RowNumbers = field(default_factory=lambda: moves.NO_ROWS)
    """The rows that add nothing, and are discarded."""
    superseded: dict[str, moves.RowNumbers] = field(default_factory=dict)
    """By batch, the landed rows whose keys these rows take over."""
    findings: list[Finding] = field(default_factory=list)


def find_repeats(db: sql.Connection, validated: Validated, candidates: str) -> Repeats:
    """Decide between the rows that share a key. `candidates` are those that no check refuses."""
    batch, contract, revision = validated.batch, validated.contract, validated.target.revision
    if not (contract.key and validated.output):
        return Repeats()
    if scan := validated.target.scan:
        return _repeats_in_their_table(db, contract, scan)
    name, rivals = sql.literal(batch.batch), []
    if contract.key_scope == "batch":
        rivals.append(f"_batch = {name}")
    if validated.analysis:  # All of its own rows are among the candidates.
        rivals.append(f"_batch <> {name}")
    rivals += [f"_batch <> {sql.literal(old.batch)}" for old in batches.replaced_by(db, batch)]
    valid = f"{candidates} WHERE _reasons IS NULL"
    landed = f"{relation_of('landing', contract.source)} WHERE {' AND '.join(rivals) or 'true'}"
    suspects = validated.output.repeated_hashes(db, landed)
    if not suspects or not sql.exists(db, suspects):
        return Repeats()
    new = value_columns(contract)
    old = named_columns(*contracts.models(db, contract.source).values())
    # A landed row that is read again keeps its place, unless the action names its key.
    owner = "false"
    if revision:
        rekeyed = revision.scope.covers_key(contract)
        owner = f"_row IN (FROM {moves.as_table(db, revision.landed)})"
        owner += f" AND {is_empty(contract, new)}" if rekeyed else ""
    contenders = f"""
        SELECT {name} AS _batch, _row, {owner} AS landed, false AS stored, $1 AS arrived_at,
            {batch.commit or 2**62} AS commit, {_compared(contract, new, old)}
        FROM {valid} AND _key_hash IN (FROM {suspects})
        UNION ALL BY NAME
        SELECT *, true AS landed, true AS stored
        FROM (SELECT _batch, _row, {_compared(contract, old, old)}
            FROM {landed} AND _key_hash IN (FROM {suspects}))
        JOIN {batches.ARRIVALS} USING (_batch)"""
    table = sql.unique_name("repeats")
    fates = _latest_wins if contract.on_repeat == "latest" else _first_wins
    db.execute(f"CREATE TEMP TABLE {table} AS {fates(contract, contenders)}", [batch.arrived_at])
    return Repeats(
        f"(SELECT _row, _reasons FROM {table} WHERE fate = 'quarantined')",
        moves.numbers(db, f"SELECT _row FROM {table} WHERE fate = 'discarded'"),
        moves.by_batch(db, f"{table} WHERE fate = 'retracted'"),
        list(key_findings(db, validated, table)) if validated.analysis else [],
    )


def _repeats_in_their_table(db: sql.Connection, contract: Contract, scan: TableScan) -> Repeats:
    """A monitored table's own database has found the repeats, and all of them have landed."""
    if scan.repeated_keys is None:
        return Repeats()
    reasons = _key_reason(contract, "'must be unique'")
    return Repeats(
        f"(SELECT _row, {reasons} AS _reasons FROM {sql.register(db, scan.repeated_keys)})"
    )


def _key_reason(contract: Contract, message: str) -> str:
    """Return SQL for the reasons of a row whose `key` repeats."""
    sensitive = any(contract.fields[name].sensitive for name in contract.key[1:])
    return f"[{reason(contract.key[0], 'key', 'NULL' if sensitive else 'key', message)}]"


def _compared(contract: Contract, columns: dict[str, str], known: dict[str, str]) -> str:
    """What decides between rows with one key. `places` is how many of them can land."""
    departed = {alias for spec in contract.fields.values() for alias in spec.aliases} & known.keys()
    values = {n: value_of(contract, n, columns) for n in contract.fields if n not in departed}
    texts = ", ".join(f"{value}::VARCHAR" for value in values.values())
    ordinal = values.get(contract.order_by or contract.event_time or "", "NULL")
    return f"""{key_text(contract, columns)} AS key, md5_number(to_json([{texts}])) AS content,
        {is_empty(contract, columns)} AS empty, {ordinal} AS ordinal,
        1 + {in_repeated_hour(contract, columns)}::INTEGER AS places"""


def _first_wins(contract: Contract, contenders: str) -> str:
    message = "'must be unique, and row ' || owner._row || ' of ' || owner._batch || ' has it'"
    return f"""
        SELECT *, {_key_reason(contract, message)} AS _reasons,
            CASE WHEN landed OR place <= places THEN NULL
                WHEN content IN (owner.content, CASE WHEN places > 1 THEN second END)
                THEN 'discarded' ELSE 'quarantined' END AS fate
        FROM (SELECT *, row_number() OVER same_key AS place,
                first({{_batch: _batch, _row: _row, content: content, stored: stored}})
                    OVER same_key AS owner,
                nth_value(content, 2) OVER same_key AS second
            FROM ({contenders})
            WINDOW same_key AS (PARTITION BY key ORDER BY NOT landed, arrived_at, commit, _row))"""


def _latest_wins(contract: Contract, contenders: str) -> str:
    """Even an identical row takes over, or an older one replayed later would seem the newest."""
    declared = "ordinal DESC NULLS LAST," if contract.order_by else ""
    return f"""
        SELECT *, NULL AS _reasons, CASE WHEN place <= places OR empty OR undisturbed THEN NULL
            WHEN stored THEN 'retracted' ELSE 'discarded' END AS fate
        FROM (SELECT *, row_number() OVER same_key AS place,
                first({{ordinal: ordinal, stored: stored}}) OVER same_key AS owner,
                bool_and(landed) OVER (PARTITION BY key) AS undisturbed
            FROM ({contenders}) WINDOW same_key AS (
                PARTITION BY key ORDER BY {declared} arrived_at DESC, commit DESC, _row DESC))"""


def landed_collisions(db: sql.Connection, source: str, *, under_key: bool = False) -> int:
    """How many landed rows repeat a key, as they can once the key is changed.

    `under_key` counts only the keys of batches that were loaded since, which none should repeat.
    """
    versions = contracts.models(db, source)
    if not (contract := versions[max(versions)]).key or monitors.exists(db, source):
        return 0
    columns, own = named_columns(*versions.values()), (contract.key, contract.key_scope)
    others = [commit for commit, each in versions.items() if (each.key, each.key_scope) != own]
    since = min(commit for commit in versions if commit > max(others, default=0))
    query = f"""SELECT count(*) - 1 AS repeats
        FROM (SELECT _batch, {key_text(contract, columns)} AS key FROM {landing(db, source)}
            WHERE NOT ({is_empty(contract, columns)} OR {in_repeated_hour(contract, columns)}))
        JOIN {batches.ARRIVALS} USING (_batch)
        GROUP BY key {", _batch" if contract.key_scope == "batch" else ""}
        HAVING max(commit) > {since if under_key else 0}"""
    return int(sql.scalar(db, f"SELECT coalesce(sum(repeats), 0) FROM ({query})"))
