"""What an alert says. It is stored in the outbox, and is the body of the generic webhook."""

from datetime import datetime
from typing import Literal, TypeAlias

from pydantic import Field

from driftdesk.engine.model.report import Severity
from driftdesk.engine.model.values import Value
from driftdesk.engine.model.wording import counted, listed, shorten

Event: TypeAlias = Literal["opened", "worsened", "reminder", "acknowledged", "snoozed", "resolved"]
PAGES: tuple[Event, ...] = ("opened", "worsened", "reminder")
"""The events that ask for a person."""
CLOSE = "close"
"""The step of a delivery that ends a page, so that the next trigger wakes somebody."""

_HEADINGS = {"opened": "{}", "worsened": "now {}", "reminder": "still {}"}


class Alert(Value):
    key: str
    """The same for every alert of one incident, and for no other in any workspace."""
    event: Event
    previous: Event | None = None
    """What this route was last told about the incident."""
    at: datetime
    incident: str
    source: str
    owner: str | None = None
    severity: Severity
    kind: str
    fields: list[str] = Field(default=[])
    diagnosis: str
    action: str | None = None
    rows_affected: int | None = None
    """In the worst and latest batch."""
    rows_held: int = 0
    rows_quarantined: int = 0
    held_batches: list[str] = Field(default=[])
    consumers: list[str] = Field(default=[])
    runbook: str | None = None
    command: str
    by: str | None = None
    """Who acknowledged it."""

    @property
    def pages(self) -> bool:
        return self.event in PAGES

    @property
    def title(self) -> str:
        heading = _HEADINGS.get(self.event, self.event).format(self.severity)
        by = f" by {self.by}" if self.event == "acknowledged" and self.by else ""
        return _one_line(f"[{heading}{by}] {self.source} {self.incident}: {self.diagnosis}")

    @property
    def details(self) -> dict[str, str]:
        rows = [
            f"{count:,} {state}"
            for state, count in (
                ("affected", self.rows_affected),
                ("held", self.rows_held),
                ("quarantined", self.rows_quarantined),
            )
            if count
        ]
        batches = counted(len(self.held_batches), "batch", "batches")
        details = {
            "Rows": ", ".join(rows),
            "Held": f"{batches}: {listed(self.held_batches)}" if self.held_batches else None,
            "Reaches": listed(self.consumers, 10),
            "Next": self.action,
            "Owner": self.owner,
            "Runbook": self.runbook,
            "Open": self.command,
        }
        return {label: _one_line(text) for label, text in details.items() if text and self.pages}


def _one_line(text: str) -> str:
    """Join the text into one line, so that data cannot add lines to a message."""
    shown = (c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return shorten("".join(shown), 2000)
