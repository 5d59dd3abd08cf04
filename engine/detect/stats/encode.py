"""A column reduced to a few small numbers per cell, which is all that detectors compare."""

import zlib
from dataclasses import dataclass, field
from enum import IntFlag
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftdesk.engine.contract.model import NUMERIC, TEMPORAL, Contract
from driftdesk.engine.detect.stats.arrays import Floats, Ints, median, present
from driftdesk.engine.draft.types import ID_WORDS, words
from driftdesk.engine.gate.casts import NUMBER
from driftdesk.engine.gate.sample import Column, as_numbers

Family: TypeAlias = Literal["number", "time", "text", "code"]
"""A `code` is a number that names something, and is compared like text."""

STEPS = np.array([m * 10**power for power in range(13) for m in (1, 5)], np.int64)
"""How round a number can be, in millionths. Each step divides the next."""
LOCAL_TIME = r"^\s*[12]\d{3}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?\s*$"
HASHES = 2**24
"""How many values a text can be hashed to: as many as a float32 holds exactly."""
HASHED = "\0"
"""Starts the label of a sensitive value."""
_MOST_COUNTED = 400
_SMALL_VOCABULARY = 300
_FEW_NUMBERS = 30


class Trait(IntFlag):
    UPPER = 1
    LOWER = 2
    DIGITS = 4
    ZERO_LED = 8
    PADDED = 16
    NON_ASCII = 32
    PLAIN = 64
    """Letters and digits only."""
    POINT = 128
    """A number written with a decimal point."""


@dataclass(frozen=True)
class Cells:
    family: Family
    values: Floats
    """A number, seconds from `origin`, or a hash of text that ignores case and padding."""
    kinds: Ints
    sizes: Ints
    """For a number its index in STEPS, otherwise the length of its text."""
    traits: Ints
    spellings: Ints
    """A byte that tells apart the spellings of one value."""
    origin: float = 0
    counts: dict[str, int] = field(default_factory=dict)
    """The frequent values of a text, a code or a few numbers, with their rows in the sample."""
    visit_medians: dict[str, Floats] = field(default_factory=dict, compare=False)
    """By predictor: each row's median among the rows of its entity. Kept as it is worked out."""

    @cached_property
    def ordered(self) -> Floats:
        """Return the values that are there, in ascending order."""
        return np.sort(present(self.values))

    @cached_property
    def steps(self) -> Ints:
        """Count the numbers other than zero by their index in STEPS."""
        return np.bincount(self.sizes[np.abs(self.values) > 0], minlength=len(STEPS))


def family_of(contract: Contract, name: str) -> Family:
    kind = contract.fields[name].type
    if kind in TEMPORAL:
        return "time"
    if kind not in NUMERIC:
        return "text"
    return "code" if name in contract.key or words(name)[-1] in ID_WORDS else "number"


def encode(column: Column, family: Family, sensitive: bool = False) -> Cells:
    blank = np.zeros(len(column.kinds), np.uint8)
    if family == "number":
        numbers = loose_numbers(column)
        pointed = pc.match_substring(column.text, ".").fill_null(False)
        traits = pointed.to_numpy(zero_copy_only=False) * np.uint8(Trait.POINT)
        values = np.clip(numbers, -1e37, 1e37).astype(np.float32) + np.float32(0)
        counts = _whole_counts(numbers, sensitive)
        return Cells(family, values, column.kinds, roundness(numbers), traits, blank, counts=counts)
    if family == "time":
        times = loose_times(column)
        origin = median(found) // 86400 * 86400 if len(found := present(times)) else 0
        values = (times - origin).astype(np.float32)
        sizes, traits = _lengths(column.text), _traits(column.text.fill_null(""))
        return Cells(family, values, column.kinds, sizes, traits, blank, origin)
    return _text(column, family, sensitive)


def _whole_counts(numbers: Floats, sensitive: bool) -> dict[str, int]:
    """Count a field's few whole numbers, which may name things such as stores."""
    found = present(numbers)
    if len(set(found[:100].tolist())) > _FEW_NUMBERS or np.any(found != np.rint(found)):
        return {}
    distinct, rows = np.unique(found, return_counts=True)
    if len(distinct) > min(_FEW_NUMBERS, len(found) / 5):
        return {}
    return {label(f"{v:.0f}", sensitive): int(n) for v, n in zip(distinct, rows, strict=True)}


def loose_numbers(column: Column) -> Floats:
    """Return the numbers, with those that the field's type refused, such as 12.5 for an integer."""
    if column.value.null_count == column.text.null_count and column.value.type != column.text.type:
        return column.numbers
    numeric = pc.match_substring_regex(column.text, f"^{NUMBER}$")
    written = pc.utf8_trim(pc.if_else(numeric, column.text, None), " \t\r\n\f+")
    return as_numbers(written.cast(pa.float64()))


