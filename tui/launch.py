"""Running the console in a terminal, and ending well however it ends."""

import os
import signal
import sys
from pathlib import Path
from types import FrameType

from driftdesk.engine import Desk
from driftdesk.tui.app import Console
from driftdesk.tui.backend import Backend


def launch(root: Path, *, ascii: bool, read_only: bool, incident: str | None) -> int:
    backend = Backend(root, read_only=read_only)
    if incident:
        Desk(root).incident(incident)  # An unknown one is refused in a line, not on a screen.
    app = Console(backend, ascii=ascii or not _takes_unicode(), incident=incident)

    def hang_up(number: int, frame: FrameType | None) -> None:
        """With nobody left to show it to, an action that was confirmed still completes."""
        backend.wait_for_write()
        if number == signal.SIGHUP:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        app.exit(return_code=128 + number)

    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, hang_up)
    # With the mouse off, hovering sends nothing and the terminal's own selection still works.
    app.run(mouse=False)
    if app.crash:
        raise app.crash
    return app.return_code or 0


def _takes_unicode() -> bool:
    chosen = os.environ.get("LC_ALL") or os.environ.get("LC_CTYPE") or os.environ.get("LANG")
    return "utf" in (chosen or sys.stdout.encoding).lower()
