"""Each batch's profile and drift evidence in the ledger.

Both are stored as many small rows. Every commit rewrites a table's last 2,048 rows or so, which
as whole profiles would be tens of megabytes.
"""

from collections import defaultdict
from datetime import datetime
from typing import Any

import pyarrow as pa

from driftdesk.engine.gate.profile import FieldProfile, Profile
from driftdesk.engine.ledger.batches import OBSERVED, Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.system import sql

_PIECE = 512
_SECTIONS = ("fields", "undeclared")


def add(commit: Commit, batch: str, profile: Profile, evidence: bytes) -> None:
    whole = profile.model_dump_json(exclude=set(_SECTIONS), exclude_defaults=True)
    rows = [{"section": "batch", "field": "", "profile": whole}] + [
        {"section": section, "field": name, "profile": field.model_dump_json(exclude_defaults=True)}
        for section in _SECTIONS
        for name, field in getattr(profile, section).items()
    ]
    pieces = [{"piece": evidence[at : at + _PIECE]} for at in range(0, len(evidence), _PIECE)]
    for table, values in (("profiles", rows), ("evidence", pieces)):
        if values:
            numbered = [{"position": position} | row for position, row in enumerate(values)]
            stored = sql.register(commit.db, pa.Table.from_pylist(numbered))
            insert = f"INSERT INTO ledger.{table} SELECT ?, ?, * FROM {stored}"
            commit.db.execute(insert, [commit.number, batch])


def of(db: sql.Connection, batches: list[Batch]) -> dict[str, Profile]:
    found = {}
    for batch, rows in _stored(db, "profiles", "section, field, profile", batches).items():
        (_, _, whole), *fields = rows
        sections = {
            name: {f: FieldProfile.model_validate_json(p) for s, f, p in fields if s == name}
            for name in _SECTIONS
        }
        found[batch] = Profile.model_validate_json(whole).model_copy(update=sections)
    return found


def latest_of_field(
    db: sql.Connection, source: str, field: str, most: int
) -> list[tuple[FieldProfile | None, datetime]]:
    """Return a field's profile in each of the latest landed batches, and when it was read."""
    # A monitored batch goes on growing. The commit in hand is not in the log yet.
    query = f"""SELECT batch, profiled_in,
            if(json_exists(context, '{OBSERVED}'), coalesce(made_at, now()), received_at)
        FROM ledger.batches b LEFT JOIN ledger.commits c ON c.commit = profiled_in
        WHERE b.source = ? AND landed > 0 ORDER BY arrived_at DESC, b.commit DESC LIMIT {most:d}"""
    if not (latest := sql.rows(db, query, [source])):
        return []
    query = f"""SELECT batch, commit, profile FROM ledger.profiles
        WHERE {sql.among("commit", (row[1] for row in latest))}
            AND section = 'fields' AND field = ?"""
    stored = {(batch, commit): text for batch, commit, text in sql.rows(db, query, [field])}
    return [
        (FieldProfile.model_validate_json(text) if (text := stored.get(row[:2])) else None, row[2])
        for row in latest
    ]


def without_fields(db: sql.Connection, batches: list[Batch]) -> dict[str, Profile]:
    """Return each batch's counts and fingerprint, which is quicker than all of its profile."""
    stored = _stored(db, "profiles", "profile", batches, "position = 0")
    return {batch: Profile.model_validate_json(rows[0][0]) for batch, rows in stored.items()}


def evidence_of(db: sql.Connection, batches: list[Batch]) -> dict[str, bytes]:
    stored = _stored(db, "evidence", "piece", batches)
    return {batch: b"".join(piece for (piece,) in rows) for batch, rows in stored.items()}


def _stored(
    db: sql.Connection, table: str, columns: str, batches: list[Batch], where: str = "true"
) -> dict[str, list[Any]]:
    commits = {batch.batch: batch.profiled_in for batch in batches}
    found: dict[str, list[Any]] = defaultdict(list)
    if commits:
        query = f"""SELECT batch, commit, {columns} FROM ledger.{table}
            WHERE {sql.among("commit", commits.values())} AND {where}
            ORDER BY commit, batch, position"""
        for batch, commit, *values in sql.rows(db, query):
            if commits.get(batch) == commit:
                found[batch].append(values)
    return found
