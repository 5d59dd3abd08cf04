"""A change to a monitored source's own tables, row by row, so that it can be checked and undone."""

import hashlib
from itertools import groupby
from typing import TypeAlias

from pydantic import Field

from driftdesk.engine.model.diff import LandedDiff
from driftdesk.engine.model.earlier_state import EarlierState
from driftdesk.engine.model.fixes import Repair
from driftdesk.engine.model.sentence import Text
from driftdesk.engine.model.values import Value
from driftdesk.engine.model.wording import counted

Row: TypeAlias = list[str | None]
_LINES_SHOWN = 6


class Step(Value):
    """An update has rows `before` and `after`, a delete only the first, an insert the second."""

    table: str
    scope: str = "true"
    """A condition that all of these rows meet, which spares the rest of the table."""
    types: dict[str, str]
    """The columns of each row, with their types in that database."""
    before: list[Row] = Field(default=[])
    after: list[Row] = Field(default=[])
    key: list[str] = Field(default=[])
    """Columns whose values an insert must not find in the table already."""


class Patch(Value):
    action: str
    """Its name in the audit log."""
    summary: Text
    steps: list[Step]
    session: dict[str, str] = Field(default={})
    """The settings that its text was made under, each as SQL for its value."""
    incidents: list[str] = Field(default=[])
    """Those that wait for a person to run its SQL."""
    saved_in: int | None = None
    """The commit that saved its SQL. Once that is undone, nobody is asked to run it."""
    diff: LandedDiff = Field(default_factory=LandedDiff)
    batches: list[str] = Field(default=[])
    repairs: list[tuple[str, Repair]] = Field(default=[])
    """Each with its batch."""
    discarded: dict[str, int] = Field(default={})
    """By batch."""
    earlier: dict[str, EarlierState] = Field(default={})
    """What each batch was compared with before the fix, and is again once that is undone."""
    undoes: int | None = None
    actor: str | None = None
    why: str | None = None

    @property
    def id(self) -> str:
        steps = "".join(step.model_dump_json() for step in self.steps)
        return hashlib.sha256(steps.encode()).hexdigest()[:12]

    def reversed(self, commit: int) -> "Patch":
        """Return the patch that undoes this one, which was made in `commit`."""
        examples = [row.but(before=row.after, after=row.before) for row in self.diff.examples]
        return Patch(
            action="undo",
            summary=f"undo commit {commit} ({self.action})",
            steps=[step.but(before=step.after, after=step.before) for step in self.steps[::-1]],
            diff=self.diff.but(entered=self.diff.left, left=self.diff.entered, examples=examples),
            session=self.session,
            batches=self.batches,
            discarded={batch: -rows for batch, rows in self.discarded.items()},
            earlier=self.earlier,
            undoes=commit,
        )


def abridged(script: str) -> list[str]:
    """The lines of a patch's SQL, with only the first rows of each list."""
    lines = []
    starts = ("  ('", "  (NULL", "INSERT INTO driftdesk_rows")
    for listed, run in groupby(script.splitlines(), lambda line: line.startswith(starts)):
        own = list(run)
        more = sum(not line.startswith("INSERT") for line in own[_LINES_SHOWN:])
        if listed and more:
            own = [*own[:_LINES_SHOWN], f"  ... and {counted(more, 'more row')}"]
        lines += own
    return lines
