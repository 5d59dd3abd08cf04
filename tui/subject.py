"""What the cursor is on. Each screen says so in the same terms, so a key means one thing."""

from collections.abc import Sequence
from dataclasses import dataclass

from driftdesk.engine.model.actions import Selection
from driftdesk.engine.model.report import Finding
from driftdesk.engine.types import BatchLine, Incident, LogEntry, ReasonGroup


@dataclass(frozen=True)
class Subject:
    """The source, incident, batch, field and rows that the cursor is on."""

    source: str = ""
    overdue: bool = False
    incident: Incident | None = None
    batch: str | None = None
    batch_status: str | None = None
    flagged: bool = False
    """The batch has findings that nobody has accepted."""
    quarantined: int = 0
    findings: Sequence[Finding] = ()
    field: str | None = None
    reasons: Sequence[ReasonGroup] = ()
    selection: Selection | None = None
    """Rows in quarantine."""
    described: str = ""
    """The selection, in words."""
    entry: LogEntry | None = None
    monitored: bool = False
    """Whether the source's rows are in a table of the team's own."""

    @property
    def waiting(self) -> bool:
        """Whether any of its rows are held or in quarantine."""
        held = self.batch_status == "held" or bool(self.incident and self.incident.held)
        return held or self.quarantined > 0

    @property
    def batches(self) -> list[str]:
        """The batches to act on: an incident's held ones, or all of its own if none is held."""
        if self.incident and not self.incident.resolved_at:
            return self.incident.held or self.incident.batches
        return [self.batch] if self.batch else []

    @property
    def likely_field(self) -> str | None:
        named = [group.field for group in self.reasons]
        named += [name for finding in self.findings if finding.alarming for name in finding.fields]
        return next(filter(None, [self.field, *named]), None)


def batch_subject(source: str, batch: BatchLine, field: str | None = None) -> Subject:
    return Subject(
        source,
        batch=batch.batch,
        batch_status=batch.status,
        flagged=batch.flagged,
        quarantined=batch.quarantined,
        field=field,
    )


def incident_subject(incident: Incident, overdue: bool = False) -> Subject:
    unresolved = not incident.resolved_at
    status = "held" if incident.batch in incident.held else "landed"
    return Subject(
        incident.source,
        overdue,
        incident,
        batch=incident.batch,
        batch_status=status if incident.batch and unresolved else None,
        flagged=unresolved,
        quarantined=incident.quarantined,
        findings=[incident.finding],
    )
