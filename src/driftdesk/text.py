"""Showing data on a terminal. The console and the command line both go through here."""

from rich.text import Text

from driftdesk.engine.views.layout.text import printable


def plain(value: object, style: str = "") -> Text:
    """Wrap data as text that can neither be read as markup nor steer the terminal."""
    return Text(printable(value), style)
