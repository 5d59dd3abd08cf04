"""The ledger's tables.

Tables with large values only ever grow: DuckDB appends cheaply, but an update rewrites the
whole column of a row group.
"""

from driftdesk.engine.gate.compile import REASONS
from driftdesk.engine.system import sql

FORMAT = 3
STORAGE_VERSION = "v1.4.0"

QUARANTINE_COLUMNS = f"""_batch VARCHAR, _row BIGINT, _commit BIGINT, raw BLOB, payload VARCHAR,
    reasons {REASONS}"""

_TABLES = f"""
CREATE SCHEMA landing;
CREATE SCHEMA quarantine;
CREATE SCHEMA "current";
CREATE SCHEMA ledger;
CREATE TABLE ledger.format AS SELECT {FORMAT} AS version;

-- The audit log. Every write is one commit. `details` has its summary with the values typed, and
-- what it did to landed rows.
CREATE TABLE ledger.commits (
    commit BIGINT, made_at TIMESTAMPTZ, actor VARCHAR, action VARCHAR, source VARCHAR,
    summary VARCHAR, why VARCHAR, undoes BIGINT, details VARCHAR);

-- Each run of rows that changed state. `validated_in` is the commit that decided on that state,
-- and is null where they only followed other rows with their key. `recipe` is the one that they
-- last landed or went on standby with: 0 for none, and null where it stays the same.
CREATE TABLE ledger.moves (
    commit BIGINT, step INTEGER, batch VARCHAR, first_row BIGINT, last_row BIGINT,
    from_state VARCHAR, to_state VARCHAR, validated_in BIGINT, recipe BIGINT);

CREATE TABLE ledger.recipes (id BIGINT, recipe VARCHAR);

-- `edits` is null for a version that was written by hand.
CREATE TABLE ledger.contracts (
    commit BIGINT, source VARCHAR, version INTEGER, hash VARCHAR, text VARCHAR, model VARCHAR,
    edits VARCHAR);

CREATE TABLE ledger.batches (
    batch VARCHAR, source VARCHAR, commit BIGINT, name VARCHAR, hash VARCHAR, delivery VARCHAR,
    files VARCHAR, arrived_at TIMESTAMPTZ, timed BOOLEAN, received_at TIMESTAMPTZ,
    replaces VARCHAR, context VARCHAR, status VARCHAR, severity VARCHAR, baseline_policy VARCHAR,
    reported_in BIGINT, profiled_in BIGINT, read BIGINT, landed BIGINT, quarantined BIGINT,
    held BIGINT, discarded BIGINT, retracted BIGINT, pruned_in BIGINT, period TIMESTAMPTZ);

-- A batch as each commit left it.
CREATE TABLE ledger.reports (
    commit BIGINT, batch VARCHAR, driftdesk VARCHAR, contract VARCHAR, repairs VARCHAR,
    baseline_policy VARCHAR, profiled_in BIGINT, diagnosed VARCHAR, report VARCHAR);

-- One row for the batch as a whole, then one for each field.
CREATE TABLE ledger.profiles (
    commit BIGINT, batch VARCHAR, position INTEGER, section VARCHAR, field VARCHAR,
    profile VARCHAR USING COMPRESSION uncompressed);

-- What drift detection keeps of a batch, in pieces. Only recent ones are read.
CREATE TABLE ledger.evidence (
    commit BIGINT, batch VARCHAR, position INTEGER, piece BLOB USING COMPRESSION uncompressed);

-- The files that a contract was inferred from, which stand in for history at first.
CREATE TABLE ledger.samples (
    commit BIGINT, source VARCHAR, hash VARCHAR, dated TIMESTAMPTZ, layout VARCHAR,
    profile VARCHAR, evidence BLOB);

-- The findings of each batch's latest report.
CREATE TABLE ledger.findings (
    batch VARCHAR, source VARCHAR, kind VARCHAR, severity VARCHAR, accepted BOOLEAN,
    quarantined BIGINT, message VARCHAR, check_name VARCHAR, fields VARCHAR[],
    subjects VARCHAR[]);

CREATE TABLE ledger.incidents (
    incident VARCHAR, source VARCHAR, severity VARCHAR, finding VARCHAR,
    state VARCHAR, batch VARCHAR, since TIMESTAMPTZ, opened_at TIMESTAMPTZ,
    resolved_at TIMESTAMPTZ, acknowledged_by VARCHAR, snoozed_until TIMESTAMPTZ);

-- The findings that a person has answered by dismissing their incident.
CREATE TABLE ledger.dismissed (
    commit BIGINT, batch VARCHAR, kind VARCHAR, check_name VARCHAR, fields VARCHAR[],
    value VARCHAR);

-- The batches that an incident is about, each until the commit `ended_in` freed it of the finding.
CREATE TABLE ledger.incident_batches (
    incident VARCHAR, batch VARCHAR, quarantined BIGINT, ended_in BIGINT);

-- `quiet` marks the events of a backfill, which alert nobody.
CREATE TABLE ledger.incident_events (commit BIGINT, incident VARCHAR, event VARCHAR, quiet BOOLEAN);

-- Each alert for each route, from when it falls due until it is sent.
CREATE TABLE ledger.outbox (
    id BIGINT, route VARCHAR, incident VARCHAR, event VARCHAR, raised_in BIGINT, alert VARCHAR,
    state VARCHAR, attempts INTEGER, tried_at TIMESTAMPTZ, retry_at TIMESTAMPTZ, problem VARCHAR,
    done VARCHAR[]);

-- How far each input has been read, in its own terms. A cursor has a row for each of its batches.
CREATE TABLE ledger.positions (
    source VARCHAR, input VARCHAR, key VARCHAR, value VARCHAR, batch VARCHAR, is_cursor BOOLEAN);

-- Digests of each row that was taken from a table. `part` is its value of the batch expression, or
-- its cursor's range. `fate` and `has_left` say why the table no longer has it as it was.
CREATE TABLE ledger.taken (
    _batch VARCHAR, _row BIGINT, part VARCHAR, identity UBIGINT, lead UBIGINT, content UBIGINT,
    fate VARCHAR, has_left BOOLEAN, retracted_in BIGINT);

-- Where each monitored source's rows are.
CREATE TABLE ledger.monitors (source VARCHAR, monitor VARCHAR);

-- For each batch of such a source, a short digest of each row.
CREATE TABLE ledger.digests (batch VARCHAR, digests BLOB USING COMPRESSION uncompressed);

-- Changes to its tables, from when their SQL is made. `commit` is null until they are seen there.
CREATE TABLE ledger.patches (source VARCHAR, id VARCHAR, patch VARCHAR, commit BIGINT);

-- `onward` extends a repair from its batch to all that arrive after it.
CREATE TABLE ledger.repairs (
    id INTEGER, commit BIGINT, source VARCHAR, batch VARCHAR, onward BOOLEAN, repair VARCHAR,
    stopped_in BIGINT);

-- For a source loaded through Spark: each batch's folder, and whether its good rows are landed.
CREATE TABLE ledger.parquet (
    commit BIGINT, source VARCHAR, batch VARCHAR, folder VARCHAR, contract VARCHAR,
    landing BOOLEAN);

-- The rows in those files that have since moved on.
CREATE TABLE ledger.withdrawn (_batch VARCHAR, _row BIGINT);

-- The sources of an earlier format that have not been searched for what it let through.
CREATE TABLE ledger.unreviewed (source VARCHAR);

-- Rows as they stood in quarantine, until the commit `left_in` took them out.
CREATE TABLE ledger.left_quarantine (left_in BIGINT, {QUARANTINE_COLUMNS});
"""


def create(db: sql.Connection) -> None:
    db.execute(_TABLES)
