"""The console's vocabulary. Only the terminal's own colours are used, and never alone."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from driftdesk.engine.model.wording import span
from driftdesk.engine.views.layout.text import printable
from driftdesk.text import plain

ACCENT = "cyan"
KEY = "bold cyan"
BAD = "bold red"
DIM = "dim"

_STATES = {
    "broken": ("■", BAD),
    "held": ("■", BAD),
    "critical": ("■", BAD),
    "overdue": ("◆", "bold magenta"),
    "warn": ("▲", "yellow"),
    "ok": ("●", "green"),
    "landed": ("●", "green"),
    "accepted": ("●", "green"),
    "resolved": ("●", "green"),
    "fixed": ("●", "green"),
}
_LABEL = 11
_VERSION = re.compile(r"[+-]version: *\d+$")


class Heading(Text):
    """A line that starts a section, which a reader can jump to."""


def state(word: str) -> Text:
    """Draw a status or a severity with its glyph and its colour."""
    glyph, style = _STATES.get(word, ("○", DIM))
    return Text(f"{glyph} {word}", style)


def line(*parts: str | Text | tuple[object, str]) -> Text:
    """Join parts into one line, escaping whatever is not yet Text."""
    joined = Text()
    for part in parts:
        if not isinstance(part, Text):
            part = plain(*part) if isinstance(part, tuple) else plain(part)
        joined.append_text(part)
    return joined


def clipped(value: str, most: int = 300) -> str:
    """Cut a value before it is escaped or measured, so that a huge one costs no more."""
    return value if len(value) <= most else value[:most] + "…"


def fit(text: Text, width: int, *, right: bool = False) -> Text:
    """Cut or pad a text to exactly this width."""
    fitted = line(text)
    fitted.truncate(width, overflow="ellipsis")
    fitted.align("right" if right else "left", width)
    return fitted


def wrap(text: Text, width: int) -> list[Text]:
    if len(text) <= width and text.cell_len <= width:
        return [text]
    return list(text.wrap(_measurer(), max(width, 2), overflow="fold"))


@cache
def _measurer() -> Console:
    return Console()


def hanging(lead: Text, text: Text, width: int) -> list[Text]:
    """Wrap a text to the right of its lead."""
    first, *rest = wrap(text, width - lead.cell_len)
    return [line(lead, first), *(line(" " * lead.cell_len, text) for text in rest)]


def facts(pairs: Iterable[tuple[str, str | Text | None]], width: int) -> list[Text]:
    """Draw labelled values, leaving out those that are empty."""
    return [
        text
        for label, value in pairs
        if value
        for text in hanging(line((f"{label:<{_LABEL - 1}} ", DIM)), line(value), width)
    ]


def heading(title: str, width: int, note: str = "", style: str = "bold") -> Text:
    words = line((title, style), (f"  {note}" if note else "", DIM), " ")
    return Heading().append_text(fit(line(words, ("─" * (width - words.cell_len), DIM)), width))


def offer(key: str, what: str, width: int) -> list[Text]:
    """Draw a key, and what pressing it would do."""
    return hanging(line((f" {key} ", f"{KEY} reverse"), " "), plain(what), width)


def diff_lines(diff: str) -> list[Text]:
    """Draw each change with two lines around it, leaving out the version number."""
    styles = {"+": "green", "-": "red"}
    rows = [row for row in diff.splitlines()[2:] if not _VERSION.match(row)]
    changed = {index for index, row in enumerate(rows) if row[:1] in styles}
    lines: list[Text] = []
    last = None
    for index, row in enumerate(rows):
        if not row.startswith("@@") and changed & {*range(index - 2, index + 3)}:
            if last not in (None, index - 1):
                lines.append(Text("  ···", DIM))
            lines.append(plain(f"{row[0]} {clipped(row[1:], 2000)}", styles.get(row[0], DIM)))
            last = index
    return lines


def widest(texts: Iterable[str], least: int, most: int) -> int:
    """Measure the widest of some texts, within limits."""
    return max([least, *(min(cell_len(printable(text[:most])), most) for text in texts)])


def age(moment: datetime) -> str:
    """Say how old a moment is. It is never in seconds, which would repaint an idle screen."""
    length = datetime.now(UTC) - moment
    if length.days >= 730:
        return f"{length.days / 365:.0f}y"
    return "<2m" if abs(length.total_seconds()) < 90 else span(length)


def ago(moment: datetime) -> str:
    return f"in {age(moment)}" if moment > datetime.now(UTC) else f"{age(moment)} ago"


def rate(share: float | None) -> str:
    """Write a share in five cells at most, never rounding it to none or to all."""
    if share is None:
        return "-"
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.99 < share < 1:
        return ">99%"
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def hour(hours: float | None) -> str:
    return "-" if hours is None else "{:02d}:{:02d}".format(*divmod(round(hours * 60) % 1440, 60))


def compact(value: float | None) -> str:
    """Write any number in six cells, where that can be done."""
    if value is None or value >= 1000:
        return count(value)
    return min(f"{value:.4g}", f"{value:.2g}", key=lambda text: max(len(text), 6))


def count(value: float | None) -> str:
    """Write a count in six cells at most."""
    if value is None:
        return "-"
    if value < 100_000:
        return f"{value:,.0f}"
    size, unit = (1e3, "k") if value < 999_500 else (1e6, "M") if value < 999.5e6 else (1e9, "G")
    return f"{value / size:.3g}{unit}"
