"""Which earlier batches each metric may learn from."""

from collections.abc import Sequence
from typing import TypeAlias

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.inputs import EarlierBatch, Observed
from driftdesk.engine.model.report import FRESHNESS, Finding

Topic: TypeAlias = tuple[str, str]
"""A group of metrics: the `presence` or the `values` of a field, or one of the whole batch."""

VOLUME: Topic = ("volume", "")
DUPLICATES: Topic = ("duplicates", "")
OVERLAP: Topic = ("stale", "")

_ABOUT_PRESENCE = {"missing_field", "null_rate", "renamed_field"}
_ABOUT_SOME_ROWS = {"new_field", "new_value", "outlier", "violation"}


class Baseline:
    def __init__(self, batch: Observed, history: Sequence[EarlierBatch]) -> None:
        self._is_change_feed = batch.contract.on_repeat == "latest"
        self._outlines = [past for past in history if not past.profile.fields]
        history = [past for past in history if past.profile.fields]
        self.landed = [past for past in history if past.batch is not None]
        own = [index for index, past in enumerate(history) if past.same_file]
        self.is_sample = bool(own)
        """Whether the contract was drafted from this very batch, among others."""
        if self.is_sample:  # The later samples are its future, and would make growth a fault.
            history = [past for i, past in enumerate(history) if past.batch or i < own[0]]
        # A sample that was ingested since, or is the batch under test, must not count twice.
        seen = {tuple(p.fingerprint) for p in (batch.profile, *(p.profile for p in self.landed))}
        seen.discard(())  # The elements of a list have no fingerprint.
        self.batches = [
            past
            for past in history
            if past.baseline_policy != "once"
            and (past.batch is not None or tuple(past.profile.fingerprint) not in seen)
        ]
        self.learning = len(self.batches) < thresholds.LEARNING_BATCHES
        self._flagged: dict[Topic, set[int]] = {}
        self._restarts: dict[Topic, int] = {}
        for index, past in enumerate(self.batches):
            for finding in past.findings:
                if finding.alarming:
                    for topic in _topics(finding):
                        self._flagged.setdefault(topic, set()).add(index)
                elif past.baseline_policy == "new_normal" and finding.severity != "info":
                    self._restarts |= dict.fromkeys(_topics(finding), index)

    def was_let_in(self, past: EarlierBatch) -> bool:
        """Tell whether a person accepted or replayed it. A change feed revisits batches itself."""
        return past.baseline_policy is not None or (past.revisited and not self._is_change_feed)

    def excluded(self, topic: Topic) -> set[int]:
        """Return the positions of the batches that this topic may not learn from."""
        return {*range(self._restarts.get(topic, 0)), *self._flagged.get(topic, ())}

    def about(self, topic: Topic) -> list[EarlierBatch]:
        excluded = self.excluded(topic)
        return [past for index, past in enumerate(self.batches) if index not in excluded]

    def sizes(self) -> list[EarlierBatch]:
        """Return the batches whose size counts, even those of which nothing else is known."""
        full = [past for past in self.about(VOLUME) if past.carried is not None]
        since = self.batches[self._restarts[VOLUME]].at if VOLUME in self._restarts else None
        outlines = [past for past in self._outlines if since is None or past.at > since]
        return sorted([*outlines, *full], key=lambda past: past.at)


def _topics(finding: Finding) -> list[Topic]:
    if finding.kind in _ABOUT_SOME_ROWS or finding.check == FRESHNESS:
        return []
    if finding.kind in ("metric", "unevaluated"):
        return [(finding.kind, finding.check or "")]
    if finding.kind in ("volume", "duplicates"):
        return [(finding.kind, "")]
    aspect = "presence" if finding.kind in _ABOUT_PRESENCE else "values"
    topics = [(aspect, name) for name in finding.named]
    return [*topics, OVERLAP] if finding.kind == "stale" else topics
