"""Figures over many batches, for lists that cannot wait to load each one."""

from typing import Any

from driftdesk.engine.detect.cadence import ARRIVALS
from driftdesk.engine.system import sql

_RECENT = 30
_TOTALS = f"""
SELECT source, count(*) AS batches, sum(read) AS read, sum(landed) AS landed, sum(held) AS held,
    sum(quarantined) AS quarantined, sum(discarded) AS discarded, sum(retracted) AS retracted,
    count_if(status = 'held') AS held_batches,
    min(arrived_at) FILTER (WHERE status = 'held') AS oldest_hold,
    arg_max(batch, (arrived_at, commit)) AS last_batch, max(arrived_at) AS last_arrival,
    -- History that was backfilled today does not make a source overdue today.
    max(CASE WHEN timed THEN arrived_at ELSE greatest(arrived_at, received_at) END) AS last_heard,
    max(epoch(arrived_at), {ARRIVALS}) AS arrivals,
    list_reverse(arg_max(read, (arrived_at, commit), {_RECENT})) AS volumes,
    list_reverse(arg_max(quarantined / greatest(read, 1), (arrived_at, commit), {_RECENT}))
        AS quarantine_rates
FROM ledger.batches GROUP BY source
"""


def by_source(db: sql.Connection) -> dict[str, dict[str, Any]]:
    """Return each source's row totals, latest arrivals and recent volumes."""
    return {row["source"]: row for row in sql.records(db, _TOTALS)}


def by_batch(db: sql.Connection, source: str) -> list[dict[str, Any]]:
    """List the status and row counts of each of the source's batches, newest first."""
    query = """SELECT batch, arrived_at, name, status, severity, read, landed, quarantined,
            baseline_policy IS NOT NULL AS accepted
        FROM ledger.batches WHERE source = ? ORDER BY arrived_at DESC, commit DESC"""
    return sql.records(db, query, [source])
