"""Cutting blocks of bytes into lines without copying them."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftdesk.engine.read.stream import Stream

Offsets: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

_UTF8 = (
    r"\A(?:[\x00-\x7f]|[\xc2-\xdf][\x80-\xbf]|\xe0[\xa0-\xbf][\x80-\xbf]|\xed[\x80-\x9f][\x80-\xbf]"
    r"|[\xe1-\xec\xee\xef][\x80-\xbf]{2}|\xf0[\x90-\xbf][\x80-\xbf]{2}|[\xf1-\xf3][\x80-\xbf]{3}"
    r"|\xf4[\x80-\x8f][\x80-\xbf]{2})*\z"
)


@dataclass(frozen=True)
class Spans:
    """Consecutive stretches of a block, each with the number of the line it starts on."""

    block: bytes
    offsets: Offsets
    numbers: Offsets

    def __len__(self) -> int:
        return len(self.numbers)

    def array(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.offsets.astype(np.int32)), pa.py_buffer(self.block)]
        return pa.Array.from_buffers(pa.binary(), len(self), buffers)

    def count(self, byte: bytes) -> Offsets:
        """Return how often a byte occurs in each span."""
        # Counting bits, 64 bytes at a time, is five times faster than listing the places.
        bits = np.packbits(np.frombuffer(self.block, np.uint8) == ord(byte), bitorder="little")
        words = np.zeros(len(bits) // 8 + 1, "<u8")
        words.view(np.uint8)[: len(bits)] = bits
        through = np.cumsum(np.bitwise_count(words), dtype=np.int64)
        word, bit = self.offsets >> 6, (self.offsets & 63).astype(np.uint64)
        before: Offsets = through[word] - np.bitwise_count(words[word] >> bit)
        return np.diff(before)

    def between(self, start: int, stop: int | None = None) -> "Spans":
        stop = len(self) if stop is None else stop
        return Spans(self.block, self.offsets[start : stop + 1], self.numbers[start:stop])

    def rest(self) -> bytes:
        return self.block[self.offsets[-1] :]


def split_lines(block: bytes, first_number: int, final: bool) -> Spans:
    """Return the complete lines of a block, with their endings: LF, CRLF or CR, in any mix."""
    data = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(data == 10) + 1
    if b"\r" in block:
        returns = np.flatnonzero(data[:-1] == 13) + 1
        if len(lone := returns[data[returns] != 10]):
            ends = np.sort(np.concatenate([ends, lone]))
    if final and len(block) > (ends[-1] if len(ends) else 0):
        ends = np.append(ends, len(block))
    numbers = np.arange(first_number, first_number + len(ends))
    return Spans(block, np.concatenate([[0], ends]), numbers)


def refuse_oversized(spans: Spans, stream: Stream, next_number: int) -> None:
    sizes = np.diff(np.append(spans.offsets, len(spans.block)))
    stream.refuse_long_record(np.append(spans.numbers, next_number)[sizes.argmax()], sizes.max())


def matches(records: pa.Array, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(records, pattern))


def as_mask(flags: pa.Array) -> Mask:
    return np.asarray(flags.to_numpy(zero_copy_only=False), dtype=bool)


def invalid_utf8(records: pa.Array, block: bytes) -> Mask:
    """Mark the records that are not UTF-8. `block` is what they were cut from."""
    try:
        if not block.isascii():
            records.cast(pa.string())
    except pa.ArrowInvalid:
        return ~matches(records, _UTF8)
    return np.zeros(len(records), bool)


def fault_column(size: int, *faults: tuple[Mask, str | pa.Array]) -> pa.Array:
    """Return for each record the message of the first fault that it has."""
    column = pa.nulls(size, pa.string())
    for mask, message in reversed(faults):
        if mask.any():
            column = pc.if_else(pa.array(mask), message, column)
    return column
