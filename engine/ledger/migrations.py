"""Bringing an older warehouse up to today's format."""

import json
import re
from collections.abc import Callable
from datetime import datetime

from driftdesk.engine.inputs.names import time_in_path
from driftdesk.engine.ledger import batches, schema
from driftdesk.engine.model import urls
from driftdesk.engine.system import sql

# Format 1 kept a finding's kind, check and fields in `cause`, joined by a control character.
_FROM_FORMAT_1 = """
ALTER TABLE ledger.moves RENAME judged_in TO validated_in;
ALTER TABLE ledger.batches RENAME lesson TO baseline_policy;
ALTER TABLE ledger.reports RENAME lesson TO baseline_policy;
ALTER TABLE ledger.settled RENAME TO left_quarantine;
ALTER TABLE ledger.incidents DROP cause;
ALTER TABLE ledger.outbox ADD done VARCHAR[];
CREATE TABLE ledger.cursors (batch VARCHAR, input VARCHAR, cursor VARCHAR);

CREATE TABLE ledger.incident_batches AS
SELECT incident, f.batch, max(if(state = 'resolved', 0, quarantined)) AS quarantined,
    if(state = 'resolved', 0, NULL)::BIGINT AS ended_in
FROM ledger.findings f JOIN ledger.incidents USING (incident) GROUP BY ALL;

CREATE OR REPLACE TABLE ledger.findings AS
SELECT f.* EXCLUDE (cause, incident), nullif(split_part(cause, chr(31), 2), '') AS check_name,
    string_split(cause, chr(31))[3:] AS fields,
    coalesce(if(kind IN ('new_value', 'vanished_value'), (
        SELECT any_value(x.values) FROM (
            SELECT unnest(from_json(report -> 'findings',
                '[{"kind": "VARCHAR", "message": "VARCHAR", "values": ["VARCHAR"]}]')) AS x
            FROM ledger.reports r WHERE r.batch = f.batch AND r.commit = b.reported_in)
        WHERE x.kind = f.kind AND x.message = f.message), NULL), []) AS subjects
FROM ledger.findings f JOIN ledger.batches b USING (batch) ORDER BY f.rowid;

-- Format 1 closed a warning once a later batch came. An upgrade must not page for those again.
CREATE TABLE ledger.dismissed AS
SELECT 0::BIGINT AS commit, batch, kind, check_name, fields, NULL::VARCHAR AS value
FROM ledger.findings f JOIN ledger.batches b USING (batch)
WHERE f.severity <> 'info' AND status = 'landed' AND f.quarantined = 0 AND batch NOT IN (
    SELECT arg_max(batch, (arrived_at, commit)) FROM ledger.batches
    WHERE status IN ('landed', 'held') GROUP BY source);

-- Rows got their values from the contract and the repairs in the report that validated them.
CREATE TEMP TABLE made_with AS
SELECT batch, r.commit, '{"contract":' || model || ',"repairs":' || repairs || '}' AS recipe,
    (md5_number_lower(recipe) >> 1)::BIGINT AS id
FROM ledger.reports r JOIN (SELECT DISTINCT hash, model FROM ledger.contracts) ON hash = contract;
CREATE TABLE ledger.recipes AS SELECT DISTINCT id, recipe FROM made_with;
CREATE OR REPLACE TABLE ledger.moves AS
SELECT m.*, if(to_state = 'landed', id, if(from_state = 'landed' AND undoes > 0, 0, NULL)) AS recipe
FROM ledger.moves m LEFT JOIN made_with w ON w.batch = m.batch AND w.commit = validated_in
LEFT JOIN ledger.commits c ON c.commit = m.commit ORDER BY m.commit, step, first_row;
DROP TABLE made_with;

CREATE SCHEMA IF NOT EXISTS "current";
ALTER TABLE ledger.commits ADD COLUMN details VARCHAR;
CREATE TABLE ledger.monitors (source VARCHAR, monitor VARCHAR, progress VARCHAR);
CREATE TABLE ledger.slices (source VARCHAR, batch VARCHAR, slice VARCHAR, digests BLOB);
CREATE TABLE ledger.patches (source VARCHAR, id VARCHAR, patch VARCHAR, commit BIGINT);
"""

