"""Recognising total rows, and checking them against the records that they sum.

A label is not enough, since a company can be named Total. The sums decide, and are worked out only
for a file that shows a sign of such a row.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.read.header import NUMBER_LIKE, Row, cell_type
from driftdesk.engine.read.lines import matches
from driftdesk.engine.read.records import Control

Floats: TypeAlias = NDArray[np.float64]
Body: TypeAlias = Callable[[], Iterator[tuple[pa.RecordBatch, bool]]]

_SUBTOTAL = "sub[- ]?totals?|zwischensumme|sous-total|subtotale|subtotaal|小計|小计"
_WORDS = (
    f"{_SUBTOTAL}|grand totals?|total général|totals?|totale|totaal|totalt|sum|summe|summa|suma"
    "|gesamt(?:summe|ergebnis)?|ergebnis|insgesamt|razem|ogółem|celkem|összesen|yhteensä|toplam"
    "|итого?|всего|合計|総計|合计|总计|총계|합계"
)
_STEMS = "tot sum gesamt ergebnis razem ogół celkem össz yht toplam итог всего 計 计 계".split()
"""Each of the words has one of these, and they are far quicker to look for."""
_EXACT = re.compile(rf"(?i)\W*({_WORDS})\W*")
_LOOSE = re.compile(rf"(?i)\W*({_WORDS})\b.*|.* ({_WORDS})\W*")
_AVERAGE = re.compile(r"(?i)\W*(average|avg|mean|durchschnitt|mittelwert|moyenne|promedio)\W*")
_ALL = re.compile(r"(?i)\W*(all|alle|overall|tous|todos)\b.*")
_STATISTIC = re.compile(rf"{_AVERAGE.pattern}|(median|min(imum)?|max(imum)?|count|std\.? ?dev)\W*")
LONGEST_FOOTER = 30
_MOST_TOTALS = 20_000
_ROWS_SEEN = 1000


@dataclass(frozen=True)
class Total:
    line: int
    label: str
    overall: bool
    """Whether it comes before the first record or after the last, and so is no subtotal."""
    controls: list[Control]


def rows_of(chunk: pa.RecordBatch) -> list[Row]:
    """Return a chunk's rows as text. A malformed line is a single cell."""
    return [
        Row(line, [raw.decode(errors="replace")] if fault else [cell or "" for cell in cells])
        for line, fault, raw, *cells in zip(*(c.to_pylist() for c in chunk.columns), strict=True)
    ]


def suspected(chunk: pa.RecordBatch, last: list[Row], contract: Contract) -> bool:
    """Test cheaply whether a chunk may hold a total. `last` is the file's last two rows."""
    if not contract.fields or contract.csv.total_row is not None or (last and _has_gaps(last)):
        return True
    label = _label(last[-1]) if last else ""
    if any(words.fullmatch(label) for words in (_LOOSE, _AVERAGE, _ALL)):
        return True
    firsts = chunk["c0"][:_ROWS_SEEN].to_pylist() + chunk["c0"][-LONGEST_FOOTER:].to_pylist()
    text = "\n".join(filter(None, firsts)).lower()
    return any(stem in text for stem in _STEMS) and any(map(_LOOSE.fullmatch, text.split("\n")))


def is_labelled_total(row: Row) -> bool:
    return bool(_EXACT.fullmatch(_label(row)))


def _has_gaps(last: list[Row]) -> bool:
    """Tell whether the last row is numbers and at most a label, with blanks that are new."""
    words = [value for value in last[-1].values if not NUMBER_LIKE.fullmatch(value)]
    return len(words) < min(2, last[-1].filled) and last[-1].filled < last[0].filled


def _label(row: Row) -> str:
    words = [value for value in row.values if not NUMBER_LIKE.fullmatch(value)]
    exact = next((word for word in words if _EXACT.fullmatch(word)), None)
    return exact or (words[0] if words else "")


def find_totals(body: Body, contract: Contract) -> list[Total]:
    candidates, last = _candidates(body, contract)
    columns = sorted({i for row in candidates for i in _numbers_in(row)})
    if not candidates or len(candidates) > _MOST_TOTALS:
        return []
    sums = _Sums(body, [row.line for row in candidates], columns)
    footer = [row for row in candidates if row.line > last.line]
    sums.unlabelled = [row for row in footer if not _LOOSE.fullmatch(_label(row))]
    totals = []
    for position, row in enumerate(candidates):
        sums.advance(position)
        label, closing = _label(row), row.line > last.line
        adding, controls = sums.compare(row, closing)
        if closing and _is_statistic(row, footer, last, sums):
            totals.append(Total(row.line, label, False, []))
        elif _is_total(row, last, adding, controls, sums, contract):
            word = _LOOSE.fullmatch(label)
            start = word[1] if word and word[1] else re.split(r"\d", label)[0].strip()
            totals.append(Total(row.line, start, closing or not sums.rows, controls))
            sums.mark_total()
        else:
            sums.add_record(row)
    return totals


