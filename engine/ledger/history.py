"""The earlier batches that a batch is compared with."""

from dataclasses import dataclass, field

from driftdesk.engine.detect.inputs import ECHOES, HISTORY, EarlierBatch, Observed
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
        landed = batches.select(
            db,
            f"source = ? AND status = 'landed' AND arrived_at <= ? AND batch NOT IN ({own})",
            *(batch.source, batch.arrived_at),
            last=HISTORY,
        )
        if len(landed) == HISTORY:
            echoes = _echoes(db, batch, landed)
            landed = echoes + landed[len(echoes) :]
        known = self._cache.pop(batch.source, {})
        found = _landed(db, landed, known)
        if len(landed) < HISTORY:
            found = _samples(db, batch, HISTORY - len(landed), known) | found
        self._cache[batch.source] = found
        for source in list(self._cache)[:-_SOURCES_CACHED]:
            self._cache.pop(source, None)
        return sorted(found.values(), key=lambda past: past.at)


def _echoes(db: sql.Connection, batch: Batch, landed: list[Batch]) -> list[Batch]:
    """For a frequent feed, the batches from the same time of an earlier day or week."""
    slack = (landed[-1].arrived_at - landed[0].arrived_at) / (2 * len(landed))
    moments = [batch.arrived_at - echo + slack for echo in reversed(ECHOES)]
    where = "source = ? AND status = 'landed' AND arrived_at <= ?"
    found = {
        each.batch: each
        for moment in moments
        if moment < landed[0].arrived_at
        for each in batches.select(db, where, batch.source, moment, last=1)
    }
    return list(found.values())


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
            lesson=batch.baseline_policy,
        )
    return {key: known[key] for key in keys.values()}


def _samples(
    db: sql.Connection, batch: Batch, most: int, known: dict[tuple[object, ...], EarlierBatch]
) -> dict[tuple[object, ...], EarlierBatch]:
    """The latest inference's samples, less those that have since been delivered as batches."""
    wanted = sql.rows(
        db,
        f"""SELECT commit, hash FROM ledger.samples WHERE source = $1 AND hash <> $2
            AND commit = (SELECT max(commit) FROM ledger.samples WHERE source = $1)
            AND hash NOT IN (SELECT hash FROM ledger.batches WHERE source = $1 AND arrived_at <= $3)
        ORDER BY dated DESC, hash LIMIT {most:d}""",
        [batch.source, batch.hash, batch.arrived_at],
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
    return {key: known[key] for key in reversed(wanted)}


def add_sample(commit: Commit, digest: str, sample: Observed, evidence: bytes) -> None:
    commit.db.execute(
        "INSERT INTO ledger.samples VALUES (?, ?, ?, ?, ?, ?, ?)",
        [
            *(commit.number, commit.source, digest, sample.at, sample.layout.model_dump_json()),
            *(sample.profile.model_dump_json(exclude_defaults=True), evidence),
        ],
    )
