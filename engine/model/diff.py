"""The difference between two sets of rows, such as what a commit did to those in landing."""

from typing import Literal

from pydantic import Field

from driftdesk.engine.model.values import Value
from driftdesk.engine.model.wording import counted, listed, shorten


class RowChange(Value):
    """A row's values as text. One that entered has no `before`, and one that left no `after`."""

    batch: str
    row: int
    before: dict[str, str | None] | None = None
    after: dict[str, str | None] | None = None

    @property
    def kind(self) -> Literal["changed", "left", "entered"]:
        if self.before and self.after:
            return "changed"
        return "left" if self.before else "entered"

    def describe(self) -> str:
        cells = []
        for name, value in (self.after or self.before or {}).items():
            old = (self.before or {}).get(name, value)
            change = _shown(value) if old == value else f"{_shown(old)} -> {_shown(value)}"
            cells.append(f"{name} = {change}")
        return f"{self.kind}: {', '.join(cells)}"


def _shown(value: str | None) -> str:
    return "null" if value is None else shorten(value, 40)


class LandedDiff(Value):
    """How many rows entered, left and changed, with examples.

    A row that takes the place of another with its key counts as that row, changed or not.
    """

    entered: int = 0
    left: int = 0
    changed: int = 0
    fields: dict[str, int] = Field(default={})
    """How many rows changed in each field."""
    examples: list[RowChange] = Field(default=[])

    def __bool__(self) -> bool:
        return bool(self.entered or self.left or self.changed)

    def describe(self) -> str:
        fields = listed([f"{name} in {rows:,}" for name, rows in self.fields.items()])
        parts = {"entered": self.entered, "left": self.left, f"changed ({fields})": self.changed}
        return ", ".join(f"{counted(rows, 'row')} {verb}" for verb, rows in parts.items() if rows)
