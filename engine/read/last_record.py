"""Whether a delimited file ends with a line end, and if not, whether its last value looks whole."""

import re
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa

_COMPARED = 5000
_FEWEST_OTHERS = 2


@dataclass
class Ending:
    """Watches a file's chunks go by. It costs nothing more unless the last line has no end."""

    width: int
    quote: str
    line_end: bool | None = None
    short_row: int | None = None
    _previous: pa.RecordBatch | None = None

    def see(self, chunk: pa.RecordBatch) -> None:
        if not (len(chunk) and self.width):
            return
        raw = chunk["_raw"][-1].as_py()
        self.line_end = raw.endswith((b"\n", b"\r"))
        closed = self.quote and raw.endswith(self.quote.encode())
        if not (self.line_end or closed or chunk["_fault"][-1].is_valid):
            column = f"c{self.width - 1}"
            chunks = [each for each in (self._previous, chunk) if each is not None]
            *others, last = (v for each in chunks for v in each[column][-_COMPARED:].to_pylist())
            if looks_cut(last or "", [value for value in others if value is not None]):
                self.short_row = chunk["_row"][-1].as_py()
        self._previous = chunk


def looks_cut(value: str, others: list[str]) -> bool:
    """Tell whether a value is unlike the others of its column, and like the start of one.

    That is by its shape, as `11` among numbers of four digits, or by its text, as `Lond` where
    `London` comes again and again.
    """
    counts = Counter(others)
    if len(others) < _FEWEST_OTHERS or value in counts:
        return False
    own, shapes = _shape(value), {_shape(other) for other in counts}
    if own not in shapes:
        return any(shape.startswith(own) for shape in shapes)
    is_word = any(character.isalpha() for character in value)
    return is_word and any(other.startswith(value) and n > 1 for other, n in counts.items())


def _shape(value: str) -> str:
    return re.sub(r"\d", "9", re.sub(r"[^\W\d]", "a", value))
