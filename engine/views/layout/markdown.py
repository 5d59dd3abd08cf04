"""Rendering blocks as Markdown, to paste into a ticket."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import assert_never

from driftdesk.engine.model.wording import counted, percent
from driftdesk.engine.views.drift import Comparison, DriftReport
from driftdesk.engine.views.layout import blocks
from driftdesk.engine.views.layout.report import drift_blocks
from driftdesk.engine.views.layout.text import number, printable, row_counts

_LONGER_LABELS = {"fix": "suggested fix", "by": "fixed by"}


def report_as_markdown(report: DriftReport) -> str:
    """Render a report, followed by each field that a finding names beside its baseline."""
    page = drift_blocks(report)
    if flagged := [comparison for comparison in report.comparisons if comparison.flagged]:
        page += [blocks.Heading("Fields"), *map(blocks.Baseline, flagged)]
    return as_markdown(page)


def as_markdown(page: Iterable[blocks.PageBlock]) -> str:
    return "\n\n".join(text for block in page for text in _paragraphs(block) if text) + "\n"


def _paragraphs(block: blocks.PageBlock) -> Iterator[str]:
    match block:
        case blocks.Summary(report):
            yield f"# {_escaped(report.source)}: {report.batch} is {report.status}"
            yield f"{row_counts(report.rows)}."
        case blocks.Heading(title, note, level):
            yield f"{'#' * level} {_escaped(title)}"
            if note:
                yield f"{note.capitalize()}."
        case blocks.Paragraph(text):
            yield _escaped(text)
        case blocks.Items(items):
            yield "\n".join(f"- {_escaped(item)}" for item in items)
        case blocks.Facts(facts):
            yield _bullets(facts)
        case blocks.Entry(state, message, _, facts):
            yield f"**{_escaped(state)}**: {_escaped(message)}"
            yield _bullets(facts or [])
        case blocks.Metrics(metrics):
            rows = [(metric.name, number(metric.usual), number(metric.value)) for metric in metrics]
            if rows:
                yield _table(("metric", "usual", "this batch"), rows)
        case blocks.Table(headings, cells):
            yield _table(headings, cells)
        case blocks.Schema(changes):
            rows = [(change.change, change.field, change.detail) for change in changes]
            yield _table(("change", "field", "detail"), rows)
        case blocks.Baseline(comparison):
            earlier = counted(comparison.batches, "earlier batch", "earlier batches")
            yield f"### {_escaped(comparison.field)} against {earlier}"
            yield _table(("", "usual", "this batch"), _measures(comparison))
        case _:
            assert_never(block)


def _bullets(facts: Iterable[blocks.Fact]) -> str:
    return "\n".join(
        f"- {_LONGER_LABELS.get(label, label).capitalize()}: {_escaped(text)}"
        for label, text in facts
        if text
    )


def _measures(comparison: Comparison) -> Iterator[Sequence[str]]:
    usual, batch = comparison.usual, comparison.batch
    yield "null", percent(usual.null_rate or 0), percent(batch.null_rate or 0)
    yield "distinct", f"{usual.distinct:,}", f"{batch.distinct:,}"
    if usual.median is not None:
        yield "median", number(usual.median), number(batch.median)
    if distribution := comparison.distribution:
        for share in distribution.shares:
            if share.usual or share.batch:
                label = f"{share.label}:00 UTC" if distribution.kind == "hours" else share.label
                yield label, percent(share.usual), percent(share.batch)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---" for _ in headings]]
    lines += [[_escaped(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escaped(text: str) -> str:
    """Keep data from becoming a link, a tag, a mention, a table cell or a terminal escape."""
    return re.sub(r"[\\`*\[\]<>|&~@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def unescaped(markdown: str) -> str:
    """Give back the text that was escaped, for a medium that does not read Markdown."""
    return re.sub(r"\\(.)", r"\1", markdown)
