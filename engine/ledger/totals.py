"""Figures over many batches, for lists that cannot wait to load each one."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from driftdesk.engine.detect.cadence import ARRIVALS
from driftdesk.engine.detect.schedule import BatchTimes
from driftdesk.engine.ledger.batches import FOUND, OBSERVED, ORIGIN, PROMPTED, QUESTION
from driftdesk.engine.ledger.commits import UNDONE
from driftdesk.engine.system import sql

_RECENT = 30
_TOTALS = f"""
SELECT source, count(*) AS batches, sum(read) AS read, sum(landed) AS landed, sum(held) AS held,
    sum(quarantined) AS quarantined, sum(discarded) AS discarded, sum(retracted) AS retracted,
    count_if(status = 'held') AS held_batches,
    min(arrived_at) FILTER (WHERE status = 'held') AS oldest_hold,
    arg_max(batch, (arrived_at, commit)) AS last_batch, max(arrived_at) AS last_arrival,
    count_if(status = 'landed') AS landed_batches,
    list_reverse(arg_max(read, (arrived_at, commit), {_RECENT})) AS volumes,
    list_reverse(arg_max(quarantined / greatest(read, 1), (arrived_at, commit), {_RECENT}))
        AS quarantine_rates
FROM ledger.batches GROUP BY source
"""


def by_source(db: sql.Connection) -> dict[str, dict[str, Any]]:
    """Return each source's row totals, latest arrival and recent volumes."""
    return {row["source"]: row for row in sql.records(db, _TOTALS)}


def times(db: sql.Connection, sources: Iterable[str]) -> dict[str, list[BatchTimes]]:
    """Return the times of each source's latest batches, in the order of their commits.

    A part of a table is dated by its value, and still turns up by itself. A file that is not timed
    was backfilled, or took the time of the batch that it corrects. An undone load never came.
    """
    query = f"""SELECT source, epoch(received_at), epoch(arrived_at),
            epoch(if(observed AND NOT timed, arrived_at, period)), timed,
            NOT json_exists(context, '{PROMPTED}') AND NOT same_id
                AND (timed OR observed OR (of_table AND period IS NOT NULL)),
            replaces IS NOT NULL OR (status = 'held' AND json_exists(context, '{QUESTION}')),
            observed OR of_table, json_exists(context, '{FOUND}')
        FROM (SELECT *, json_exists(context, '{OBSERVED}') AS observed,
                coalesce(json_array_length(context, '{ORIGIN}') > 1, false) AS of_table,
                replaces IS NOT NULL AND delivery LIKE 'id:%' AND NOT of_table AND count(*) OVER (
                    PARTITION BY source, delivery ORDER BY commit) > 1 AS same_id
            FROM ledger.batches WHERE {sql.one_of("source", sources)} AND NOT {UNDONE}
            QUALIFY row_number() OVER (PARTITION BY source ORDER BY arrived_at DESC) <= {ARRIVALS})
        ORDER BY commit"""
    found = defaultdict(list)
    for source, *values in sql.rows(db, query):
        found[source].append(BatchTimes(*values))
    return found


def unevaluated_checks(db: sql.Connection) -> dict[str, dict[str, bool]]:
    """Name the checks that missed rows of each source's latest landed batch, and if that failed."""
    query = """SELECT source, check_name, bool_or(severity <> 'info') FROM ledger.findings
        WHERE kind = 'unevaluated' AND check_name IS NOT NULL AND batch IN (
            SELECT arg_max(batch, (arrived_at, commit)) FROM ledger.batches
            WHERE status = 'landed' GROUP BY source)
        GROUP BY ALL ORDER BY ALL"""
    found: dict[str, dict[str, bool]] = defaultdict(dict)
    for source, name, failed in sql.rows(db, query):
        found[source][name] = failed
    return found


def samples(db: sql.Connection) -> dict[str, int]:
    """Count the samples that stand in for each source's batches, as `History` chooses them."""
    query = f"""SELECT source, count(*) FROM (SELECT source, hash FROM ledger.samples
            QUALIFY commit = max(commit) OVER (PARTITION BY source))
        ANTI JOIN ledger.batches USING (source, hash)
        WHERE source NOT IN (
            SELECT source FROM ledger.batches WHERE json_exists(context, '{OBSERVED}'))
        GROUP BY source"""
    return dict(sql.rows(db, query))


def by_batch(db: sql.Connection, source: str) -> list[dict[str, Any]]:
    """List the status and row counts of each of the source's batches, newest first."""
    query = """SELECT batch, arrived_at, name, status, severity, read, landed, quarantined,
            baseline_policy IS NOT NULL AS accepted
        FROM ledger.batches WHERE source = ? ORDER BY arrived_at DESC, commit DESC"""
    return sql.records(db, query, [source])
