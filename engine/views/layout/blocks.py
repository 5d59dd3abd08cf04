"""The blocks that a report is made of.

Their text is already masked, but it is not escaped: each renderer does that for its own medium.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from driftdesk.engine.model.report import Metric, Report

if TYPE_CHECKING:
    from driftdesk.engine.views.drift import Comparison, SchemaChange

Fact: TypeAlias = tuple[str, str | None]
"""A label and its text. A fact without text is not shown."""


@dataclass(frozen=True)
class Summary:
    """The line that opens a report: the batch, its status, and where its rows are."""

    report: Report


@dataclass(frozen=True)
class Heading:
    title: str
    note: str = ""
    """A few words that stand for the section when it is empty."""
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Items:
    """A list of sentences."""

    items: Sequence[str]


@dataclass(frozen=True)
class Facts:
    facts: Sequence[Fact]


@dataclass(frozen=True)
class Entry:
    """A finding: a word for its state, its message, and the facts that back it."""

    state: str
    message: str
    alarming: bool
    facts: Sequence[Fact] | None = None
    """None where the entry is one line of a list."""


@dataclass(frozen=True)
class Metrics:
    metrics: Sequence[Metric]


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Schema:
    """How a batch's fields differ from the contract's."""

    changes: Sequence["SchemaChange"]


@dataclass(frozen=True)
class Baseline:
    """One field of a batch beside the same field in the earlier batches."""

    comparison: "Comparison"


Block: TypeAlias = Summary | Heading | Facts | Entry | Metrics
"""What every medium can render."""
DriftBlock: TypeAlias = Block | Schema | Baseline
"""What the console and Markdown can render."""
PageBlock: TypeAlias = DriftBlock | Paragraph | Items | Table
"""What Markdown can render."""
