"""The sentences of one finding."""

from dataclasses import dataclass

MEND_IN_PLACE = (
    "Repair them, mend them there, or change the contract. If they can stay, dismiss this."
)
"""The advice for rows in a monitored table, where a cause has none of its own."""


@dataclass(frozen=True)
class Words:
    """Put a field's values into these with `sentence` and `Datum`, so that they can be masked."""

    message: str
    action: str | None = None
    expected: str | None = None
    observed: str | None = None
    monitored_message: str | None = None
    """Replaces a message that is not true of a monitored table."""
    monitored_action: str | None = None
    """Replaces advice to hold, discard or ingest a batch, which a monitored table cannot follow."""
    hold: str | None = None
    """The end of the message, where the batch is held for other rows as well as these."""
    discards_rows: bool = False
    """Whether the action offers to discard the rows, which needs them to be in quarantine."""
