"""Landing at once the quarantines that an action empties, as after a value is approved.

Deciding and committing batch by batch costs some thirty statements each. Where every row passes
the gate and meets no other key, the result is known, and a few statements do for any number.
"""

from collections import defaultdict

import numpy as np

from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.measure import index_of
from driftdesk.engine.ledger import moves, recipes, reports
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.pipeline.analyse import Validated
from driftdesk.engine.pipeline.decide import replayed_record
from driftdesk.engine.pipeline.executor import repeating
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import landing, remove_quarantined, tables_of


def release(commit: Commit, validated: list[Validated]) -> set[str]:
    """Returns the names of the batches that it has dealt with."""
    db = commit.db
    if not (chosen := _without_rivals(db, [*filter(_empties, validated)], validated)):
        return set()
    rows = {each.batch.batch: each.groups[0][1] for each in chosen}
    remove_quarantined(commit, rows)
    alike: dict[tuple[str, int], list[Validated]] = defaultdict(list)
    for each in chosen:
        assert each.output.result.slice_of is not None
        alike[each.output.result.slice_of[0], id(each.groups[0][0])].append(each)
    for (table, _), same in alike.items():
        _land(commit, table, same)
    before = reports.records(db, [each.batch for each in chosen])
    after = []
    for each in chosen:
        record, counts = replayed_record(each, before[each.batch.batch], []), each.batch.rows
        counts = counts.but(landed=counts.landed + counts.quarantined, quarantined=0)
        after.append((each.batch, record.reporting(rows=counts)))
    reports.save_all(commit, after)
    return set(rows)


def _empties(validated: Validated) -> bool:
    result, batch = validated.output.result, validated.batch
    plain = not (validated.analysis or validated.contract.checks or batch.replaces)
    return bool(
        plain
        and result.slice_of
        and result.index
        and (len(result.index.rows), len(result.index.failing)) == (batch.rows.quarantined, 0)
    )


def _without_rivals(
    db: sql.Connection, chosen: list[Validated], every: list[Validated]
) -> list[Validated]:
    """Less those with a key that has landed, or that any other row of the action has."""
    if not chosen or not (contract := chosen[0].contract).key:
        return chosen
    results = {each.batch.batch: each.output.result for each in every}
    hashes = {
        n: (r.index or index_of(sql.scanner(db, r.table))).key_hashes for n, r in results.items()
    }
    rivals = repeating(
        db, moves.union(hashes.values()), f"{landing(db, contract.source)} WHERE true"
    )
    return [each for each in chosen if not np.isin(hashes[each.batch.batch], rivals).any()]


def _land(commit: Commit, table: str, same: list[Validated]) -> None:
    """They share a recipe, and a table of the gate's."""
    recipe = same[0].groups[0][0]
    values = ", ".join(f"{c} AS {sql.ident(n)}" for n, c in value_columns(recipe.contract).items())
    slices = [(each.output.result.slice_of, each.batch.batch) for each in same]
    owners = ", ".join(f"({own[1]}, {sql.literal(batch)})" for own, batch in slices if own)
    tables_of(commit.db, commit.source).insert(
        "landing",
        f"""SELECT {values}, _batch, _row, {commit.number} AS _commit, _key_hash
        FROM {table} JOIN (VALUES {owners}) owners(_job, _batch) USING (_job)
        ORDER BY _job, _row""",
    )
    id = recipes.save(commit.db, recipe)
    moves.record(
        commit,
        *(
            moves.Move(each.batch.batch, each.groups[0][1], "quarantined", "landed", recipe=id)
            for each in same
        ),
    )