def _candidates(body: Body, contract: Contract) -> tuple[list[Row], Row]:
    """Return the rows that may be totals, and the last row that is surely a record."""
    found: dict[int, Row] = {}
    last, at_top = Row(0, []), True
    for chunk, is_last in body():
        chunk = chunk.filter(chunk["_fault"].is_null())
        worded = matches(chunk["_raw"].view(pa.string()), f"(?i){_WORDS}")
        for row in rows_of(chunk.filter(pa.array(worded))[: _MOST_TOTALS + 1 - len(found)]):
            label = _label(row)
            leads = row.values[0] == label and _LOOSE.fullmatch(label)
            if leads or re.fullmatch(_SUBTOTAL, label.lower()):
                found[row.line] = row
        # Statistics often start with the whole, under a name such as `World`.
        for row in rows_of(chunk[:1]) if at_top else ():
            if _label(row) and (_is_declared(row, contract) if contract.fields else _towers(chunk)):
                found[row.line] = row
        at_top = False
        tail = rows_of(chunk[-LONGEST_FOOTER:]) if is_last else []
        # Notes below the table have no numbers.
        tail = [row for row in tail if row.line in found or _numbers_in(row)]
        for row in reversed(tail):
            if _STATISTIC.fullmatch(row.values[0]):
                found[row.line] = row
            elif row.line not in found:
                break
        if tail and tail[-1].line not in found and _may_close(tail[-1], contract):
            found[tail[-1].line] = tail[-1]
        last = next((row for row in reversed(tail) if row.line not in found), last)
    return [found[line] for line in sorted(found)], last


def _towers(chunk: pa.RecordBatch) -> bool:
    """Tell whether the first row has a number as large as the sum of those just below it."""
    columns = (chunk[f"c{i}"][:LONGEST_FOOTER] for i in _numbers_in(rows_of(chunk[:1])[0]))
    return any(
        (n[:, 0] >= 0.99 * np.nansum(n[:, 1:], 1)).any() for n in map(_read_numbers, columns)
    )


def _may_close(row: Row, contract: Contract) -> bool:
    words = [value for value in row.values if cell_type(value) not in ("number", "none")]
    return len(words) < 2 or bool(_EXACT.fullmatch(_label(row))) or _is_declared(row, contract)


def _is_declared(row: Row, contract: Contract) -> bool:
    declared, label = contract.csv.total_row, _label(row).casefold()
    if not isinstance(declared, str):
        return False
    return label.startswith(declared.casefold()) if declared else not (label or row.cells[0])


def _is_statistic(row: Row, footer: list[Row], last: Row, sums: "_Sums") -> bool:
    """Tell whether the row is a statistic. Max and Mean are names too, so it takes proof.

    The proof is a total beside it, or the right average.
    """
    if not _STATISTIC.fullmatch(row.values[0]) or not last.values:
        return False
    average = _AVERAGE.fullmatch(row.values[0]) and sums.is_average(row)
    return bool(average) or any(map(is_labelled_total, footer))


def _is_total(
    row: Row, last: Row, adding: int, controls: list[Control], sums: "_Sums", contract: Contract
) -> bool:
    label, closing = _label(row), row.line > last.line
    agrees = 0 < adding == len(controls)
    if re.fullmatch(_SUBTOTAL, label.lower()):
        return True
    if not _LOOSE.fullmatch(label) and not _is_declared(row, contract):
        # With no such label, the sums alone decide. Small counts add up by chance.
        enough = sums.rows > 3 if closing else sums.counts.sum() > 5 and sums.between.sum() > 200
        return agrees and enough and sums.exceeds(row)
    if label == contract.csv.total_row and not sums.rows and sums.exceeds(row):
        return True
    exact = bool(_EXACT.fullmatch(label)) or (closing and _is_declared(row, contract))
    if (adding and exact) or (agrees and (sums.exceeds(row) or row.filled < last.filled)):
        return True
    others = [value for value in row.values if value != label and not value.startswith("=")]
    if not closing or any(cell_type(value) not in ("number", "none") for value in others):
        return False
    gaps = row.filled < last.filled or len(others) < row.filled - 1
    misplaced = cell_type(last.values[0]) in ("number", "time") if last.values else False
    if exact:
        return gaps or misplaced or sums.exceeds(row) or contract.csv.total_row is not None
    return misplaced or ((gaps or sums.rivals(row)) and sums.exceeds(row))


def _numbers_in(row: Row) -> list[int]:
    return [index for index, cell in enumerate(row.cells) if cell_type(cell) == "number"]


def _read_numbers(texts: pa.Array) -> Floats:
    """Read the texts with a decimal point and with a decimal comma, as two rows of numbers."""
    texts = pc.utf8_trim_whitespace(texts.fill_null(""))
    sign = np.where(matches(texts, "\\A[^\\d]*[-(\u2212]|-\\z"), -1, 1)
    digits = pc.replace_substring_regex(texts, r"\A\D*[^\d.,]|[^\d]+\z|[\s\pZ'\x{2019}]", "")
    readings = []
    for decimal, thousands in (".,", ",."):
        plain = pc.replace_substring(pc.replace_substring(digits, thousands, ""), decimal, ".")
        valid = pc.match_substring_regex(plain, r"\A\d*\.?\d+(?:[eE][-+]?\d\d?)?\z")
        floats = pc.if_else(valid, plain, None).cast(pa.float64())
        readings.append(floats.to_numpy(zero_copy_only=False) * sign)
    return np.array(readings)