# Format 2 had a table of positions for each kind of input.
_FROM_FORMAT_2 = """
CREATE TABLE ledger.positions (
    source VARCHAR, input VARCHAR, key VARCHAR, value VARCHAR, batch VARCHAR, is_cursor BOOLEAN);
INSERT INTO ledger.positions SELECT source, 'cursor', input, cursor, batch, true
FROM ledger.cursors JOIN ledger.batches USING (batch) ORDER BY commit;
INSERT INTO ledger.positions
SELECT source, 'inbox', file, json_object('stamp', stamp, 'problem', problem), batch, false
FROM ledger.inbox;
INSERT INTO ledger.positions SELECT source, 'monitor', 'table', progress, NULL, false
FROM ledger.monitors;
INSERT INTO ledger.positions SELECT source, 'monitor', batch, slice, batch, false
FROM ledger.slices;
CREATE TABLE ledger.digests (batch VARCHAR, digests BLOB USING COMPRESSION uncompressed);
INSERT INTO ledger.digests SELECT batch, digests FROM ledger.slices;
ALTER TABLE ledger.monitors DROP progress;
-- Its tables were divided into days in UTC, whatever the database's zone.
UPDATE ledger.monitors SET monitor = json_merge_patch(monitor, '{"zone": "UTC"}');
DROP TABLE ledger.cursors;
DROP TABLE ledger.inbox;
DROP TABLE ledger.slices;
CREATE TABLE ledger.taken (
    _batch VARCHAR, _row BIGINT, part VARCHAR, identity UBIGINT, lead UBIGINT, content UBIGINT,
    fate VARCHAR, has_left BOOLEAN, retracted_in BIGINT);
ALTER TABLE ledger.batches ADD period TIMESTAMPTZ;
CREATE TABLE ledger.unreviewed AS SELECT DISTINCT source FROM ledger.batches
WHERE source NOT IN (SELECT source FROM ledger.monitors);
"""

MIGRATIONS = {1: _FROM_FORMAT_1, 2: _FROM_FORMAT_2}
"""By the format that each one leaves. They run in order, in one transaction."""


def migrate(db: sql.Connection, found: int) -> None:
    for version in range(found, schema.FORMAT):
        db.execute(MIGRATIONS[version])
    if found < 3:
        _order_snapshots_by_period(db)
        _remove_passwords(db)
    db.execute("UPDATE ledger.format SET version = ?", [schema.FORMAT])


def _order_snapshots_by_period(db: sql.Connection) -> None:
    """Give each batch the period in its name, or its original's, and make `current` go by that."""
    periods: dict[str, datetime | None] = {}
    query = "SELECT batch, name, replaces, context FROM ledger.batches ORDER BY commit"
    for batch, name, replaces, context in sql.rows(db, query):
        own = None if batches.OBSERVED in json.loads(context or "{}") else time_in_path(name)
        periods[batch] = periods.get(replaces, own)
    db.execute(
        """UPDATE ledger.batches SET period = dated.period
        FROM (SELECT unnest($1::VARCHAR[]) AS batch, unnest($2::TIMESTAMPTZ[]) AS period) dated
        WHERE batches.batch = dated.batch""",
        [list(periods), list(periods.values())],
    )
    views = """SELECT view_name FROM duckdb_views()
        WHERE database_name = current_database() AND schema_name = 'current'"""
    for source in sql.column(db, f"{views} AND view_name IN (SELECT source FROM ledger.contracts)"):
        name = sql.ident(source)
        db.execute(
            f"""CREATE OR REPLACE VIEW "current".{name} AS
            FROM landing.{name} WHERE _batch = {batches.latest_landed(source)}"""
        )


def _remove_passwords(db: sql.Connection) -> None:
    """Clean the URLs that format 2 kept whole, because it took their password for a port."""
    for table, column, clean in (
        ("monitors", "monitor", _in_json(urls.storable)),
        ("incidents", "finding", _in_json(urls.redact)),
        ("outbox", "alert", _in_json(urls.redact)),
        ("outbox", "problem", urls.redact),
    ):
        query = f"SELECT DISTINCT {column} FROM ledger.{table} WHERE {column} LIKE '%://%@%'"
        for text in sql.column(db, query):
            update = f"UPDATE ledger.{table} SET {column} = ? WHERE {column} = ?"
            db.execute(update, [clean(text), text])


def _in_json(clean: Callable[[str], str]) -> Callable[[str], str]:
    """Make a function that cleans each string of a JSON text that has a URL."""

    def cleaned(string: re.Match[str]) -> str:
        return json.dumps(clean(json.loads(string[0]))) if "://" in string[0] else string[0]

    return lambda text: re.sub(r'"(?:[^"\\]|\\.)*"', cleaned, text)


def unreviewed(db: sql.Connection) -> list[str]:
    """List the sources that have not been searched for damage since they were migrated."""
    return sql.column(db, "SELECT source FROM ledger.unreviewed ORDER BY 1")


def mark_reviewed(db: sql.Connection, source: str) -> None:
    db.execute("DELETE FROM ledger.unreviewed WHERE source = ?", [source])
