"""The console's one way to the engine. Every call runs on a thread, never on the UI's.

The process waits for these threads as it ends, so a confirmed action outlives the screen.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, TypeVar

from driftdesk.engine.api import InternalWorkspace
from driftdesk.engine.model.actions import Action, BatchChange, Outcome
from driftdesk.engine.model.diff import LandedDiff
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import Rows
from driftdesk.engine.types import Batch, SourceStatus

Answer = TypeVar("Answer")
Progress = Callable[[float], None]

# A screen would rather keep its last state than wait. An action is worth a longer wait.
_READ_WAIT = 1.5
_WRITE_WAIT = 15.0


@dataclass(frozen=True)
class Load:
    """A request to ingest a file. Its preview is a check."""

    source: str
    path: Path
    replaces: Batch | None = None


Request: TypeAlias = Action | Load


class Backend:
    """Runs the console's reads, previews and writes on threads."""

    def __init__(self, root: Path, *, read_only: bool = False) -> None:
        self.read_only = read_only
        self.calls = 0
        """How many are running."""
        self._reader = InternalWorkspace(root, wait=_READ_WAIT)
        self._writer = InternalWorkspace(root, wait=_WRITE_WAIT)
        self._early: tuple[str, Future[list[SourceStatus]]] | None = None

    @property
    def root(self) -> Path:
        return self._reader.path

    @property
    def user(self) -> str:
        return self._reader.views.user()

    def head_start(self) -> None:
        """Begin the home screen's query, to run while the terminal is being set up."""
        marker = self._reader.views.marker()
        self._early = marker, ThreadPoolExecutor(1).submit(self._reader.views.statuses)

    def statuses(self, workspace: InternalWorkspace) -> list[SourceStatus]:
        """Get each source's health, from the head start if nothing was committed since."""
        early, self._early = self._early, None
        if early and early[0] == workspace.views.marker():
            return early[1].result()
        return workspace.views.statuses()

    async def read(self, query: Callable[[InternalWorkspace], Answer]) -> Answer:
        return await self._call(lambda: query(self._reader))

    async def preview(self, request: Request, why: str | None, on_progress: Progress) -> Outcome:
        if isinstance(request, Load):
            return await self._call(lambda: self._load(request, why, True, on_progress))
        return await self._call(
            lambda: self._writer.perform(request, why, dry_run=True, on_progress=on_progress)
        )

    async def perform(
        self, request: Request, why: str | None, previewed: Outcome | None, on_progress: Progress
    ) -> Outcome:
        if self.read_only:
            raise DriftdeskError("This console is read-only. Open it without --read-only.")

        if isinstance(request, Load):
            return await self._call(lambda: self._load(request, why, False, on_progress))
        return await self._call(
            lambda: self._writer.perform(request, why, previewed=previewed, on_progress=on_progress)
        )

    async def _call(self, work: Callable[[], Answer]) -> Answer:
        self.calls += 1
        try:
            return await asyncio.to_thread(work)
        finally:
            self.calls -= 1

    def _load(
        self, request: Load, why: str | None, dry_run: bool, on_progress: Progress
    ) -> Outcome:
        # A correction takes the original's place in time too, and so its history.
        original = request.replaces
        (report,) = self._writer.load(
            request.source,
            [request.path],
            at=original.arrived_at if original else None,
            replaces=original.batch if original else None,
            backfill=original is not None and not original.timed,
            why=why,
            dry_run=dry_run,
            on_progress=on_progress,
        )
        if isinstance(report, DriftdeskError):
            raise report
        instead = f", to replace {request.replaces.batch}" if request.replaces else ""
        return Outcome(
            source=request.source,
            summary=f"{request.path.name} is {report.batch}, {report.status}{instead}",
            landed_diff=report.landed_diff or LandedDiff(),
            changed=report.status != "skipped",
            batches=[BatchChange(before=Rows(), report=report)],
            collisions=sum(
                violation.rows for violation in report.violations if violation.rule == "key"
            ),
        )
