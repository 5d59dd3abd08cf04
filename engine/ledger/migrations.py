"""Bringing an older warehouse up to today's format."""

from driftdesk.engine.ledger import schema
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
SELECT * EXCLUDE (cause, incident), nullif(split_part(cause, chr(31), 2), '') AS check_name,
    string_split(cause, chr(31))[3:] AS fields
FROM ledger.findings;
"""

MIGRATIONS = {1: _FROM_FORMAT_1}
"""By the format that each one leaves. They run in order, in one transaction."""


def migrate(db: sql.Connection, found: int) -> None:
    for version in range(found, schema.FORMAT):
        db.execute(MIGRATIONS[version])
    db.execute("UPDATE ledger.format SET version = ?", [schema.FORMAT])
