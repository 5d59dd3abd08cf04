"""A Selection as SQL over a quarantine table."""

from driftdesk.engine.ledger import batches, contracts, moves
from driftdesk.engine.model.actions import Selection
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import quarantine


def reason_condition(selection: Selection, reason: str) -> str:
    """Return SQL that tests the struct `reason` for the selected field, rule and value.

    It is empty if the selection names none of them.
    """
    wanted = {"field": selection.field, "rule": selection.rule, "value": selection.value}
    given = [f"{reason}.{k} = {sql.literal(v)}" for k, v in wanted.items() if v is not None]
    return " AND ".join(given)


def condition(db: sql.Connection, source: str, selection: Selection) -> str:
    """Return a SQL condition for the quarantined rows that the selection matches."""
    conditions = []
    if selection.batch:
        conditions.append(f"_batch = {sql.literal(batches.get(db, selection.batch, source).batch)}")
    if reason := reason_condition(selection, "r"):
        conditions.append(f"len(list_filter(reasons, lambda r: {reason})) > 0")
    if selection.search:
        conditions.append(f"contains(lower(payload), lower({sql.literal(selection.search)}))")
    if selection.rows is not None:
        by_batch: dict[str, list[str]] = {}
        for batch, row in selection.rows:
            by_batch.setdefault(batch, []).append(f"{row:d}")
        named = [
            f"(_batch = {sql.literal(batch)} AND _row IN ({', '.join(rows)}))"
            for batch, rows in by_batch.items()
        ]
        conditions.append(f"({' OR '.join(named) or 'false'})")
    if selection.any_of is not None:
        either = [f"({condition(db, source, option)})" for option in selection.any_of]
        conditions.append(f"({' OR '.join(either) or 'false'})")
    return " AND ".join(conditions) or "true"


def selected_rows(
    db: sql.Connection, source: str, selection: Selection
) -> dict[str, moves.RowNumbers]:
    """Return the numbers of the quarantined rows that the selection matches, by batch."""
    if not contracts.head_hash(db, source):
        return {}
    return moves.by_batch(db, f"{quarantine(db, source)} WHERE {condition(db, source, selection)}")