def loose_times(column: Column) -> Floats:
    """Return the times, with those that lack an offset read as UTC."""
    if column.value.null_count == column.text.null_count and column.value.type != column.text.type:
        return column.numbers
    local = pc.if_else(pc.match_substring_regex(column.text, LOCAL_TIME), column.text, None)
    clock = pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(local), 0, 19)
    parsed = pc.strptime(
        pc.replace_substring(clock, "T", " "), "%Y-%m-%d %H:%M:%S", "us", error_is_null=True
    )
    return np.where(np.isnan(column.numbers), as_numbers(parsed), column.numbers)


def millionths(numbers: Floats) -> Ints:
    """Return numbers in millionths, with zero for one that is missing or too large."""
    return np.rint(np.where(np.abs(numbers) < 9e12, numbers, 0) * 1e6).astype(np.int64)


def roundness(numbers: Floats) -> Ints:
    whole = millionths(numbers)
    level, rows = np.zeros(len(whole), np.uint8), np.flatnonzero(whole)
    # Steps that divide every number are passed over, and few numbers get much further.
    first = int(np.count_nonzero(np.gcd.reduce(whole) % STEPS == 0))
    level[rows] = first - 1
    for step in STEPS[first:].tolist():
        if not len(rows := rows[whole[rows] % step == 0]):
            break
        level[rows] += 1
    return level


def hash_of(text: str) -> int:
    """Return what `Cells.values` has for this text."""
    return zlib.crc32(text.strip().lower().encode()) >> 8


def spelling_of(text: str) -> int:
    return zlib.crc32(text.encode()) & 0xFF


def label(text: str, sensitive: bool) -> str:
    """Return what a value is counted under."""
    return f"{HASHED}{zlib.crc32(text.encode()):08x}" if sensitive else text


def canonical(column: Column, family: Family) -> pa.Array:
    """Return the text, where a number's `17.0` is `17`."""
    if family in ("code", "number") and pc.any(pc.match_substring(column.text, ".")).as_py():
        return pc.replace_substring_regex(column.text, r"\.0*$", "")
    return column.text


def _text(column: Column, family: Family, sensitive: bool) -> Cells:
    coded = canonical(column, family).dictionary_encode()
    distinct = coded.dictionary
    index = coded.indices.fill_null(len(distinct)).to_numpy()
    folded = pc.utf8_lower(pc.utf8_trim_whitespace(distinct))
    exact = _hashes(distinct)
    hashes = exact if folded.equals(distinct) else _hashes(folded)
    values = np.append(hashes >> 8, np.nan).astype(np.float32)
    values[:-1][pc.equal(distinct, "").to_numpy(zero_copy_only=False)] = np.nan
    sizes, traits, spellings = (
        np.append(by_value, 0).astype(np.uint8)[index]
        for by_value in (_lengths(distinct), _traits(distinct), exact & 0xFF)
    )
    rows = np.bincount(index, minlength=len(distinct) + 1)[:-1]
    frequent = np.flatnonzero(rows >= (1 if len(rows) <= _SMALL_VOCABULARY else 5))
    frequent = frequent[np.argsort(-rows[frequent], kind="stable")[:_MOST_COUNTED]]
    counted = zip(distinct.take(frequent).to_pylist(), rows[frequent].tolist(), strict=True)
    counts = {label(text, sensitive): n for text, n in counted if 0 < len(text) <= 80}
    return Cells(family, values[index], column.kinds, sizes, traits, spellings, counts=counts)


def _hashes(texts: pa.Array) -> Ints:
    raw = texts.cast(pa.binary()).to_numpy(zero_copy_only=False)
    return np.fromiter(map(zlib.crc32, raw), np.uint32, len(raw))


def _lengths(texts: pa.Array) -> Ints:
    return np.asarray(np.minimum(pc.utf8_length(texts).fill_null(0).to_numpy(), 255), np.uint8)


def _traits(texts: pa.Array) -> Ints:
    digits = pc.ascii_is_decimal(texts)
    tests = {
        Trait.UPPER: pc.ascii_is_upper(texts),
        Trait.LOWER: pc.ascii_is_lower(texts),
        Trait.DIGITS: digits,
        Trait.ZERO_LED: pc.and_(digits, pc.starts_with(texts, "0")),
        Trait.PADDED: pc.or_(pc.starts_with(texts, " "), pc.ends_with(texts, " ")),
        Trait.NON_ASCII: pc.invert(pc.string_is_ascii(texts)),
        Trait.PLAIN: pc.ascii_is_alnum(texts),
    }
    traits = np.zeros(len(texts), np.uint8)
    for trait, passed in tests.items():
        traits |= passed.to_numpy(zero_copy_only=False) * np.uint8(trait)
    return traits
