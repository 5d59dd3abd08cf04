"""What every detector is handed: the batch, its baseline, and the causes found so far."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from driftdesk.engine.detect.baseline import VOLUME, Baseline, fields_of
from driftdesk.engine.detect.inputs import EarlierBatch, Observed
from driftdesk.engine.detect.stats.arrays import Floats, Mask
from driftdesk.engine.detect.stats.encode import Family, canonical
from driftdesk.engine.detect.stats.evidence import Evidence
from driftdesk.engine.detect.stats.forecast import Forecast, forecast
from driftdesk.engine.detect.stats.frame import Field, Frame
from driftdesk.engine.detect.stats.relations import Relations
from driftdesk.engine.detect.stats.segments import Rise, Scanner, Slice
from driftdesk.engine.detect.stats.significance import Budget
from driftdesk.engine.draft.types import words
from driftdesk.engine.model.report import Example, Finding, Segment, Severity
from driftdesk.engine.model.sentence import Datum, sentence
from driftdesk.engine.model.wording import percent, shorten
from driftdesk.engine.system import sql

_EXAMPLES = 3


def datum(field: str, value: Sequence[str] | float) -> Datum:
    """Some of a field's values, or a figure that gives them away, as part of a sentence."""
    return Datum(field=field, value=list(value) if isinstance(value, Sequence) else float(value))


class DetectionContext:
    def __init__(
        self, batch: Observed, evidence: Evidence, history: Sequence[EarlierBatch]
    ) -> None:
        self.batch, self.contract = batch, batch.contract
        self.baseline = Baseline(batch, history)
        self.frame = Frame(evidence, self.baseline, batch.at)
        self.past, self.now = self.frame.past, self.frame.now
        self.budget = Budget(self.contract.drift.sensitivity, len(self.contract.fields))
        self.sensitive = self.contract.sensitive_fields
        self.findings: list[Finding] = []
        self.explained: set[str] = set()
        """The fields whose change has its cause, so that no later detector reports a symptom."""
        self.on_time: set[str] = set()
        """The timestamps that are known not to be shifted."""

    def record(self, finding: Finding) -> None:
        self.findings.append(finding)
        if finding.severity != "info":
            self.explained.update(fields_of(finding))

    def found(self, *kinds: str) -> bool:
        return any(f.kind in kinds and f.severity != "info" for f in self.findings)

    @cached_property
    def scanner(self) -> Scanner:
        return Scanner(self.frame, self.budget, self.sensitive, self.explained)

    @cached_property
    def relations(self) -> Relations:
        return Relations(self.frame)

    @cached_property
    def expected_size(self) -> Forecast | None:
        return forecast(self.baseline.about(VOLUME), self.batch.at, self.batch.profile.rows)

    @cached_property
    def resized(self) -> bool:
        """Whether the batch has unusually few or many rows, which alone changes their mix."""
        if (expected := self.expected_size) is None:
            return False
        rows = self.batch.profile.rows + self.batch.profile.malformed
        least = self.budget.effect(0.12 if rows < expected.rows else 0.25)
        if not rows and expected.rows >= 10:
            return all(past.profile.rows for past in self.baseline.about(VOLUME))
        # Busy days have a long tail, and lose no data.
        limit = self.budget.batch_limit(expected.batches) * (1 if rows < expected.rows else 1.5)
        unlikely = abs(expected.deviations(rows)) >= limit
        return unlikely and abs(rows - expected.rows) >= max(least * expected.rows, 5)

    def unexplained(self, *families: Family) -> Iterator[Field]:
        """The fields of these families, or of all, that no finding accounts for yet."""
        for name, field in self.frame.fields.items():
            if name not in self.explained and (not families or field.family in families):
                yield field

    def comparable(self, *families: Family) -> Iterator[Field]:
        """Those of them that have values both now and in the baseline."""
        return (f for f in self.unexplained(*families) if len(f.current) and len(f.usual))

    def ahead_of_arrival(self, field: Field) -> Floats:
        """Seconds from each row's arrival to its time. NaN where the arrival is not known."""
        earlier = [p.at.timestamp() if p.batch and p.timed else np.nan for p in self.frame.batches]
        arrivals = np.repeat([*earlier, self.batch.at.timestamp()], self.frame.lengths)
        return np.asarray(field.values - arrivals)

    def name_words(self, field: Field) -> set[str]:
        """The words of a field's name and its declared unit, which hint at what it measures."""
        return {*words(field.name), *words(self.contract.fields[field.name].unit or "")}

    def texts(self, name: str, rows: Mask) -> list[str]:
        return list(self.batch.sample.columns[name].text.filter(rows).drop_null().to_pylist())

    def text_at(self, name: str, index: int) -> str:
        return str(self.batch.sample.columns[name].text[index].as_py())

    def segment(self, where: Slice | None) -> Segment | None:
        if where is None:
            return None
        family = self.frame.fields[where.field].family
        text = canonical(self.batch.sample.columns[where.field], family)
        return Segment(field=where.field, value=text[where.rows[self.frame.now].argmax()].as_py())

    def place(self, where: Slice | None) -> str:
        """The end of a sentence that says where in the batch a change is."""
        if (segment := self.segment(where)) is None:
            return ""
        value = Datum(field=segment.field, value=shorten(segment.value, 40), style="bare")
        return sentence(f", only where {segment.field} = ", value)

    def extent(self, rise: Rise) -> str:
        """The end of a sentence that says how many rows have changed, and where."""
        now, usual = percent(rise.excess.share), percent(rise.excess.usual)
        return sentence(
            f" in {now} of rows", self.place(rise.where), f", against {usual} as a rule"
        )

    def predicate(self, where: Slice | None) -> str | None:
        if (segment := self.segment(where)) is None:
            return None
        return f"{sql.ident(segment.field)} = {sql.literal(segment.value)}"

    def finding(
        self,
        kind: str,
        severity: Severity,
        fields: Sequence[str],
        message: str,
        *,
        rows: Mask | None = None,
        where: Slice | None = None,
        rise: Rise | None = None,
        **details: Any,
    ) -> Finding:
        """A finding whose count and examples come from the sampled `rows` at fault, or a `rise`."""
        sample = self.batch.sample
        if rise:
            rows, where, found = rise.rows, rise.where, rise.excess
            details = {"expected": percent(found.usual), "observed": percent(found.share)} | details
        if rows is not None:
            scale = self.batch.profile.rows / max(len(sample), 1)
            shown = [name for name in fields[:2] if name in sample.columns]
            details["rows"] = round(np.count_nonzero(rows) * scale)
            details["examples"] = [
                Example(
                    row=int(sample.rows[index]),
                    values={name: self._cell(name, index) for name in shown},
                )
                for index in np.flatnonzero(rows)[:_EXAMPLES].tolist()
            ]
        return Finding(
            kind=kind,
            severity=severity,
            fields=list(fields[:2]),
            also=list(fields[2:]),
            message=message,
            segment=self.segment(where),
            **details,
        )

    def _cell(self, name: str, index: int) -> str | None:
        text = self.batch.sample.columns[name].text[index].as_py()
        return None if text is None else shorten(text, 200)


Detector: TypeAlias = Callable[[DetectionContext], Iterator[Finding]]
