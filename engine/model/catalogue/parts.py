"""The values and the phrases that several families of causes share."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

from driftdesk.engine.model.catalogue.words import Words
from driftdesk.engine.model.sentence import Datum, join, sentence
from driftdesk.engine.model.wording import counted, listed, percent

Place: TypeAlias = tuple[tuple[str, str], ...]
"""The fields and the values that pick out some of a batch's rows. Empty for the whole batch."""


@dataclass(frozen=True)
class Extent:
    """The share of a batch's rows that show a change, against the share that usually does."""

    share: float
    usual: float
    place: Place = ()
    since: tuple[str | None, datetime] | None = None
    """The batch in which the change began and its arrival, if it took several batches to show."""

    def words(self, message: str, action: str) -> Words:
        """Return words whose evidence is the two shares."""
        return Words(message, action, expected=percent(self.usual), observed=percent(self.share))

    def in_rows(self) -> str:
        """Return a phrase such as ` in 40% of rows, only where country = FR`."""
        return sentence(f" in {percent(self.share)} of rows{self.began()}", only_where(self.place))

    def against_usual(self) -> str:
        return sentence(self.in_rows(), f", against {percent(self.usual)} as a rule")

    def began(self) -> str:
        return f" since {self.since[0]} of {utc(self.since[1])}" if self.since else ""


def datum(field: str, value: Sequence[str] | float) -> str:
    """Show some of a field's values, or a figure that gives them away, so that it can be masked."""
    shown = list(value) if isinstance(value, Sequence) else float(value)
    return sentence(Datum(field=field, value=shown))


def about(field: str, value: float) -> str:
    return sentence("about ", datum(field, value))


def only_where(place: Place) -> str:
    return sentence(", only where ", condition(place)) if place else ""


def condition(place: Place) -> str:
    """Return a phrase such as `station = 7 and parameter = o3`."""
    tests = [
        sentence(f"{field} = ", Datum(field=field, value=value, style="bare"))
        for field, value in place
    ]
    return join(" and ", tests)


def subject(fields: list[str], singular: str, plural: str) -> str:
    """List the fields, followed by the form of the verb that agrees with them."""
    return f"{listed(fields)} {singular if len(fields) == 1 else plural}"


def rows_of(part: int, whole: int) -> str:
    return f"{counted(part, 'row')} ({percent(part / max(whole, 1))})"


def utc(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"
