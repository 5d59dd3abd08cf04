"""What every detector is handed: the batch, its baseline, and the causes found so far."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftdesk.engine.detect.baseline import Baseline
from driftdesk.engine.detect.inputs import EarlierBatch, Observed
from driftdesk.engine.detect.stats.arrays import Floats, Mask
from driftdesk.engine.detect.stats.encode import Family, canonical
from driftdesk.engine.detect.stats.entities import Entity, find_entity
from driftdesk.engine.detect.stats.evidence import Evidence
from driftdesk.engine.detect.stats.frame import Field, Frame
from driftdesk.engine.detect.stats.relations import Relations
from driftdesk.engine.detect.stats.rhythm import Rhythm
from driftdesk.engine.detect.stats.segments import Rise, Scanner, Slice
from driftdesk.engine.detect.stats.significance import Budget
from driftdesk.engine.detect.stats.size import Size, size_of
from driftdesk.engine.draft.types import words
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Example, Explanation, Finding, Segment, Severity
from driftdesk.engine.model.wording import shorten
from driftdesk.engine.read.lines import as_mask
from driftdesk.engine.read.records import Kind
from driftdesk.engine.system import sql

if TYPE_CHECKING:
    from driftdesk.engine.model.catalogue.parts import Extent, Place

_EXAMPLES = 3


class DetectionContext:
    """Detectors only read it. A finding makes a new one."""

    def __init__(
        self, batch: Observed, evidence: Evidence, history: Sequence[EarlierBatch]
    ) -> None:
        self.batch, self.contract = batch, batch.contract
        self.baseline = Baseline(batch, history)
        self.rhythm = Rhythm(batch, self.baseline.batches)
        self.frame = Frame(evidence, self.baseline, self.rhythm)
        self.past, self.now = self.frame.past, self.frame.now
        self.budget = Budget(self.contract.drift.sensitivity, len(self.contract.fields))
        self.sensitive = batch.sensitive
        self.findings: tuple[Finding, ...] = ()
        self.rivals: tuple[Finding, ...] = ()
        self.explained: frozenset[str] = frozenset()
        """The fields whose change has its cause, so that no later detector reports a symptom."""

    def after(
        self, finding: Finding, *explains: str, rivals: Sequence[Finding] = ()
    ) -> "DetectionContext":
        """Return the context for later detectors. Models that have been fitted carry over."""
        later = copy(self)
        later.findings, later.rivals = (*self.findings, finding), (*self.rivals, *rivals)
        if finding.severity != "info":
            later.explained = self.explained.union(finding.named, explains)
        return later

    def found(self, *kinds: str) -> bool:
        return any(f.kind in kinds and f.severity != "info" for f in self.findings)

    @cached_property
    def entity(self) -> Field | None:
        return find_entity(self.frame, self.contract)

    @cached_property
    def _segments(self) -> Scanner:
        return Scanner(self.frame, self.budget, self.sensitive, self.entity)

    @property
    def scanner(self) -> Scanner:
        return self._segments.avoiding(self.explained) if self.explained else self._segments

    @cached_property
    def relations(self) -> Relations:
        if not self.entity:
            return Relations(self.frame, [])
        # A shop's Saturday is more like its last Saturday than like its Friday.
        members = [self.frame.fields[name] for name in self.entity.members]
        seasonal = Entity(members, self.rhythm.slots(self.frame.batches))
        return Relations(self.frame, [self.entity, seasonal][: 1 if self.contract.snapshot else 2])

    @cached_property
    def size(self) -> Size:
        return size_of(self.batch, self.rhythm.size(self.baseline.sizes()), self.frame, self.budget)

    @property
    def resized(self) -> bool:
        """Tell whether the batch has unusually few or many rows, which changes their mix."""
        return self.size.unusual or self.batch.carried != 0

    def unexplained(self, *families: Family) -> Iterator[Field]:
        """Yield the fields of these families, or of all, that no finding accounts for yet."""
        for name, field in self.frame.fields.items():
            if name not in self.explained and (not families or field.family in families):
                yield field

    def comparable(self, *families: Family) -> Iterator[Field]:
        """Yield the unexplained fields that have values both now and in the baseline."""
        return (f for f in self.unexplained(*families) if len(f.current) and len(f.usual))

    def timestamps(self, *, per_batch: bool = False) -> list[Field]:
        """Return the comparable timestamps that vary by row, or else those with one per batch."""
        return [
            field
            for field in self.comparable("time")
            if self.contract.fields[field.name].type == "timestamp" and field.per_batch == per_batch
        ]

    @cached_property
    def arrivals(self) -> Floats:
        """Return when each batch of the frame arrived, in seconds, or NaN if unknown."""
        earlier = [p.at.timestamp() if p.batch and p.timed else np.nan for p in self.frame.batches]
        return np.array([*earlier, self.batch.at.timestamp()])

    def ahead_of_arrival(self, field: Field) -> Floats:
        """Return the seconds from each row's arrival to its time, or NaN if unknown."""
        return np.asarray(field.values - self.arrivals.repeat(self.frame.lengths))

    def name_words(self, field: Field) -> set[str]:
        """Return the words of a field's name and unit, which hint at what it measures."""
        return {*words(field.name), *words(self.contract.fields[field.name].unit or "")}

    def texts(self, name: str, rows: Mask) -> list[str]:
        return list(self.batch.sample.columns[name].text.filter(rows).drop_null().to_pylist())

    def rows_with(self, name: str, values: list[str]) -> Mask:
        """Mark the rows in which the field has one of these texts."""
        text = self.batch.sample.columns[name].text
        return as_mask(pc.is_in(text, pa.array(values, text.type)))

    def refused_rows(self, name: str) -> Mask:
        """Mark the rows with a value that the field's type cannot read."""
        column = self.batch.sample.columns[name]
        unread = column.value.is_null().to_numpy(zero_copy_only=False)
        return np.asarray(unread & (column.kinds >= Kind.TEXT))

    def text_at(self, name: str, index: int) -> str:
        return str(self.batch.sample.columns[name].text[index].as_py())

    def segment(self, where: Slice | None) -> Segment | None:
        """Name the segment, unless it is an entity of several fields: the message names that."""
        if where is None or len(where.fields) > 1:
            return None
        return Segment(field=where.fields[0], value=self._labels(where)[where.fields[0]] or "")

    def _labels(self, where: Slice) -> dict[str, str | None]:
        row, columns = int(where.rows[self.now].argmax()), self.batch.sample.columns
        return {
            name: canonical(columns[name], self.frame.fields[name].family)[row].as_py()
            for name in where.fields
        }

    def place(self, where: Slice | None) -> "Place":
        """Return the fields and values that pick out a segment, for a finding's cause."""
        labels = self._labels(where) if where else {}
        return tuple((name, shorten(text or "null", 40)) for name, text in labels.items())

    def extent(self, rise: Rise) -> "Extent":
        """Return how many rows have changed, where and since when, for a finding's cause."""
        since = (rise.since.batch, rise.since.at) if rise.since else None
        place = self.place(rise.where)
        return catalogue.parts.Extent(rise.excess.share, rise.excess.usual, place, since)

    def predicate(self, where: Slice | None) -> str | None:
        tests = [
            f"{sql.ident(name)} {'IS NULL' if text is None else f'= {sql.literal(text)}'}"
            for name, text in (self._labels(where) if where else {}).items()
        ]
        return " AND ".join(tests) or None

    def finding(
        self,
        cause: Explanation,
        kind: str,
        severity: Severity,
        fields: Sequence[str],
        *,
        rows: Mask | None = None,
        where: Slice | None = None,
        rise: Rise | None = None,
        **details: Any,
    ) -> Finding:
        """Make a finding whose count and examples come from the sampled `rows`, or a `rise`."""
        if rise:
            rows, where = rise.rows, rise.where
        if rows is not None:
            details["rows"] = self.rows_in_batch(rows)
            details["examples"] = self.examples(fields[:2], rows)
        return catalogue.finding(
            cause,
            kind,
            severity,
            fields=list(fields[:2]),
            also=list(fields[2:]),
            segment=self.segment(where),
            **details,
        )

    def rows_in_batch(self, rows: Mask) -> int:
        """Estimate how many of the batch's rows these sampled ones stand for."""
        scale = self.batch.profile.rows / max(len(self.batch.sample), 1)
        return round(int(np.count_nonzero(rows)) * scale)

    def examples(self, fields: Sequence[str], rows: Mask) -> list[Example]:
        """Return the first few of these sampled rows, with their values in `fields`."""
        sample = self.batch.sample
        shown = [name for name in fields if name in sample.columns]
        return [
            Example(
                row=int(sample.rows[index]),
                values={name: self._cell(name, index) for name in shown},
            )
            for index in np.flatnonzero(rows)[:_EXAMPLES].tolist()
        ]

    def _cell(self, name: str, index: int) -> str | None:
        text = self.batch.sample.columns[name].text[index].as_py()
        return None if text is None else shorten(text, 200)


Detector: TypeAlias = Callable[[DetectionContext], Iterator[Finding]]
