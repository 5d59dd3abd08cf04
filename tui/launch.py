"""Running the console in a terminal, and ending well however it ends."""

import gc
import os
import signal
import sys
import traceback
from pathlib import Path
from types import FrameType

from driftdesk.tui.backend import Backend


def launch(root: Path, *, ascii: bool, read_only: bool, incident: str | None) -> int:
    backend = Backend(root, read_only=read_only)
    backend.head_start()
    from driftdesk.tui.app import Console

    gc.freeze()  # What was imported lives for good, and would only slow every collection.
    gc.enable()
    app = Console(backend, ascii=ascii or not _takes_unicode(), incident=incident)

    signalled: list[int] = []

    def end(number: int, frame: FrameType | None) -> None:
        """Exit in good order, so that an action that was confirmed still completes."""
        signalled.append(number)
        if number == signal.SIGHUP:
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        app.exit()

    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, end)
    # With the mouse off, hovering sends nothing and the terminal's own selection still works.
    app.run(mouse=False)
    if os.environ.get("DRIFTDESK_DEBUG"):
        for failure in app.failures:
            traceback.print_exception(failure)
    if signalled:
        return 128 + signalled[0]
    if app.crash:
        raise app.crash
    return app.return_code or 0


def _takes_unicode() -> bool:
    chosen = os.environ.get("LC_ALL") or os.environ.get("LC_CTYPE") or os.environ.get("LANG")
    return "utf" in (chosen or sys.stdout.encoding).lower()
