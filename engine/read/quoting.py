"""Joining the lines of a CSV record that has line breaks inside quotes.

The danger is a stray quote, which looks like the start of such a record. A join is therefore
bounded, must end in a well-formed record of the right width, and may not swallow lines that are
whole records by themselves.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftdesk.engine.read.lines import Mask, Offsets, Spans, matches

MOST_LINES = 1000
_QUOTED = r'"(?:[^"]|"")*"'


@dataclass(frozen=True)
class Grammar:
    delimiter: str
    width: int
    padded: bool = False
    """Spaces after a delimiter belong to it, as in `a, "b, c"`."""

    @property
    def separator(self) -> str:
        return f"\\x{ord(self.delimiter):02x}"

    def well_formed(self, records: pa.Array) -> Mask:
        d = self.separator
        pad, space = (" *", " ") if self.padded else ("", "")
        cell = rf'{pad}(?:{_QUOTED}|[^"{space}{d}\r\n][^{d}\r\n]*|)'
        return matches(records, rf"\A{cell}(?:{d}{cell})*\r?\n?\z")

    def unpadded(self, records: pa.Array) -> pa.Array:
        if not self.padded:
            return records
        return pc.replace_substring_regex(
            records, rf"(\A{_QUOTED})|({self.separator}) *({_QUOTED})?", r"\1\2\3"
        )

    def widths(self, records: pa.Array) -> Offsets:
        """How many cells each well-formed record has."""
        records = self.unpadded(records)
        bare = pc.replace_substring_regex(records, rf"(\A|{self.separator}){_QUOTED}", r"\1")
        return np.asarray(pc.count_substring(bare, self.delimiter).to_numpy() + 1)


def rejoin(lines: Spans, grammar: Grammar, final: bool) -> tuple[Spans, Mask]:
    """The records in these lines, and which of them have unsound quotes.

    A record that may go on in the next block is left out, with the lines after it.
    """
    broken = ~grammar.well_formed(lines.array())
    if not broken.any():
        return lines, broken
    openers, closers = _candidates(lines, broken)
    sound = _sound(lines, grammar, openers, closers)
    starts, stop, reached = np.ones(len(lines), bool), len(lines), -1
    for opener, closer, joins in zip(openers.tolist(), closers.tolist(), sound, strict=True):
        if opener <= reached:
            continue
        if joins:
            starts[opener + 1 : closer + 1], broken[opener], reached = False, False, closer
        elif not final and closer >= len(lines) and len(lines) - opener <= MOST_LINES:
            stop = opener
            break
    kept = np.flatnonzero(starts[:stop])
    offsets = np.append(lines.offsets[kept], lines.offsets[stop])
    return Spans(lines.block, offsets, lines.numbers[kept]), broken[kept]


def _candidates(lines: Spans, broken: Mask) -> tuple[Offsets, Offsets]:
    """Each broken line that leaves a quote open, and the next line that would close it."""
    openers = np.flatnonzero(broken)
    # Inside quotes, a line closes the record if it ends the cell and opens no other.
    odd = np.append(np.flatnonzero(lines.count(b'"') % 2 == 1), len(lines))
    return openers, odd[np.searchsorted(odd, openers, side="right")]


def _sound(lines: Spans, grammar: Grammar, openers: Offsets, closers: Offsets) -> Mask:
    near = np.flatnonzero((closers < len(lines)) & (closers - openers <= MOST_LINES))
    first, last = openers[near], closers[near]
    joined = _stretches(lines, first, last)
    wide = grammar.widths(joined) >= grammar.width
    # A comma in prose has a space after it, and a delimiter has none.
    spaced = (
        0
        if grammar.padded
        else pc.count_substring(lines.array(), grammar.delimiter + " ").to_numpy()
    )
    delimiters = lines.count(grammar.delimiter.encode()) - spaced
    whole = np.append(0, np.cumsum(delimiters == grammar.width - 1))
    size = last + 1 - first
    # With few columns and few lines, text can look like whole records by chance.
    telling = (grammar.width > 1) & (grammar.width + size > 5)
    swallows = telling & (whole[last + 1] - whole[first] == size)
    sound = np.zeros(len(openers), bool)
    sound[near] = grammar.well_formed(joined) & wide & ~swallows
    return sound


def _stretches(lines: Spans, first: Offsets, last: Offsets) -> pa.Array:
    """The text from each first line to its last. Stretches can overlap, so they are copied."""
    starts, ends = lines.offsets[first].tolist(), lines.offsets[last + 1].tolist()
    return pa.array(map(lines.block.__getitem__, map(slice, starts, ends)), pa.large_binary())
