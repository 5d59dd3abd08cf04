"""Putting each row of a batch beside another source's row for its key, as it was at the time."""

from collections.abc import Mapping

from driftdesk.engine.checks import counterparts
from driftdesk.engine.checks.subject import Subject, as_key
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.system import sql
from driftdesk.engine.tables import standby


def paired_rows(
    subject: Subject,
    other: Contract,
    match: Mapping[str, str],
    values: Mapping[str, tuple[str, str]],
) -> str:
    """Return SQL for the batch's rows that have a counterpart, each with some of its values.

    `values` maps a name for each of those to the other's field and the SQL that reads it. They are
    null, and `_too_early` is true, where the other source only had the key later.
    """
    own, theirs = (
        as_key(list(side)) for side in zip(*subject.comparable(other, match), strict=True)
    )
    rows = f"{subject.table} WHERE _parsed"
    # A row that is the only one for its key, and never changes, is the same at any time.
    one_for_key = bool(other.key) and set(other.key) <= set(match.values())
    one_for_key &= other.key_scope == "source"
    fixed = one_for_key and other.on_repeat != "latest" and other.source not in subject.copies
    timed = not (fixed or other.snapshot) and subject.event_times(other)
    own_time, their_time = timed or ("0", "0")
    versions = _versions(subject, other, with_superseded=bool(timed))
    carried = ", ".join(
        f"""(last_value(CASE WHEN NOT list_contains(_kept, {sql.literal(field)})
            THEN {{value: {value}}} END IGNORE NULLS) OVER in_order).value AS {name}"""
        for name, (field, value) in values.items()
    )
    history = f"""SELECT {theirs} AS _key, {their_time} AS _since, {carried} FROM {versions}
        WHERE {theirs} IN (SELECT {own} FROM {rows}) AND {their_time} IS NOT NULL
        WINDOW in_order AS (PARTITION BY {theirs} ORDER BY {their_time}, _stands, _rank, _row)
        QUALIFY lead({their_time}) OVER in_order IS DISTINCT FROM {their_time}"""
    # Where a key's earlier rows are overwritten, that none is left does not show that none was.
    known = "_since IS NOT NULL" if one_for_key else "_own_key IN (SELECT _key FROM history)"
    return f"""(WITH history AS MATERIALIZED ({history})
        SELECT *, _since IS NULL AS _too_early
        FROM (SELECT *, {own} AS _own_key, {own_time} AS _own_time FROM {rows})
        ASOF LEFT JOIN history ON _own_key = _key AND _own_time >= _since
        WHERE _own_time IS NOT NULL AND {known})"""


def _versions(subject: Subject, other: Contract, *, with_superseded: bool) -> str:
    """Return SQL for the other source's rows. Of those for one time, the last in order is taken.

    `_stands` and `_rank` give that order, and `_kept` names the fields that a row left unchanged.
    """
    rows = f"SELECT *, true AS _stands, []::VARCHAR[] AS _kept FROM {subject.current(other)}"
    if with_superseded and other.on_repeat == "latest" and other.source not in subject.copies:
        rows += f""" UNION ALL BY NAME
            SELECT {standby.LANDING_COLUMNS}, false AS _stands,
                coalesce({standby.UNCHANGED}, []) AS _kept
            FROM {standby.relation(subject.db, other.source)} WHERE {standby.DELETES} IS NOT true"""
    every = subject.timeline(other.source)
    known = subject.known_batches(other)
    # A later batch counts only for the keys that no earlier one has, as it may have been late.
    later = sorted(set(every) - set(known), key=counterparts.order, reverse=True)
    ranked = sorted(every, key=counterparts.order) if with_superseded else [*later, *known]
    names = f"[{sql.literals(batch.batch for batch in ranked)}]::VARCHAR[]"
    ranks = f"SELECT unnest({names}) AS _batch, unnest(range({len(ranked)})) AS _rank"
    return f"(FROM ({rows}) JOIN ({ranks}) USING (_batch))"
