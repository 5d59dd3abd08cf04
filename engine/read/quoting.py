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
NO_QUOTE = "\x02"
"""For a file whose quotes are plain text: a control character that starts no cell."""


def one_byte(delimiter: str) -> str:
    """Return the delimiter, or the unit separator for a longer one: parsers take one byte."""
    return delimiter if len(delimiter.encode()) == 1 else "\x1f"


def _in_pattern(character: str | None) -> str:
    return f"\\x{ord(character):02x}" if character else ""


@dataclass(frozen=True)
class Grammar:
    delimiter: str
    width: int
    padded: bool = False
    """Spaces after a delimiter belong to it, as in `a, "b, c"`."""
    quote: str = '"'
    escape: str | None = None
    short_rows: bool = False

    @property
    def separator(self) -> str:
        return _in_pattern(self.delimiter)

    @property
    def _quoted(self) -> str:
        q, e = _in_pattern(self.quote), _in_pattern(self.escape)
        return rf"{q}(?:[^{q}{e}]|{q}{q}{f'|{e}(?s:.)' if e else ''})*{q}"

    def well_formed(self, records: pa.Array) -> Mask:
        d, q, e = self.separator, _in_pattern(self.quote), _in_pattern(self.escape)
        pad, space = (" *", " ") if self.padded else ("", "")
        pair = rf"|{e}[^\r\n]" if e else ""
        bare = rf"(?:[^{q}{e}{space}{d}\r\n]{pair})(?:[^{e}{d}\r\n]{pair})*"
        cell = rf"{pad}(?:{self._quoted}|{bare}|)"
        return matches(records, rf"\A{cell}(?:{d}{cell})*\r?\n?\z")

    def unpadded(self, records: pa.Array) -> pa.Array:
        if not self.padded:
            return records
        return pc.replace_substring_regex(
            records, rf"(\A{self._quoted})|({self.separator}) *({self._quoted})?", r"\1\2\3"
        )

    def escaped(self, records: pa.Array) -> pa.Array:
        r"""Prepare text for Arrow, which drops every escape. `\N` and `C:\temp` keep theirs."""
        if not (e := _in_pattern(self.escape)):
            return records
        special = f"{e}{_in_pattern(self.quote)}{self.separator}"
        return pc.replace_substring_regex(records, f"({e}[{special}])|({e})", r"\1\2\2")

    def _unescaped(self, records: pa.Array) -> pa.Array:
        if not self.escape:
            return records
        return pc.replace_substring_regex(records, _in_pattern(self.escape) + ".", "_")

    def without_trailing_delimiters(self, records: pa.Array) -> pa.Array:
        end = rf"{self.separator}*\r?\n?\z"
        if e := _in_pattern(self.escape):
            return pc.replace_substring_regex(records, f"({e}.)|{end}", r"\1")
        return pc.replace_substring_regex(records, end, "", max_replacements=1)

    def widths(self, records: pa.Array) -> Offsets:
        """Return how many cells each well-formed record has."""
        records = self._unescaped(self.unpadded(records))
        bare = pc.replace_substring_regex(records, rf"(\A|{self.separator}){self._quoted}", r"\1")
        return np.asarray(pc.count_substring(bare, self.delimiter).to_numpy() + 1)

    def quotes(self, lines: Spans) -> Offsets:
        """Return how many quotes each line has that are not escaped."""
        if not self.escape:
            return lines.count(self.quote.encode())
        return np.asarray(pc.count_substring(self._unescaped(lines.array()), self.quote))


def rejoin(lines: Spans, grammar: Grammar, final: bool) -> tuple[Spans, Mask]:
    """Return the records in these lines, and which of them have unsound quotes.

    A record that may go on in the next block is left out, with the lines after it.
    """
    broken = ~grammar.well_formed(lines.array())
    if not broken.any():
        return lines, broken
    openers, closers = _candidates(lines, grammar, broken)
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


def _candidates(lines: Spans, grammar: Grammar, broken: Mask) -> tuple[Offsets, Offsets]:
    """Pair each broken line that leaves a quote open with the next that would close it."""
    openers = np.flatnonzero(broken)
    # Inside quotes, a line closes the record if it ends the cell and opens no other.
    odd = np.append(np.flatnonzero(grammar.quotes(lines) % 2 == 1), len(lines))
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
    """Copy the text from each first line to its last. Stretches can overlap."""
    starts, ends = lines.offsets[first].tolist(), lines.offsets[last + 1].tolist()
    return pa.array(map(lines.block.__getitem__, map(slice, starts, ends)), pa.large_binary())
