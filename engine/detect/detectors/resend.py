"""Rows that were delivered before: in an earlier batch, or earlier in this one."""

from collections.abc import Iterator

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.baseline import DUPLICATES, OVERLAP
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.significance import excess
from driftdesk.engine.gate.profile import FINGERPRINT, Profile
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.wording import counted, percent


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
    what = "This is old data sent again" if whole else "Part of this batch was sent before"
    yield Finding(
        kind="stale",
        severity="critical" if whole and found.batches else "warn",
        message=f"{what}: {percent(found.share)} of its rows are the same as in {original.batch}.",
        expected=f"{percent(found.usual if found.batches else 0)} repeated",
        observed=f"{percent(found.share)} repeated",
        rows=round(found.share * profile.rows),
        action="Ask the producer for the current data, and discard this batch.",
    )


def _overlap(profile: Profile, other: Profile) -> tuple[int, int]:
    """Of the rows that both fingerprints could hold: how many the other has too, and how many."""
    cut = other.fingerprint[-1] if len(other.fingerprint) == FINGERPRINT else 2**64
    comparable = [each for each in profile.fingerprint if each <= cut]
    return len(set(other.fingerprint).intersection(comparable)), len(comparable)


def duplicates(context: DetectionContext) -> Iterator[Finding]:
    profile = context.batch.profile
    if profile.duplicates < 2 or context.found("constant", "missing_field"):
        return
    profiles = [*(past.profile for past in context.baseline.about(DUPLICATES)), profile]
    found = excess(*np.array([(each.duplicates, each.rows) for each in profiles]).T)
    unlikely = found.deviations >= context.budget.batch_limit(found.batches)
    # Where rows do repeat honestly, they come in bursts of several times the usual share.
    if unlikely and found.matters(
        context.budget.effect(
            min(
                thresholds.DUPLICATES + thresholds.DUPLICATE_BURSTS * found.usual, thresholds.RESENT
            )
        )
    ):
        yield Finding(
            kind="duplicates",
            severity="warn",
            message=f"{counted(profile.duplicates, 'row')} ({percent(found.share)}) repeat another"
            f" row of the batch in every field, where {percent(found.usual)} is usual.",
            expected=percent(found.usual),
            observed=percent(found.share),
            rows=profile.duplicates,
            action="Look for a retry or a join that multiplies rows at the producer.",
        )
