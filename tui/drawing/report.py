"""Rendering a report's blocks as lines of the console."""

from collections.abc import Iterable, Sequence
from typing import assert_never

from rich.text import Text

from driftdesk.engine.model.report import Report
from driftdesk.engine.types import SchemaChange
from driftdesk.engine.views.layout import blocks
from driftdesk.engine.views.layout.text import row_counts
from driftdesk.text import plain
from driftdesk.tui.drawing.comparison import comparison, metric_facts
from driftdesk.tui.drawing.words import (
    DIM,
    clipped,
    facts,
    fit,
    hanging,
    heading,
    line,
    state,
    widest,
)

_SIGNS = {
    "added": ("+", "green"),
    "missing": ("-", "red"),
    "renamed": ("~", "yellow"),
    "retyped": ("!", "red"),
}


def draw_blocks(page: Iterable[blocks.DriftBlock], width: int) -> list[Text]:
    """Render blocks as lines, with a blank line above each heading and each field's chart."""
    lines: list[Text] = []
    previous: blocks.DriftBlock | None = None
    for block in page:
        starts_section = isinstance(block, blocks.Heading | blocks.Baseline)
        set_apart = isinstance(previous, blocks.Heading) or (lines and not lines[-1])
        if starts_section and not set_apart:
            lines.append(Text())
        lines += _draw(block, width)
        previous = block
    return lines


def _draw(block: blocks.DriftBlock, width: int) -> list[Text]:
    match block:
        case blocks.Summary(report):
            return [line(report_state(report), "  ", (row_counts(report.rows), "bold"))]
        case blocks.Heading(title, note):
            return [heading(title, width, note)]
        case blocks.Facts():
            return facts(block.facts, width)
        case blocks.Entry():
            return draw_entry(block, width)
        case blocks.Metrics(metrics):
            return facts(metric_facts(metrics), width)
        case blocks.Schema(changes):
            return _schema(changes, width)
        case blocks.Baseline():
            return comparison(block.comparison, width)
        case _:
            assert_never(block)


def draw_entry(entry: blocks.Entry, width: int) -> list[Text]:
    message = plain(clipped(entry.message, 600), "bold" if entry.alarming else "")
    lines = hanging(fit(state(entry.state), 11), message, width)
    if entry.facts is None:
        return lines
    return [*lines, *(line(" ", fact) for fact in facts(entry.facts, width - 1)), Text()]


def report_state(report: Report) -> Text:
    """Show a batch's status, in the colour of its worst finding."""
    worst = next((finding.severity for finding in report.findings if finding.alarming), None)
    if report.status == "observed":
        word = worst or "landed"
        shown = state(word)
        return Text(shown.plain.replace(word, "observed"), shown.style)
    if report.status == "landed" and worst:
        return Text("▲ landed", "yellow")
    return state(report.status)


def _schema(changes: Sequence[SchemaChange], width: int) -> list[Text]:
    name_width = widest([change.field for change in changes], 8, width // 2)
    lines = []
    for change in changes:
        sign, style = _SIGNS[change.change]
        name = fit(plain(f"{sign} {change.field}", style), name_width + 4)
        lines += hanging(name, plain(change.detail, DIM), width)
    return lines
