"""Which earlier batches each metric may learn from."""

from collections.abc import Sequence
from typing import TypeAlias

from driftdesk.engine.detect.inputs import EarlierBatch, Observed
from driftdesk.engine.model.report import Finding

Topic: TypeAlias = tuple[str, str]
"""A group of metrics: the `presence` or the `values` of a field, or one of the whole batch."""

VOLUME: Topic = ("volume", "")
DUPLICATES: Topic = ("duplicates", "")
OVERLAP: Topic = ("stale", "")
LEARNING = 7
"""With fewer batches than this, only gross changes stand out."""

_ABOUT_PRESENCE = {"missing_field", "null_rate", "renamed_field"}
_ABOUT_SOME_ROWS = {"new_field", "new_value", "violation"}


class Baseline:
    def __init__(self, batch: Observed, history: Sequence[EarlierBatch]) -> None:
        self.landed = [past for past in history if past.batch is not None]
        # A sample that was ingested since, or is the batch under test, must not count twice.
        seen = {tuple(p.fingerprint) for p in (batch.profile, *(p.profile for p in self.landed))}
        self.batches = [
            past
            for past in history
            if past.lesson != "once"
            and (past.batch is not None or tuple(past.profile.fingerprint) not in seen)
        ]
        self._flagged: dict[Topic, set[int]] = {}
        self._restarts: dict[Topic, int] = {}
        for index, past in enumerate(self.batches):
            for finding in past.findings:
                if finding.alarming:
                    for topic in _topics(finding):
                        self._flagged.setdefault(topic, set()).add(index)
                elif past.lesson == "new_normal" and finding.severity != "info":
                    self._restarts |= dict.fromkeys(_topics(finding), index)

    def includes(self, index: int, topic: Topic) -> bool:
        return index >= self._restarts.get(topic, 0) and index not in self._flagged.get(topic, ())

    def about(self, topic: Topic) -> list[EarlierBatch]:
        return [past for index, past in enumerate(self.batches) if self.includes(index, topic)]


def fields_of(finding: Finding) -> list[str]:
    return [*finding.fields, *finding.also]


def _topics(finding: Finding) -> list[Topic]:
    if finding.kind in _ABOUT_SOME_ROWS:
        return []
    if finding.kind in ("volume", "duplicates"):
        return [(finding.kind, "")]
    aspect = "presence" if finding.kind in _ABOUT_PRESENCE else "values"
    topics = [(aspect, name) for name in fields_of(finding)]
    return [*topics, OVERLAP] if finding.kind == "stale" else topics
