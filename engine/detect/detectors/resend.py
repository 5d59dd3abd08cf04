"""Rows that were delivered before: in an earlier batch, or earlier in this one."""

from collections.abc import Iterator

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.baseline import DUPLICATES, OVERLAP
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.arrays import Ints, share
from driftdesk.engine.detect.stats.entities import combined
from driftdesk.engine.detect.stats.significance import excess
from driftdesk.engine.gate.profile import FINGERPRINT, Profile
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding

_LOSSY = ("constant", "format_change", "missing_field", "precision_loss", "unit_change")


def earlier_batch(context: DetectionContext) -> Iterator[Finding]:
    profile, landed = context.batch.profile, context.baseline.landed
    if not landed or not profile.fingerprint:
        return
    own = set(profile.fingerprint)
    original = max(reversed(landed), key=lambda p: len(own.intersection(p.profile.fingerprint)))
    shared, compared = _overlap(profile, original.profile)
    if shared < min(thresholds.FEWEST_ROWS, len(own)):
        return
    # Snapshots repeat most rows every time, so the overlap is compared with its own history.
    history = [past.profile for past in context.baseline.about(OVERLAP)]
    counts = [_overlap(later, before) for before, later in zip(history, history[1:], strict=False)]
    found = excess(*np.array([*counts, (shared, compared)]).T)
    whole = found.share >= thresholds.DOMINANT
    if context.contract.snapshot and (not found.batches or found.highest >= thresholds.QUIET_TABLE):
        return
    corrections = context.contract.redelivery == "replace" or context.contract.on_repeat == "latest"
    if found.batches:
        unlikely = found.deviations >= context.budget.batch_limit(found.batches)
        if not (unlikely and found.matters(context.budget.effect(thresholds.RESENT))) or (
            corrections and not whole
        ):
            return
    elif (
        shared < compared
        or compared < thresholds.USUAL_VALUES
        or context.contract.key_scope == "batch"
    ):
        return
    usual = found.usual if found.batches else 0
    yield catalogue.finding(
        catalogue.rows.sent_before(original.batch, found.share, usual, whole),
        "stale",
        "critical" if whole and found.batches else "warn",
        rows=round(found.share * profile.rows),
    )


def restamped(context: DetectionContext) -> Iterator[Finding]:
    """Find the last batch's rows again, with nothing new in them but a time."""
    frame = context.frame
    stamps = [f.name for f in frame.fields.values() if f.family == "time" or f.per_batch]
    content = [field for field in frame.fields.values() if field.name not in stamps]
    if not (stamps and content) or len(frame.batches) < thresholds.LEARNING_BATCHES:
        return

    def rows_of(index: int) -> Ints:
        rows = slice(frame.starts[index], frame.starts[index] + frame.lengths[index])
        return np.unique(combined([field.values[rows] for field in content]))

    def repeated(index: int) -> float:
        """Return the share of the batch before that this one has, of which only some is kept."""
        whole = (
            frame.batches[index].profile.rows if index < len(frame.batches) else frame.lengths[-1]
        )
        return share(np.isin(rows_of(index - 1), rows_of(index))) * whole / frame.lengths[index]

    last, now = frame.batches[-1], len(frame.batches)
    if context.batch.profile.rows != last.profile.rows or len(rows_of(now)) < thresholds.SHAPE_ROWS:
        return
    if repeated(now) == 1 and max(map(repeated, range(1, now))) <= thresholds.MOST:
        cause = catalogue.rows.restamped(last.batch, stamps)
        yield catalogue.finding(cause, "stale", "warn", rows=context.batch.profile.rows)


def _overlap(profile: Profile, other: Profile) -> tuple[int, int]:
    """Count the rows that two fingerprints share, and those that both could have held."""
    cut = other.fingerprint[-1] if len(other.fingerprint) == FINGERPRINT else 2**64
    comparable = [row_hash for row_hash in profile.fingerprint if row_hash <= cut]
    return len(set(other.fingerprint).intersection(comparable)), len(comparable)


def duplicates(context: DetectionContext) -> Iterator[Finding]:
    profile = context.batch.profile
    # Rows that differed only in what has been lost are now alike.
    if profile.duplicates < 2 or context.found(*_LOSSY):
        return
    profiles = [*(past.profile for past in context.baseline.about(DUPLICATES)), profile]
    found = excess(*np.array([(batch.duplicates, batch.rows) for batch in profiles]).T)
    unlikely = found.deviations >= context.budget.batch_limit(found.batches)
    # Where rows do repeat honestly, they come in bursts of several times the usual share.
    if unlikely and found.matters(
        context.budget.effect(
            min(
                thresholds.DUPLICATES + thresholds.DUPLICATE_BURSTS * found.usual, thresholds.RESENT
            )
        )
    ):
        extent = catalogue.parts.Extent(found.share, found.usual)
        cause = catalogue.rows.duplicated(profile.duplicates, extent)
        yield catalogue.finding(cause, "duplicates", "warn", rows=profile.duplicates)
