"""Small pieces of the sentences that findings and errors are made of."""

from collections.abc import Sequence
from datetime import timedelta


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """Write a share as a percentage that never rounds a few rows to none, or most to all."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    digits = 0 if 0.1 <= share <= 0.99 else 1
    return f"{share * 100:.{digits}f}".removesuffix(".0") + "%"


def shorten(text: str, width: int = 60) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def listed(items: Sequence[str], most: int = 5, of: int = 0) -> str:
    """List items in a phrase. `of` is their number, where `items` has only the first few."""
    if len(items) > most:
        return f"{', '.join(items[:most])} and {max(of, len(items)) - most:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def quoted(values: Sequence[str], most: int = 5, of: int = 0) -> str:
    return listed([f"'{shorten(value, 40)}'" for value in values], most, of)


def span(length: timedelta) -> str:
    """Write a duration in its largest useful unit, such as `45m`, `26h` or `3d`."""
    seconds = abs(length.total_seconds())
    for limit, size, unit in ((90, 1, "s"), (5400, 60, "m"), (172800, 3600, "h")):
        if seconds < limit:
            return f"{seconds / size:.0f}{unit}"
    return f"{seconds / 86400:.0f}d"


def figure(value: float) -> str:
    """Write a number with about four significant digits, and thousands separators."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def printable(value: object) -> str:
    """Turn every character that could steer a terminal, or hide, into a backslash escape."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
