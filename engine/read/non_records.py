"""Taking the lines that are not records out of a table's body, and keeping account of them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.read import totals
from driftdesk.engine.read.header import Row
from driftdesk.engine.read.lines import Mask, as_mask, matches
from driftdesk.engine.read.records import Control, Skipped
from driftdesk.engine.read.totals import LONGEST_FOOTER, rows_of

_ROWS = r"(?:rows?|records?|lines?|entries|row\(s\)|record\(s\))"
_COUNTS = re.compile(
    rf"(?i)\W*(?:(?:total\W+)?[\d,]+ {_ROWS}(?: \w+)?\W*"
    rf"|(?:(?:total|number of) )?(?:{_ROWS}(?: ?count)?|count)\W+[\d,]+\W*"
    r"|(?:trailer|trl|footer|eof)\W+\d.*)"
)
_END_MARKS = re.compile(
    r"(?i)\W*(?:end\W+of\W+(?:(?:file|report|data|list).*|\D+)|eof|trailer)\W*"
    r"|```|[-=*_]{3,}[-=*_+ ]*"
)


def line_pattern(patterns: list[str]) -> str:
    """Return a pattern for these lines, even if they are indented, quoted or padded."""
    return rf'\A[\s,;|]*"?\s*(?:{"|".join(f"(?:{pattern})" for pattern in patterns)})"?[\s,;|]*\z'


@dataclass
class NonRecords:
    """Filters a table's chunks. `skipped` and `controls` are complete once they are exhausted."""

    read: Callable[[], Iterator[pa.RecordBatch]]
    """The body from its start, each time it is called. Only a total row takes a second call."""
    header: list[str]
    contract: Contract
    skipped: dict[Skipped, list[int]] = field(default_factory=dict)
    controls: list[Control] = field(default_factory=list)
    total_label: str | None = None

    def records(self) -> Iterator[pa.RecordBatch]:
        found: list[totals.Total] | None = None
        count, wanted = 0, self.contract.csv.total_row is not False and len(self.header) > 1
        for chunk, is_last in _with_long_last(self.read()):
            chunk = self._without_listed(chunk, self.skipped)
            trailers = self._trailers(chunk) if is_last else []
            chunk = self._drop(chunk, "trailer", [row.line for row in trailers])
            last = rows_of(chunk[-2:]) if is_last else []
            if wanted and found is None and totals.suspected(chunk, last, self.contract):
                found = totals.find_totals(self._body, self.contract)
            chunk = self._drop(chunk, "total", [total.line for total in found or ()])
            count += len(chunk)
            self.controls += [c for row in trailers if (c := _row_count(row, count))]
            yield chunk
        dropped = set(self.skipped.get("total", ()))
        for total in (candidate for candidate in found or () if candidate.line in dropped):
            self.controls += total.controls
            self.total_label = total.label if total.overall else self.total_label

    def _body(self) -> Iterator[tuple[pa.RecordBatch, bool]]:
        for chunk, is_last in _with_long_last(self.read()):
            chunk = self._without_listed(chunk, {})
            trailers = self._trailers(chunk) if is_last else []
            yield chunk[: len(chunk) - len(trailers)], is_last

    def _without_listed(
        self, chunk: pa.RecordBatch, skipped: dict[Skipped, list[int]]
    ) -> pa.RecordBatch:
        """Drop the lines that `csv.skip_lines` matches, and copies of the header."""
        if patterns := self.contract.csv.skip_lines:
            chunk = _without(
                chunk, matches(chunk["_raw"], line_pattern(patterns)), "listed", skipped
            )
        return _without(chunk, self._repeats_header(chunk), "header", skipped)

    def _repeats_header(self, chunk: pa.RecordBatch) -> Mask:
        named = [(i, name) for i, name in enumerate(self.header) if name.strip()]
        same = np.full(len(chunk), len(named) > 1)
        for index, name in named[::-1]:
            if not same.any():
                break
            column = chunk[f"c{index}"]
            if not index:  # Files that were joined end to end keep their byte order marks.
                column = pc.utf8_trim(column, '\ufeff"')
            same &= as_mask(pc.equal(column, name).fill_null(False))
        return same

    def _trailers(self, chunk: pa.RecordBatch) -> list[Row]:
        """Return the last lines, where they mark the end or count the records."""
        trailers: list[Row] = []
        while len(self.header) > 1 and len(trailers) < min(len(chunk), LONGEST_FOOTER):
            [row] = rows_of(chunk.slice(len(chunk) - len(trailers) - 1, 1))
            text = " ".join(row.values)
            if not (_COUNTS.fullmatch(text) or _END_MARKS.fullmatch(text)):
                break
            if row.filled >= len(self.header) and not re.match("(?i)trailer|trl", text):
                break
            trailers.append(row)
        return trailers[::-1]

    def _drop(self, chunk: pa.RecordBatch, kind: Skipped, lines: list[int]) -> pa.RecordBatch:
        if not lines:
            return chunk
        return _without(chunk, np.isin(chunk["_row"].to_numpy(), lines), kind, self.skipped)


def _without(
    chunk: pa.RecordBatch, mask: Mask, kind: Skipped, skipped: dict[Skipped, list[int]]
) -> pa.RecordBatch:
    if not mask.any():
        return chunk
    skipped.setdefault(kind, []).extend(chunk["_row"].to_numpy()[mask].tolist())
    return chunk.filter(pa.array(~mask))


def _with_long_last(chunks: Iterator[pa.RecordBatch]) -> Iterator[tuple[pa.RecordBatch, bool]]:
    """Yield each chunk and whether it is the last, which is long enough for any footer."""
    held = next(chunks, None)
    for chunk in chunks:
        if len(chunk) < LONGEST_FOOTER:
            held = pa.concat_batches([held, chunk])
        else:
            yield held, False
            held = chunk
    if held is not None:
        yield held, True


def _row_count(trailer: Row, count: int) -> Control | None:
    text = " ".join(trailer.values)
    if not _COUNTS.fullmatch(text):
        return None
    grouped = re.findall(r"\d{1,3}(?:,\d{3})+\b", text)
    numbers = [
        int(digits.replace(",", "")) for digits in [*grouped, *re.findall(r"\d{1,18}", text)]
    ]
    stated = min(numbers, key=lambda number: abs(number - count), default=count)
    return Control(line=trailer.line, stated=str(stated), found=str(count), agrees=stated == count)


def pinned_records(
    chunks: Iterator[pa.RecordBatch], skipped: dict[Skipped, list[int]]
) -> Iterator[pa.RecordBatch]:
    """Drop the lines that an earlier reading skipped, whatever the rules are now."""
    lines = [line for numbers in skipped.values() for line in numbers]
    for chunk in chunks:
        yield chunk.filter(~np.isin(chunk["_row"].to_numpy(), lines)) if lines else chunk
