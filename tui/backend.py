"""The console's one way to the engine. Every call runs on a thread, never on the UI's.

The process waits for these threads as it ends, so a confirmed action outlives the screen.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, TypeVar

from driftdesk.engine import (
    Action,
    Arrival,
    Author,
    BatchChange,
    Desk,
    DriftdeskError,
    Outcome,
    Rows,
    SourceStatus,
)

Answer = TypeVar("Answer")
Progress = Callable[[float], None]

# A screen would rather keep its last state than wait. An action is worth a longer wait.
_READ_WAIT = 1.5
_WRITE_WAIT = 15.0


@dataclass(frozen=True)
class Load:
    """Ingest a file. Its preview is a check."""

    source: str
    path: Path


Request: TypeAlias = Action | Load


class Backend:
    def __init__(self, root: Path, *, read_only: bool = False) -> None:
        self.read_only = read_only
        self.calls = 0
        """How many are running."""
        self._reader = Desk(root, wait=_READ_WAIT)
        self._writer = Desk(root, wait=_WRITE_WAIT)
        self._early: tuple[str, Future[list[SourceStatus]]] | None = None

    @property
    def root(self) -> Path:
        return self._reader.store.root

    def head_start(self) -> None:
        """Begin the home screen's query, to run while the terminal is being set up."""
        marker = self._reader.marker()
        self._early = marker, ThreadPoolExecutor(1).submit(self._reader.status)

    def statuses(self, desk: Desk) -> list[SourceStatus]:
        early, self._early = self._early, None
        return early[1].result() if early and early[0] == desk.marker() else desk.status()

    async def read(self, query: Callable[[Desk], Answer]) -> Answer:
        return await self._call(lambda: query(self._reader))

    async def preview(self, request: Request, why: str | None, on_progress: Progress) -> Outcome:
        if isinstance(request, Load):
            arrival = Arrival(keep=False, on_progress=on_progress)
            return await self._call(lambda: self._load(request, arrival))
        return await self._call(lambda: self._writer.preview(request, why, on_progress=on_progress))

    async def perform(
        self, request: Request, why: str | None, previewed: Outcome, on_progress: Progress
    ) -> Outcome:
        if self.read_only:
            raise DriftdeskError("This console is read-only. Open it without --read-only.")

        if isinstance(request, Load):
            arrival = Arrival(author=Author(why), on_progress=on_progress)
            return await self._call(lambda: self._load(request, arrival))
        return await self._call(
            lambda: self._writer.perform(request, why, previewed=previewed, on_progress=on_progress)
        )

    async def _call(self, work: Callable[[], Answer]) -> Answer:
        self.calls += 1
        try:
            return await asyncio.to_thread(work)
        finally:
            self.calls -= 1

    def _load(self, request: Load, arrival: Arrival) -> Outcome:
        report = self._writer.ingest(request.source, request.path, arrival)
        return Outcome(
            source=request.source,
            summary=f"{request.path.name} is {report.batch}, {report.status}",
            changed=report.status != "skipped",
            batches=[BatchChange(before=Rows(), report=report)],
            collisions=sum(each.rows for each in report.violations if each.rule == "key"),
        )