class _Sums:
    """Running sums of some columns, under both decimal marks, up to each candidate row."""

    def __init__(self, body: Body, lines: list[int], columns: list[int]) -> None:
        self.columns, shape = columns, (len(columns), 2)
        self.between, self.counts = np.zeros((len(lines) + 1, *shape)), np.zeros(len(lines) + 1)
        self.low, self.high = np.full(shape, np.inf), np.full(shape, -np.inf)
        self.commas = np.zeros(len(columns), bool)
        for chunk, _ in body():
            chunk = chunk.filter(~np.isin(chunk["_row"].to_numpy(), lines))
            stretch = np.searchsorted(lines, chunk["_row"].to_numpy())
            self.counts += np.bincount(stretch, minlength=len(self.counts))
            for place, column in enumerate(columns):
                texts = chunk[f"c{column}"].fill_null("")
                numbers = _read_numbers(texts)
                self.commas[place] |= matches(texts, r",\d\d?\D*\z").any()
                self.low[place] = np.fmin.reduce(np.c_[numbers, self.low[place]], axis=1)
                self.high[place] = np.fmax.reduce(np.c_[numbers, self.high[place]], axis=1)
                for mark, weights in enumerate(np.nan_to_num(numbers)):
                    self.between[:, place, mark] += np.bincount(stretch, weights, len(self.counts))
        self.running, self.rows = np.zeros(shape), 0
        self.at_totals = [self.running.copy()]
        self.unlabelled: list[Row] = []

    def advance(self, position: int) -> None:
        self.running += self.between[position]
        self.rows += int(self.counts[position])

    def add_record(self, row: Row) -> None:
        self.running += np.nan_to_num(stated := self._stated(row))
        self.low, self.high = np.fmin(self.low, stated), np.fmax(self.high, stated)
        self.rows += 1

    def mark_total(self) -> None:
        self.at_totals.append(self.running.copy())

    def _stated(self, row: Row) -> Floats:
        return _read_numbers(pa.array([row.cells[c] for c in self.columns], pa.string())).T

    def is_average(self, row: Row) -> bool:
        mean, stated = self.running / max(self.rows, 1), self._stated(row)
        return self.rows > 3 and bool((abs(mean - stated) <= 0.005 * abs(mean) + 0.005).any())

    def exceeds(self, row: Row) -> bool:
        """Tell whether it has a number beyond those of every record, as a sum usually is."""
        stated, places = self._stated(row), np.arange(len(self.columns))
        beyond = (stated > self.high) | (stated < np.minimum(self.low, 0))
        return bool(beyond[places, self.commas.astype(int)].any())

    def rivals(self, row: Row) -> bool:
        """Tell whether it has a number as large as half of many records, as even a wrong sum is."""
        return self.rows > 9 and bool((abs(self._stated(row)) > abs(self.running) / 2).any(0).all())

    def compare(self, row: Row, closing: bool) -> tuple[int, list[Control]]:
        """Count the row's numbers that are sums, and pair each with the sum that it should be."""
        starts = np.array([self.at_totals[0], *self.at_totals[-50:]])
        # A total at the top sums the rows below it, of which the last is a candidate itself.
        last = [np.nan_to_num(self._stated(total)) for total in self.unlabelled if not closing]
        sums = np.array([*(self.running - starts), sum(last, self.between.sum(axis=0))])
        stated, results = self._stated(row), []
        for column in _numbers_in(row):
            place, text = self.columns.index(column), row.cells[column].strip()
            mark = int(self.commas[place])
            fraction = re.search(rf"[{'.,'[mark]}](\d+)\D*$", text)
            decimals = len(fraction[1]) if fraction else 0
            slack = 0.5 * 10.0 ** -max(decimals, 2) + abs(stated[place]) * 1e-12
            off = abs(sums[:, place] - stated[place])
            # Without a mark that shows which is the decimal one, `1.500` may be a thousand.
            agrees = (off <= slack)[:, slice(None) if decimals in (0, 3) else mark].any()
            # Rounded figures miss their total by a little: it is a total, and does not agree.
            rounding = min(self.counts.sum() / 2 * 10.0**-decimals, abs(stated[place, mark]) / 2000)
            adds = agrees or off[:, mark].min() <= rounding
            value = stated[place, mark]
            within = self.low[place, mark] <= value <= self.high[place, mark] or value == self.rows
            found = sums[0 if closing else -2 if self.rows else -1, place, mark]
            shown = f"{found:.{decimals}f}" if fraction else f"{found:.15g}"
            control = Control(
                line=row.line, column=column, stated=text, found=shown, agrees=bool(agrees)
            )
            if adds or "%" not in text:  # An overall rate is no sum.
                results.append((control, bool(adds), bool(within)))
        adding = sum(adds for *_, adds, _ in results)
        # Beside a sum that is right, a number among its column's values is an average or a balance.
        return adding, [
            control for control, adds, within in results if adds or not (within and adding)
        ]
