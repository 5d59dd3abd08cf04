"""What a commit did to the rows in landing."""

from pydantic import Field

from driftdesk.engine.model.values import Value
from driftdesk.engine.model.wording import counted, listed, shorten


class RowChange(Value):
    """A row's values as text. One that entered has no `before`, and one that left no `after`."""

    batch: str
    row: int
    before: dict[str, str | None] | None = None
    after: dict[str, str | None] | None = None

    def describe(self) -> str:
        verb = "changed" if self.before and self.after else "left" if self.before else "entered"
        sides = [side for side in (self.before, self.after) if side]
        cells = {name: dict.fromkeys(side[name] for side in sides) for name in sides[0]}
        return f"{verb}: " + ", ".join(
            f"{name} = {' -> '.join('null' if v is None else shorten(v, 40) for v in values)}"
            for name, values in cells.items()
        )


class LandedDiff(Value):
    """A row that takes the place of another with its key counts as that row, changed or not."""

    entered: int = 0
    left: int = 0
    changed: int = 0
    fields: dict[str, int] = Field(default={})
    """How many rows changed in each."""
    examples: list[RowChange] = Field(default=[])

    def __bool__(self) -> bool:
        return bool(self.entered or self.left or self.changed)

    def describe(self) -> str:
        fields = listed([f"{name} in {rows:,}" for name, rows in self.fields.items()])
        parts = {"entered": self.entered, "left": self.left, f"changed ({fields})": self.changed}
        return ", ".join(f"{counted(rows, 'row')} {verb}" for verb, rows in parts.items() if rows)
