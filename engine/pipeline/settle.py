"""Bringing the stored rows of some keys into line with the choice of the row for each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from driftdesk.engine.gate.measure import violations_in
from driftdesk.engine.gate.run import Gate, raw_records
from driftdesk.engine.ledger import batches, contracts, monitors, moves, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.moves import Move
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import STATES, State
from driftdesk.engine.pipeline.apply import Decision, apply
from driftdesk.engine.pipeline.choice import (
    Chooser,
    choose,
    chooser_of,
    content_of,
    stored_candidates,
)
from driftdesk.engine.pipeline.executor import NewRows
from driftdesk.engine.pipeline.findings import marked_as_drafted, with_violations
from driftdesk.engine.pipeline.tied_keys import tied_keys
from driftdesk.engine.system import sql
from driftdesk.engine.tables import standby
from driftdesk.engine.tables.warehouse import relation_of


def settle(store: Store, commit: Commit, *, every_key: bool = False) -> None:
    """Move the rows whose fate has changed, among the keys that the commit has touched so far."""
    db, source = commit.db, commit.source
    contested, freed = moves.union(commit.contested_keys), moves.union(commit.freed_keys)
    if not (every_key or len(contested) or len(freed)):
        return
    if every_key:
        where = in_dispute(db, source)
    else:
        contested = np.union1d(contested, tied_keys(db, source, np.append(contested, freed)))
        if len(freed):
            waiting = f"{standby.relation(db, source)} WHERE {moves.among(db, '_key_hash', freed)}"
            contested = np.union1d(contested, standby.key_hashes(db, waiting))
        where = moves.among(db, "_key_hash", contested) if len(contested) else ""
    if where and (decisions := _decide(store, commit, chooser_of(db, source), where)):
        apply(commit, decisions)
        in_quarantine = [
            decision.batch
            for decision in decisions
            if any("quarantined" in (move.before, move.after) for move in decision.moves)
        ]
        report_quarantine(commit, in_quarantine)
    commit.contested_keys.clear()
    commit.freed_keys.clear()


def in_dispute(db: sql.Connection, source: str) -> str:
    """Return a condition for the rows that may not be the only candidate for their key."""
    contract, waiting = contracts.head(db, source), standby.relation(db, source)
    assert contract is not None
    if not contract.key:
        return f"(_batch, _row) IN (SELECT _batch, _row FROM {waiting})"
    if contract.delete_when:  # Rows may have landed before it was known that they are deletes.
        return "true"
    landed, tied = relation_of("landing", source), moves.as_table(db, tied_keys(db, source))
    return f"""_key_hash IN (SELECT _key_hash FROM {waiting} UNION ALL FROM {tied}
        UNION ALL SELECT _key_hash FROM {landed} GROUP BY 1 HAVING count(*) > 1)"""


def misplaced(db: sql.Connection, chooser: Chooser, where: str) -> tuple[str, Mapping[str, str]]:
    """Make a table of the candidates that are not where the choice has them, or not as it has them.

    Return it with the column that holds the value which each field lands with.
    """
    source, table = chooser.contract.source, sql.unique_name("misplaced")
    choice = choose(db, chooser, stored_candidates(db, chooser, where))
    outdated = "".join(
        f""" OR (fate = 'landed' AND (_batch, _row, {column}::VARCHAR) NOT IN (
            SELECT (_batch, _row, {sql.ident(name)}::VARCHAR) FROM {relation_of("landing", source)}
            WHERE {where}))"""
        for name, column in choice.filled.items()
    )
    db.execute(
        f"""CREATE TEMP TABLE {table} AS FROM {choice.table}
        LEFT JOIN (SELECT _batch, _row, reasons FROM {relation_of("quarantine", source)})
        USING (_batch, _row)
        WHERE landed <> (fate = 'landed') OR _reasons IS DISTINCT FROM reasons {outdated}"""
    )
    return table, choice.values


def unsettled_keys(db: sql.Connection, source: str) -> int:
    """Count the keys whose landed values are not those that the choice gives."""
    if monitors.exists(db, source) or not standby.exists(db, source):
        return 0
    chooser = chooser_of(db, source)
    table, values = misplaced(db, chooser, in_dispute(db, source))
    # It is no fault that another row with the same values should have the key.
    query = f"""SELECT count(DISTINCT (scope, key)) FROM (
        SELECT scope, key FROM {table} GROUP BY scope, key, {content_of(chooser.contract, values)}
        HAVING count(*) FILTER (landed) <> count(*) FILTER (fate = 'landed')
            OR bool_or(landed AND fate = 'landed'))"""
    return int(sql.scalar(db, query))


def _decide(store: Store, commit: Commit, chooser: Chooser, where: str) -> list[Decision]:
    db = commit.db
    table, landing_values = misplaced(db, chooser, where)
    query = f"""SELECT _batch, landed, fate, list(_row) AS rows FROM {table}
        GROUP BY ALL ORDER BY 1, 2, 3"""
    if not (groups := db.sql(query).to_arrow_table()):
        return []
    names, were_landed, fates = (groups.column(position).to_pylist() for position in range(3))
    touched = {batch.batch: batch for batch in batches.find(db, batch=names)}
    log = moves.Log(
        db, (name for name, landed in zip(names, were_landed, strict=True) if not landed)
    )
    planned, new = defaultdict[str, list[Move]](list), list[NewRows]()
    for name, landed, fate, listed in zip(names, were_landed, fates, groups["rows"], strict=True):
        batch, rows = touched[name], np.sort(listed.values.to_numpy())
        # A row whose file is pruned could never be replayed, so it does not go to quarantine.
        if fate == "quarantined" and not store.is_pruned(batch):
            new.append(_for_quarantine(store, commit, batch, rows, table))
        elif fate != "landed":
            fate = "standby"
        origins: dict[State, moves.RowNumbers] = {"landed": rows}
        for before, these in origins.items() if landed else _by_state(log, name, rows):
            after = fate if fate != "standby" else _ON_STANDBY.get(before, before)
            if fate != "standby" or after != before:
                planned[name].append(Move(name, these, before, after, for_key=True))
    moving = {name: moves.union(move.rows for move in made) for name, made in planned.items()}
    if not moving:
        return []
    rows_of = f"""{commit.number} AS _commit
        FROM {table} SEMI JOIN {moves.as_pairs(db, moving)} USING (_batch, _row)"""
    count = sum(map(len, moving.values()))
    new += [
        NewRows(
            "landing", f"SELECT {_named(landing_values)}, {rows_of} WHERE fate = 'landed'", count
        ),
        NewRows(
            "standby",
            f"""SELECT {_named(chooser.columns)}, unchanged AS {standby.UNCHANGED},
                sent AS {standby.SENT}, sent_as_delete AS {standby.DELETES}, {rows_of}
            WHERE fate <> 'landed' OR unchanged IS NOT NULL OR sent IS NOT NULL""",
            count,
        ),
    ]
    return [
        Decision(touched[name], moves=made, rows=new if position == 0 else ())
        for position, (name, made) in enumerate(planned.items())
    ]


_ON_STANDBY: dict[State, State] = {"landed": "retracted", "quarantined": "discarded"}
"""The state that a row on standby counts as, by the one that it leaves."""


def _named(values: Mapping[str, str]) -> str:
    named = (f"{column} AS {sql.ident(name)}" for name, column in values.items())
    return ", ".join([*named, "_batch", "_row", "_key_hash"])


def _by_state(
    log: moves.Log, batch: str, rows: moves.RowNumbers
) -> Iterator[tuple[State, moves.RowNumbers]]:
    now = log.states(batch)
    for state in STATES:
        if len(these := np.intersect1d(rows, now.rows_in(state), assume_unique=True)):
            yield state, these


def _for_quarantine(
    store: Store, commit: Commit, batch: Batch, rows: moves.RowNumbers, table: str
) -> NewRows:
    db = commit.db
    contract = contracts.by_hash(db, reports.record(db, batch).contract)
    raw = raw_records(db, Gate(contract, limits=store.settings.limits), store.parts(batch), rows)
    query = f"""SELECT _batch, _row, {commit.number} AS _commit, _raw AS raw, _payload AS payload,
        _reasons AS reasons FROM {table} JOIN {raw} USING (_row)
        WHERE _batch = {sql.literal(batch.batch)}"""
    return NewRows("quarantine", query, len(rows))


def report_quarantine(commit: Commit, wanted: Iterable[Batch]) -> None:
    """Bring the reports of these batches up to date with the rows that they have in quarantine."""
    db, decisions = commit.db, []
    found = batches.find(db, batch=[batch.batch for batch in wanted], status="landed")
    records = reports.records(db, found)
    for batch in found:
        record = records[batch.batch]
        contract = contracts.by_hash(db, record.contract)
        rows = f"""(SELECT _row, reasons AS _reasons FROM {relation_of("quarantine", batch.source)}
            WHERE _batch = {sql.literal(batch.batch)})"""
        violations = marked_as_drafted(db, contract, violations_in(db, rows))
        if violations != record.report.violations:
            record = with_violations(record, contract, violations)
            decisions.append(Decision(batch, record.reporting(rows=batch.rows)))
    if decisions:
        apply(commit, decisions)
