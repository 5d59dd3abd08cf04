"""Rows that repeat a key, within their batch or of a row that has landed."""

from dataclasses import dataclass, field

import numpy as np

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.changes import is_delete
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.keys import in_repeated_hour, is_empty, key_text
from driftdesk.engine.ledger import batches, contracts, monitors, moves, taken
from driftdesk.engine.model.report import Finding
from driftdesk.engine.pipeline.choice import (
    Choice,
    choose,
    chooser_of,
    key_reason,
    stored_candidates,
    validated_candidates,
    verdicts_on_kept_values,
)
from driftdesk.engine.pipeline.key_findings import LEAVING, key_findings
from driftdesk.engine.pipeline.plan import TableScan
from driftdesk.engine.pipeline.tied_keys import tied_keys
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.system import sql
from driftdesk.engine.tables import standby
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
    contested: moves.RowNumbers = field(default_factory=lambda: moves.NO_ROWS)
    """The hashes of the keys whose stored rows must be settled, if these rows are applied."""
    displaces: int = 0
    """How many landed rows give way to these."""
    findings: list[Finding] = field(default_factory=list)
    judged: str | None = None
    """The gate's result with the verdicts of the rules that read a kept value, if there are any."""
    filled: str | None = None
    """A relation of `_row` and the gate's value columns, for the rows that keep earlier values."""


def find_repeats(db: sql.Connection, validated: Validated, rows: str) -> Repeats:
    """Ask what becomes of the rows that share a key. `rows` are those that no check refuses."""
    target, batch, contract = validated.target, validated.batch, validated.document.contract
    if not (contract.key and validated.output):
        return Repeats()
    if target.scan:
        return _repeats_in_their_table(db, contract, target.scan)
    valid, rivals = f"{rows} WHERE _reasons IS NULL", _rivals(db, validated)
    tied = _tied(db, validated, valid)
    if not len(suspects := np.union1d(_suspects(db, validated, valid, rivals), tied)):
        return Repeats()
    chooser = chooser_of(db, contract.source, contract)
    sharing = f"_key_hash IN (FROM {moves.as_table(db, suspects)})"
    # A landed row that is read again keeps its place, unless the action names its key.
    landed = "false"
    if target.revision and not target.revision.scope.covers_key(contract):
        landed = f"_row IN (FROM {moves.as_table(db, target.origins['landed'])})"
    own = validated_candidates(chooser, validated.contract, f"{valid} AND {sharing}", batch, landed)
    stored = stored_candidates(db, chooser, f"{rivals} AND {sharing}")
    choice = choose(db, chooser, f"{own} UNION ALL BY NAME {stored}", strict=False)
    table = choice.table
    # A stored row that has not landed can have a new owner to name in its reason.
    unsettled = f"""unchanged IS NOT NULL OR (stored AND landed <> (fate = 'landed'))
        OR (stored AND NOT landed AND NOT owner.stored AND {contract.on_repeat != "latest"})"""
    [(contested, displaces, conflicts)] = sql.rows(
        db,
        f"""SELECT count(*) FILTER ({unsettled}), count(*) FILTER ({LEAVING}),
            count(*) FILTER (NOT stored AND fate = 'quarantined') FROM {table}""",
    )
    failing = f"(SELECT _row, _reasons FROM {table} WHERE NOT stored AND fate = 'quarantined')"
    if contested:
        tied = np.union1d(tied, standby.key_hashes(db, f"{table} WHERE {unsettled}"))
    return Repeats(
        failing if conflicts else None,
        moves.numbers(db, f"SELECT _row FROM {table} WHERE NOT stored AND fate = 'standby'"),
        tied,
        displaces,
        list(key_findings(db, validated, choice.values, table)) if validated.analysis else [],
        _with_verdicts(validated, choice),
        _with_kept_values(validated, choice) if choice.filled else None,
    )


