"""A field's baseline beside the same field in one batch."""

from collections.abc import Sequence

from rich.text import Text

from driftdesk.engine.model.report import Metric
from driftdesk.engine.model.wording import counted
from driftdesk.engine.types import Comparison, Distribution
from driftdesk.engine.views.layout.text import number
from driftdesk.text import plain
from driftdesk.tui.drawing.charts import bar, columns
from driftdesk.tui.drawing.words import ACCENT, BAD, DIM, fit, heading, line, rate, widest

_USUAL = "blue"
_WIDEST_SIDE = 36


def comparison(
    compared: Comparison, width: int, names: tuple[str, str] | None = None
) -> list[Text]:
    """Draw a field's measures and distribution on two sides.

    The sides are the baseline and the batch, unless `names` gives those of two batches.
    """
    titles = names or ("usual", "this batch")
    shape, usual, batch = compared.distribution, compared.usual, compared.batch
    name = compared.field + (f" → {compared.arrived_as}" if compared.arrived_as else "")
    style = "yellow" if compared.flagged else ACCENT
    label = widest([share.label for share in shape.shares] if shape else [], 9, width // 3) + 2
    side = max(min((width - label) // 2, _WIDEST_SIDE), 8)

    def row(title: str, left: Text, right: Text) -> Text:
        return line(fit(plain(title, DIM), label - 1), " ", fit(left, side), fit(right, side))

    earlier = "" if names else f" ({counted(compared.batches, 'batch', 'batches')})"
    lines = [
        heading(name, width, "sensitive: values hidden" if compared.masked else ""),
        row("", line((titles[0], "bold"), (earlier, DIM)), line((titles[1], "bold"))),
    ]
    measures = [
        ("null", rate(usual.null_rate), rate(batch.null_rate)),
        ("distinct", number(usual.distinct), number(batch.distinct)),
    ]
    if usual.median is not None and batch.median is not None:
        measures.append(("median", number(usual.median), number(batch.median)))
    lines += [row(title, Text(left), Text(right)) for title, left, right in measures]
    if shape and shape.kind == "hours":
        return [*lines, Text(), *_hours(shape, titles, label, width, style)]
    shares = shape.shares if shape else []
    top = max([0.01, *(max(share.usual, share.batch) for share in shares)])

    def measured(share: float, colour: str) -> Text:
        return line(
            (f"{rate(share):<6}", "" if share else DIM), (bar(share / top, side - 8), colour)
        )

    return lines + [
        row(share.label or "(empty)", measured(share.usual, _USUAL), measured(share.batch, style))
        for share in shares
    ]


def _hours(
    shape: Distribution, titles: tuple[str, str], label: int, width: int, style: str
) -> list[Text]:
    """Draw two distributions of hours one above the other, where a shift is plain to see."""
    step = max(min((width - label - 1) // 24, 3), 1)
    top = max(max(share.usual, share.batch) for share in shape.shares)
    sides = [
        (titles[0], [share.usual for share in shape.shares], _USUAL),
        (titles[1], [share.batch for share in shape.shares], style),
    ]
    lines = [
        line((f"{title if row else '':<{label}}", DIM), (drawn, colour))
        for title, shares, colour in sides
        for row, drawn in enumerate(columns(shares, top, 2, step))
    ]
    axis = "".join(f"{hour:02d}".ljust(3 * step) for hour in range(0, 24, 3))
    lines.insert(2, Text())
    return [*lines, line((f"{'hour, UTC':<{label}}{axis}", DIM))]


def metric_effect(metric: Metric) -> Text:
    said = line(f"{metric.name} ", (number(metric.value), "bold"))
    if metric.usual is None:
        return said
    said.append(f", usually {number(metric.usual)}")
    if metric.value is not None and metric.usual:
        change = (metric.value - metric.usual) / abs(metric.usual)
        said.append(f" ({change:+,.0%})", BAD if abs(change) >= 0.5 else DIM)
    return said


def metric_facts(metrics: Sequence[Metric]) -> list[tuple[str, Text]]:
    return [
        ("" if index else "metrics", metric_effect(metric)) for index, metric in enumerate(metrics)
    ]
