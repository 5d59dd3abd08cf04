"""Batches in the ledger, with their reports."""

import json
from datetime import datetime
from typing import Any

from pydantic import Field

from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.fixes import Repair
from driftdesk.engine.model.report import (
    SEVERITIES,
    BaselinePolicy,
    Finding,
    Report,
    Rows,
    Severity,
    Status,
)
from driftdesk.engine.model.values import Value
from driftdesk.engine.model.version import VERSION
from driftdesk.engine.read.records import Layout
from driftdesk.engine.system import sql


class ArchivedFile(Value):
    name: str
    hash: str
    layout: Layout | None = None


class Batch(Value):
    batch: str
    source: str
    commit: int = 0
    name: str | None
    hash: str
    delivery: str
    """Its identity: the same one again is skipped."""
    files: list[ArchivedFile]
    arrived_at: datetime
    timed: bool
    """False where the arrival was derived in a backfill."""
    received_at: datetime
    replaces: str | None = None
    context: dict[str, Any] = Field(default={})
    """What came with the delivery that a replay needs again."""
    status: Status = "held"
    severity: Severity | None = None
    """Of its worst finding that is not accepted."""
    lesson: BaselinePolicy | None = None
    reported_in: int = 0
    profiled_in: int = 0
    pruned_in: int | None = None
    """The commit that removed its file from the archive."""
    rows: Rows = Field(default_factory=Rows)


class BatchRecord(Value):
    """A batch as one commit left it, with all that is needed to judge it that way again."""

    contract: str
    repairs: dict[int, Repair]
    lesson: BaselinePolicy | None
    profiled_in: int
    diagnosed: list[Finding]
    """The findings that do not come from the rows in quarantine."""
    report: Report


def next_id(db: sql.Connection) -> str:
    return f"b-{sql.scalar(db, 'SELECT count(*) + 1 FROM ledger.batches'):06d}"


def last_added(db: sql.Connection, source: str) -> int | None:
    """The commit that added the source's newest batch."""
    return (
        sql.scalar(db, "SELECT max(commit) FROM ledger.batches WHERE source = ?", [source]) or None
    )


def last_changed(db: sql.Connection, source: str) -> int:
    """The last commit that can have moved rows of the source."""
    query = "SELECT coalesce(max(reported_in), 0) FROM ledger.batches WHERE source = ?"
    return int(sql.scalar(db, query, [source]))


def find(
    db: sql.Connection, where: str, *parameters: object, last: int | None = None
) -> list[Batch]:
    """In order of arrival."""
    limit = "" if last is None else f"LIMIT {last:d}"
    found = sql.records(
        db,
        f"FROM ledger.batches WHERE {where} ORDER BY arrived_at DESC, commit DESC {limit}",
        parameters,
    )
    return [
        Batch.model_validate(
            row
            | {
                "files": json.loads(row["files"]),
                "context": json.loads(row["context"]),
                "rows": row,
            }
        )
        for row in reversed(found)
    ]


def get(db: sql.Connection, batch: str, source: str | None = None) -> Batch:
    """`42` and `b-42` also name b-000042."""
    number = str(batch).removeprefix("b-")
    found = find(db, "batch = ?", f"b-{number.zfill(6)}")
    if not found:
        raise DriftdeskError(f"There is no batch {batch!r}. `driftdesk log` lists recent ones.")
    if source and found[0].source != source:
        raise DriftdeskError(f"{found[0].batch} belongs to {found[0].source}, not to {source}.")
    return found[0]


def replaced_by(db: sql.Connection, batch: Batch) -> list[Batch]:
    """What a correction takes the place of: the original, and every earlier correction of it."""
    if not batch.replaces:
        return []
    original = get(db, batch.replaces)
    while original.replaces:
        original = get(db, original.replaces)
    family, newest = [original], [original]
    while newest := find(db, f"replaces IN ({sql.literals(each.batch for each in newest)})"):
        family += newest
    others = [each for each in family if each.batch != batch.batch]
    earlier = [each for each in others if not batch.commit or each.commit < batch.commit]
    return [each for each in earlier if each.status in ("landed", "held")]


def add(commit: Commit, batch: Batch, judgement: BatchRecord) -> None:
    row = batch.model_dump(exclude={"rows"}) | judgement.report.rows.model_dump()
    row |= _state(commit, judgement) | {"commit": commit.number}
    row |= {name: json.dumps(row[name]) for name in ("files", "context")}
    commit.db.execute(
        f"INSERT INTO ledger.batches ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})",
        list(row.values()),
    )
    _add_report(commit, batch, judgement)


def update(commit: Commit, batch: Batch, judgement: BatchRecord) -> None:
    state = _state(commit, judgement)
    commit.db.execute(
        f"UPDATE ledger.batches SET {', '.join(f'{name} = ?' for name in state)} WHERE batch = ?",
        [*state.values(), batch.batch],
    )
    commit.db.execute("DELETE FROM ledger.findings WHERE batch = ?", [batch.batch])
    # One commit can reach a batch twice: by replaying it, and by landing its replacement.
    commit.db.execute(
        "DELETE FROM ledger.reports WHERE commit = ? AND batch = ?", [commit.number, batch.batch]
    )
    _add_report(commit, batch, judgement)


def _state(commit: Commit, judgement: BatchRecord) -> dict[str, object]:
    severities = [finding.severity for finding in judgement.report.findings if not finding.accepted]
    return {
        "status": judgement.report.status,
        "severity": max(severities, key=SEVERITIES.index, default=None),
        "lesson": judgement.lesson,
        "reported_in": commit.number,
        "profiled_in": judgement.profiled_in,
    }


def _add_report(commit: Commit, batch: Batch, judgement: BatchRecord) -> None:
    stored = judgement.model_dump(mode="json", exclude_none=True)
    commit.db.execute(
        "INSERT INTO ledger.reports VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [
            *(commit.number, batch.batch, VERSION, judgement.contract),
            *(json.dumps(stored["repairs"]), judgement.lesson, judgement.profiled_in),
            *(json.dumps(stored["diagnosed"]), judgement.report.model_dump_json()),
        ],
    )
    if findings := judgement.report.findings:
        commit.db.execute(
            "INSERT INTO ledger.findings VALUES "
            + ", ".join(["(?, ?, ?, ?, ?, ?, ?, ?, NULL)"] * len(findings)),
            [
                value
                for f in findings
                for value in (
                    *(batch.batch, batch.source, f.kind, f.severity, f.accepted),
                    *(f.cause, f.quarantined, f.message),
                )
            ],
        )


def judgement(db: sql.Connection, batch: str, commit: int) -> BatchRecord:
    (row,) = sql.records(db, "FROM ledger.reports WHERE commit = ? AND batch = ?", [commit, batch])
    parsed = {name: json.loads(row[name]) for name in ("repairs", "diagnosed", "report")}
    return BatchRecord.model_validate(row | parsed)


def report(db: sql.Connection, batch: Batch) -> Report:
    """The latest report, with the counts as they are now: a later batch can supersede rows."""
    latest = judgement(db, batch.batch, batch.reported_in).report
    return latest.model_copy(update={"rows": batch.rows})


def reports(db: sql.Connection, batches: list[Batch]) -> dict[str, Report]:
    """Each batch's latest report, as it was stored."""
    commits = {batch.batch: batch.reported_in for batch in batches}
    if not commits:
        return {}
    wanted = sql.among("commit", commits.values())
    found = sql.rows(db, f"SELECT batch, commit, report FROM ledger.reports WHERE {wanted}")
    return {
        batch: Report.model_validate_json(text)
        for batch, commit, text in found
        if commits.get(batch) == commit
    }
