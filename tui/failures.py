"""Keeping the console alive: whatever a screen or a panel raises is shown, and the rest goes on."""

import traceback
from pathlib import Path
from typing import TYPE_CHECKING, cast

from textual.message import Message
from textual.message_pump import MessagePump

from driftdesk.engine.model.errors import DriftdeskError

if TYPE_CHECKING:
    from driftdesk.tui.app import Console


class Resilient(MessagePump):
    """A part of the console that outlives an error in one of its handlers.

    Textual stops reading a part's messages after one has raised, and then ends the app.
    """

    @property
    def desk(self) -> "Console":
        """The app, as the type that it is."""
        return cast("Console", self.app)

    async def _dispatch_message(self, message: Message) -> None:
        try:
            await super()._dispatch_message(message)
        except Exception as error:
            self.desk.report(error)


def describe_failure(error: BaseException) -> str:
    """Say what went wrong. An unexpected error's own text is left out, as it can quote data."""
    if isinstance(error, DriftdeskError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "driftdesk" in Path(frame.filename).parts] or frames
    place = f" in {Path(ours[-1].filename).name}, line {ours[-1].lineno}" if ours else ""
    return (
        f"Internal error ({type(error).__name__}{place}). The rest still works. Please report it:"
        " with DRIFTDESK_DEBUG=1, the details are printed when you quit."
    )
