"""A source's history as tables: its fields, its batches, and the marks along a chart."""

from collections.abc import Callable, Iterable

from rich.text import Text

from driftdesk.engine.types import BatchLine, FieldHistory, MetricHistory, SourceHistory, Trend
from driftdesk.engine.views.layout.text import when
from driftdesk.tui.drawing.charts import Cell, sparkline, timeline
from driftdesk.tui.drawing.words import BAD, DIM, compact, count, hour, line, rate, state, widest
from driftdesk.tui.widgets.listing import Column

LEGEND = "■ held  ▲ warned  v new contract"
_SPELLINGS = {"null rate": rate, "hour": hour}


def batch_state(batch: BatchLine) -> Text:
    if batch.status == "landed" and batch.flagged:
        return Text("▲ landed", "yellow")
    return state("accepted" if batch.accepted and batch.status == "landed" else batch.status)


def causes(batch: BatchLine) -> Text:
    return line(("; ".join(batch.causes), "" if batch.flagged else DIM))


def marks(history: SourceHistory) -> list[Cell]:
    """Mark each charted batch that is held, warned, or the first of a contract version."""

    def mark(batch: BatchLine) -> Cell:
        if batch.status == "held":
            return "■", BAD
        if batch.batch in history.new_versions:
            return "v", "bold magenta"
        return ("▲", "yellow") if batch.flagged else (" ", "")

    return [*map(mark, history.charted)]


def field_columns(history: SourceHistory) -> list[Column[FieldHistory]]:
    name = widest([field.name for field in history.fields], 8, 40) + 2
    along, longest = marks(history), max(len(history.charted) * 2, 9)

    def measure(
        title: str, of: Callable[[FieldHistory], tuple[str, Trend]], least_top: float
    ) -> list[Column[FieldHistory]]:
        def spark(field: FieldHistory, width: int) -> Text:
            trend = of(field)[1]
            drawn = sparkline(trend.values, width - 1, least_top=least_top, flagged=trend.flagged)
            return line(" ", drawn)

        def figure(field: FieldHistory, value: float | None, style: str) -> Text:
            return Text(_SPELLINGS.get(of(field)[0], compact)(value), style)

        def now(field: FieldHistory, width: int) -> Text:
            trend = of(field)[1]
            return figure(field, trend.now, BAD if trend.stands_out() else "")

        def above(width: int) -> Text:
            return line(" ", timeline(along, width - 1, stretch=False))

        return [
            Column(f" {title}", spark, 10, longest + 1, subtitle=above, drawn=True),
            Column("now", now, 6, right=True),
            Column(
                "usual", lambda field, _: figure(field, of(field)[1].usual(), DIM), 6, right=True
            ),
        ]

    return [
        Column("field", _name, min(name, 14), name, main=True),
        Column("type", lambda field, _: Text(field.type or "(new)", DIM), 9, needs=96),
        *measure("null rate", lambda field: ("null rate", field.null_rate), 0.1),
        Column("", lambda field, _: Text(field.main_measure[0], DIM), 9, right=True),
        *measure("values", lambda field: field.main_measure, 1e-9),
    ]


def metric_columns(history: SourceHistory) -> list[Column[MetricHistory]]:
    def name(metric: MetricHistory, width: int) -> Text:
        flagged = any(metric.trend.flagged[-1:])
        return line((f"{metric.name} !", BAD)) if flagged else line(metric.name)

    def spark(metric: MetricHistory, width: int) -> Text:
        trend = metric.trend
        return line(" ", sparkline(trend.values, width - 1, least_top=1e-9, flagged=trend.flagged))

    def now(metric: MetricHistory, width: int) -> Text:
        return Text(compact(metric.trend.now), BAD if any(metric.trend.flagged[-1:]) else "")

    def limits(metric: MetricHistory, width: int) -> Text:
        ends = zip(("min", "max"), metric.limits, strict=True)
        declared = ", ".join(f"{word} {compact(end)}" for word, end in ends if end is not None)
        each = f" by {metric.by}" if metric.by else ""
        return line((f" {declared or 'learned'}{each}", DIM))

    longest = widest([metric.name for metric in history.metrics], 8, 40) + 2
    return [
        Column("metric", name, min(longest, 24), longest, main=True),
        Column("", spark, 10, max(len(history.charted) * 2, 9) + 1, drawn=True),
        Column("now", now, 7, right=True),
        Column("usual", lambda metric, _: Text(compact(metric.trend.usual()), DIM), 7, right=True),
        Column(" range", limits, 10, 24),
    ]


def batch_choices(batches: Iterable[BatchLine]) -> dict[str, str]:
    return {
        batch.batch: f"{when(batch.arrived_at)}  {batch.status}  {batch.name or ''}"
        for batch in batches
    }


def _name(field: FieldHistory, width: int) -> Text:
    if field.flagged:
        return line((f"{field.name} !", BAD))
    return line(field.name) if field.type else line((f"{field.name} +", "green"))


def batch_columns(history: SourceHistory) -> list[Column[BatchLine]]:
    def findings(batch: BatchLine, width: int) -> Text:
        version = history.new_versions.get(batch.batch)
        return line((f"contract v{version} " if version else "", "magenta"), causes(batch))

    return [
        Column("batch", lambda batch, _: batch.batch, 9, main=True),
        Column("arrived, UTC", lambda batch, _: when(batch.arrived_at), 16),
        Column("status", lambda batch, _: batch_state(batch), 11),
        Column("rows", lambda batch, _: count(batch.read), 6, right=True),
        Column(
            "bad rows",
            lambda batch, _: count(batch.quarantined) if batch.quarantined else "",
            8,
            right=True,
        ),
        Column(" findings", lambda batch, n: line(" ", findings(batch, n)), 12, 80),
        Column("file", lambda batch, _: line((batch.name or "", DIM)), 24, 40, needs=120),
    ]