def _with_kept_values(validated: Validated, choice: Choice) -> str:
    columns = value_columns(validated.contract)
    values = ", ".join(f"{choice.values[name]} AS {column}" for name, column in columns.items())
    return f"(SELECT _row, {values} FROM {choice.table} WHERE NOT stored AND unchanged IS NOT NULL)"


def _tied(db: sql.Connection, validated: Validated, valid: str) -> moves.RowNumbers:
    """Return the hashes of the keys that a repair ties to those of the validated rows."""
    target, source, new = validated.target, validated.batch.source, None
    if target.recipe.repairs or any(group.recipe.repairs for group in target.groups):
        chooser = chooser_of(db, source)
        new = validated_candidates(chooser, validated.contract, valid, validated.batch, "false")
    return tied_keys(db, source, validated.index.key_hashes, new)


def _with_verdicts(validated: Validated, choice: Choice) -> str | None:
    contract = validated.contract
    if not (verdicts := verdicts_on_kept_values(contract, choice.values, choice.filled)):
        return None
    columns = {f"r{list(contract.rules).index(name)}": own for name, own in verdicts.items()}
    found = ", ".join(f"{verdict} AS {column}" for column, verdict in columns.items())
    better = ", ".join(f"coalesce(kept.{column}, gate.{column}) AS {column}" for column in columns)
    return f"""(SELECT gate.* REPLACE ({better}) FROM {validated.result.table} gate
        LEFT JOIN (SELECT _row, {found} FROM {choice.table} WHERE NOT stored) kept USING (_row))"""


def _rivals(db: sql.Connection, validated: Validated) -> str:
    """Return a condition for the stored rows that the validated ones compete with."""
    batch = validated.batch
    name = sql.literal(batch.batch)
    conditions = [f"_batch <> {sql.literal(old.batch)}" for old in batches.replaced_by(db, batch)]
    if batch.origin[1:] and taken.any_departed(db, batch.source):
        conditions.append(f"(_batch, _row) NOT IN (FROM {taken.moved(batch.source)})")
    if validated.contract.key_scope == "batch":
        conditions.append(f"_batch = {name}")
    if validated.analysis:  # All of its own rows have been validated again.
        conditions.append(f"_batch <> {name}")
    else:
        read = moves.among(db, "_row", validated.index.rows)
        conditions.append(f"NOT (_batch = {name} AND {read})")
    return " AND ".join(conditions)


def _suspects(
    db: sql.Connection, validated: Validated, valid: str, rivals: str
) -> moves.RowNumbers:
    """Return the hashes of the keys whose rows may not simply land."""
    assert validated.output is not None
    contract = validated.document.contract
    landed = f"{relation_of('landing', contract.source)} WHERE {rivals}"
    repeated = validated.output.repeated_hashes(db, landed)
    found = [f"FROM {repeated}"] if repeated else []
    if contract.on_repeat == "latest" or validated.index.deletes:
        deletes = f"NOT _parsed OR {is_delete(contract, value_columns(validated.contract))}"
        found.append(f"SELECT _key_hash FROM {valid} AND (_unchanged IS NOT NULL OR {deletes})")
    # A key can have candidates and no landed row: its newest is a delete or lacks a kept value,
    # or its landed row is being read again or corrected.
    if contract.on_repeat == "latest" or validated.batch.commit or validated.batch.replaces:
        waiting = f"SELECT _key_hash FROM {standby.relation(db, contract.source)} WHERE {rivals}"
        found.append(f"SELECT _key_hash FROM {valid} AND _key_hash IN ({waiting})")
    if not found:
        return moves.NO_ROWS
    return moves.numbers(db, f"SELECT DISTINCT * FROM ({' UNION ALL '.join(found)})")


def _repeats_in_their_table(db: sql.Connection, contract: Contract, scan: TableScan) -> Repeats:
    """A monitored table's own database has found the repeats, and all of them have landed."""
    if scan.repeated_keys is None:
        return Repeats()
    reasons = key_reason(contract, "'must be unique'")
    return Repeats(
        f"(SELECT _row, {reasons} AS _reasons FROM {sql.register(db, scan.repeated_keys)})"
    )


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
