"""The earlier batches that a batch is compared with."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import TypeAlias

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
from driftdesk.engine.model.report import Finding
from driftdesk.engine.read.records import Layout
from driftdesk.engine.system import sql

_SOURCES_CACHED = 8
_EPOCH = datetime.fromtimestamp(0, UTC)
_Key: TypeAlias = tuple[object, ...]
"""Changes whenever what it stands for does."""


@dataclass
class History:
    """Keeps what it has read, since the next batch of a source needs nearly the same."""

    _cache: dict[str, dict[_Key, EarlierBatch]] = field(default_factory=dict)

    def before(self, db: sql.Connection, batch: Batch) -> list[EarlierBatch]:
        """Return a batch's history, oldest first, without itself or the batch that it replaces."""
        own = sql.literals(each.batch for each in [batch, *batches.replaced_by(db, batch)])
        recent = sql.rows(
            db,
            f"""SELECT batch, epoch(arrived_at), timed, epoch(period),
                read + coalesce(context -> '{batches.CARRIED}', '0')::BIGINT,
                coalesce(baseline_policy <> 'once', severity IS NULL OR severity = 'info'),
                epoch_us(received_at), reported_in
            FROM ledger.batches
            WHERE source = ? AND status = 'landed' AND arrived_at <= ? AND batch NOT IN ({own})
            ORDER BY arrived_at DESC, commit DESC LIMIT {SIZES}""",
            [batch.source, batch.arrived_at],
        )[::-1]
        now = batch.arrived_at.timestamp()
        periods = [*(row[3] for row in recent), batch.period.timestamp() if batch.period else None]
        in_full = (recent[i] for i in choose_history([row[1] for row in recent], now, periods))
        chosen: dict[str, _Key] = {row[0]: (row[0], *row[-2:]) for row in in_full}
        known = self._cache.pop(batch.source, {})
        found: dict[_Key, EarlierBatch] = {
            (name, at, rows): known.get((name, at, rows))
            or EarlierBatch.outline(
                name, datetime.fromtimestamp(at, UTC), timed, _moment(period), rows
            )
            for name, at, timed, period, rows, usual, *_ in recent
            if usual
            and rows is not None
            and name not in chosen
            and now - at <= SPAN.total_seconds()
        } | _landed(db, chosen, known)
        # A monitored table holds its own history, of which any samples were a part.
        if len(chosen) < HISTORY and not batch.observed:
            found = _samples(db, batch, HISTORY - len(chosen), known) | found
        self._cache[batch.source] = found
        for source in list(self._cache)[:-_SOURCES_CACHED]:
            self._cache.pop(source, None)
        return sorted(found.values(), key=lambda past: past.at)

    def add(self, batch: Batch, profile: Profile, evidence: bytes, findings: list[Finding]) -> None:
        """Keep a batch that is being committed, so that the next one need not read it back.

        If the commit fails, the ledger never has a batch with this key, and the entry goes unused.
        """
        received = (batch.received_at - _EPOCH) // timedelta(microseconds=1)
        cached = self._cache.setdefault(batch.source, {})
        cached[batch.batch, received, batch.reported_in] = _earlier(
            batch, profile, evidence, findings
        )


def _moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def _earlier(
    batch: Batch, profile: Profile, evidence: bytes, findings: list[Finding]
) -> EarlierBatch:
    return EarlierBatch(
        batch=batch.batch,
        at=batch.arrived_at,
        timed=batch.timed,
        period=batch.period,
        layout=batch.files[0].layout or Layout(format="csv"),
        profile=profile,
        evidence=evidence,
        findings=findings,
        baseline_policy=batch.baseline_policy,
        carried=batch.carried,
        revisited=batch.reported_in > batch.commit > 0,
    )


def _landed(
    db: sql.Connection, keys: dict[str, _Key], known: dict[_Key, EarlierBatch]
) -> dict[_Key, EarlierBatch]:
    unknown = [name for name, key in keys.items() if key not in known]
    new = batches.find(db, batch=unknown) if unknown else []
    profiled, evidence = profiles.of(db, new), profiles.evidence_of(db, new)
    flagged = reports.current(
        db, [batch for batch in new if batch.severity or batch.baseline_policy]
    )
    for batch in new:
        report = flagged.get(batch.batch)
        known[keys[batch.batch]] = _earlier(
            batch,
            profiled[batch.batch],
            evidence.get(batch.batch, b""),
            report.findings if report else [],
        )
    return {key: known[key] for key in keys.values()}


def _samples(
    db: sql.Connection, batch: Batch, most: int, known: dict[_Key, EarlierBatch]
) -> dict[_Key, EarlierBatch]:
    """The latest inference's samples, less those that have since been delivered as batches.

    If the batch is one of them, the later ones are its future and are left out too.
    """
    query = "SELECT commit, epoch_us(dated), hash FROM ledger.samples WHERE source = ?"
    if not (every := sql.rows(db, query, [batch.source])):
        return {}
    inferred_in = max(every)[0]
    ages = sorted((-dated, digest) for commit, dated, digest in every if commit == inferred_in)
    own_age = next((age for age, digest in ages if digest == batch.hash), ages[0][0])
    query = "SELECT hash FROM ledger.batches WHERE source = ? AND batch <> ? AND arrived_at <= ?"
    delivered = set(sql.column(db, query, [batch.source, batch.batch, batch.arrived_at]))
    wanted = [(inferred_in, h) for age, h in ages if age >= own_age and h not in delivered][:most]
    if new := [digest for commit, digest in wanted if (commit, digest) not in known]:
        for commit, digest, dated, layout, profile, evidence in sql.rows(
            db,
            f"""SELECT commit, hash, dated, layout, profile, evidence FROM ledger.samples
            WHERE commit = ? AND hash IN ({sql.literals(new)})""",
            [inferred_in],
        ):
            known[commit, digest] = EarlierBatch(
                *(None, dated, False, Layout.model_validate_json(layout)),
                *(Profile.model_validate_json(profile), evidence, [], None),
            )
    for key in wanted:
        if known[key].same_file != (same := key[1] == batch.hash):
            known[key] = replace(known[key], same_file=same)
    return {key: known[key] for key in reversed(wanted)}


def add_sample(commit: Commit, digest: str, sample: Observed, evidence: bytes) -> None:
    commit.db.execute(
        "INSERT INTO ledger.samples VALUES (?, ?, ?, ?, ?, ?, ?)",
        [
            *(commit.number, commit.source, digest, sample.at, sample.layout.model_dump_json()),
            *(sample.profile.model_dump_json(exclude_defaults=True), evidence),
        ],
    )
