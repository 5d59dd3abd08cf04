"""The earlier batches that a batch is compared with."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from driftdesk.engine.detect.inputs import (
    HISTORY,
    SIZES,
    SPAN,
    EarlierBatch,
    Observed,
    choose_history,
)
from driftdesk.engine.gate.profile import Profile
from driftdesk.engine.ledger import batches, profiles, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.read.records import Layout
from driftdesk.engine.system import sql

_SOURCES_CACHED = 8


@dataclass
class History:
    """Keeps what it has read, since the next batch of a source needs nearly the same."""

    _cache: dict[str, dict[tuple[object, ...], EarlierBatch]] = field(default_factory=dict)

    def before(self, db: sql.Connection, batch: Batch) -> list[EarlierBatch]:
        """Oldest first, without the batch itself or the one that it replaces."""
        own = sql.literals(each.batch for each in [batch, *batches.replaced_by(db, batch)])
        recent = sql.rows(
            db,
            f"""SELECT batch, epoch(arrived_at), read, coalesce(baseline_policy <> 'once',
                    severity IS NULL OR severity = 'info')
            FROM ledger.batches
            WHERE source = ? AND status = 'landed' AND arrived_at <= ? AND batch NOT IN ({own})
            ORDER BY arrived_at DESC, commit DESC LIMIT {SIZES}""",
            [batch.source, batch.arrived_at],
        )[::-1]
        now = batch.arrived_at.timestamp()
        chosen = {recent[i][0] for i in choose_history([each[1] for each in recent], now)}
        landed = batches.find(db, source=batch.source, batch=chosen) if chosen else []
        known = self._cache.pop(batch.source, {})
        found: dict[tuple[object, ...], EarlierBatch] = {
            (name, at, rows): known.get((name, at, rows))
            or EarlierBatch.outline(name, datetime.fromtimestamp(at, UTC), rows)
            for name, at, rows, usual in recent
            if usual and name not in chosen and now - at <= SPAN.total_seconds()
        } | _landed(db, landed, known)
        # A monitored table holds its own history, of which any samples were a part.
        if len(landed) < HISTORY and not batch.observed:
            found = _samples(db, batch, HISTORY - len(landed), known) | found
        self._cache[batch.source] = found
        for source in list(self._cache)[:-_SOURCES_CACHED]:
            self._cache.pop(source, None)
        return sorted(found.values(), key=lambda past: past.at)


def _landed(
    db: sql.Connection, landed: list[Batch], known: dict[tuple[object, ...], EarlierBatch]
) -> dict[tuple[object, ...], EarlierBatch]:
    keys: dict[str, tuple[object, ...]] = {
        b.batch: (b.received_at, b.batch, b.reported_in) for b in landed
    }
    new = [batch for batch in landed if keys[batch.batch] not in known]
    profiled, evidence = profiles.of(db, new), profiles.evidence_of(db, new)
    flagged = reports.current(
        db, [batch for batch in new if batch.severity or batch.baseline_policy]
    )
    for batch in new:
        report = flagged.get(batch.batch)
        known[keys[batch.batch]] = EarlierBatch(
            batch=batch.batch,
            at=batch.arrived_at,
            timed=batch.timed,
            layout=batch.files[0].layout or Layout(format="csv"),
            profile=profiled[batch.batch],
            evidence=evidence.get(batch.batch, b""),
            findings=report.findings if report else [],
            baseline_policy=batch.baseline_policy,
        )
    return {key: known[key] for key in keys.values()}


def _samples(
    db: sql.Connection, batch: Batch, most: int, known: dict[tuple[object, ...], EarlierBatch]
) -> dict[tuple[object, ...], EarlierBatch]:
    """The latest inference's samples, less those that have since been delivered as batches.

    If the batch is one of them, the later ones are its future and are left out too.
    """
    if not sql.exists(db, f"ledger.samples WHERE source = {sql.literal(batch.source)}"):
        return {}
    wanted = sql.rows(
        db,
        f"""WITH latest AS (SELECT commit, hash, dated FROM ledger.samples WHERE source = $1
            AND commit = (SELECT max(commit) FROM ledger.samples WHERE source = $1))
        SELECT commit, hash FROM latest
        WHERE hash NOT IN (SELECT hash FROM ledger.batches
                WHERE source = $1 AND batch <> $2 AND arrived_at <= $3)
            AND dated <= coalesce((SELECT max(dated) FROM latest WHERE hash = $4), dated)
        ORDER BY dated DESC, hash LIMIT {most:d}""",
        [batch.source, batch.batch, batch.arrived_at, batch.hash],
    )
    if new := [digest for commit, digest in wanted if (commit, digest) not in known]:
        for commit, digest, dated, layout, profile, evidence in sql.rows(
            db,
            f"""SELECT commit, hash, dated, layout, profile, evidence FROM ledger.samples
            WHERE commit = ? AND hash IN ({sql.literals(new)})""",
            [wanted[0][0]],
        ):
            known[commit, digest] = EarlierBatch(
                *(None, dated, False, Layout.model_validate_json(layout)),
                *(Profile.model_validate_json(profile), evidence, [], None),
            )
    return {key: replace(known[key], same_file=key[1] == batch.hash) for key in reversed(wanted)}


def add_sample(commit: Commit, digest: str, sample: Observed, evidence: bytes) -> None:
    commit.db.execute(
        "INSERT INTO ledger.samples VALUES (?, ?, ?, ?, ?, ?, ?)",
        [
            *(commit.number, commit.source, digest, sample.at, sample.layout.model_dump_json()),
            *(sample.profile.model_dump_json(exclude_defaults=True), evidence),
        ],
    )
