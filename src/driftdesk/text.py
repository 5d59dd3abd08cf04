"""Showing data on a terminal. The console and the command line both go through here."""

from rich.text import Text


def printable(value: object, *, lines: bool = False) -> str:
    """Every character that could steer a terminal, or hide, becomes a backslash escape."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or (lines and c == "\n") else c.encode("unicode_escape").decode()
        for c in text
    )


def plain(value: object, style: str = "", *, lines: bool = False) -> Text:
    """Data as text that is never read as markup."""
    return Text(printable(value, lines=lines), style)


def number(value: float | None) -> str:
    """With enough digits to tell values apart, and no more."""
    if value is None:
        return "-"
    if abs(value) >= 1e15 or 0 < abs(value) < 1e-4:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 1000 or value == int(value) else f"{value:.4g}"
