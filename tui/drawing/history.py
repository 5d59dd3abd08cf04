"""A source's history as tables: its fields, its batches, and the marks along a chart."""

from collections.abc import Callable

from rich.text import Text

from driftdesk.engine.views.history import BatchLine, FieldHistory, SourceHistory, Trend
from driftdesk.tui.drawing.charts import Cell, sparkline, timeline
from driftdesk.tui.drawing.words import BAD, DIM, count, line, rate, state, when, widest
from driftdesk.tui.widgets.listing import Column

LEGEND = "■ held  ▲ warned  v new contract"


def batch_state(batch: BatchLine) -> Text:
    if batch.status == "landed" and batch.flagged:
        return Text("▲ landed", "yellow")
    return state("accepted" if batch.accepted and batch.status == "landed" else batch.status)


def causes(batch: BatchLine) -> Text:
    return line(("; ".join(batch.causes), "" if batch.flagged else DIM))


def marks(history: SourceHistory) -> list[Cell]:
    def mark(batch: BatchLine) -> Cell:
        if batch.status == "held":
            return "■", BAD
        if batch.batch in history.new_versions:
            return "v", "bold magenta"
        return ("▲", "yellow") if batch.flagged else (" ", "")

    return [*map(mark, history.charted)]


def field_columns(history: SourceHistory) -> list[Column[FieldHistory]]:
    name = widest([each.name for each in history.fields], 8, 40) + 2
    along, longest = marks(history), max(len(history.charted) * 2, 9)

    def measure(
        title: str,
        of: Callable[[FieldHistory], Trend],
        spell: Callable[[float | None], str],
        least_top: float,
    ) -> list[Column[FieldHistory]]:
        def spark(field: FieldHistory, width: int) -> Text:
            trend = of(field)
            return sparkline(trend.values, width, least_top=least_top, flagged=trend.flagged)

        def now(field: FieldHistory, width: int) -> Text:
            return Text(spell(of(field).now), BAD if of(field).unusual(-1) else "")

        return [
            Column(
                f"  {title}",
                lambda f, n: line("  ", spark(f, n - 2)),
                11,
                longest + 2,
                subtitle=lambda n: line("  ", timeline(along, n - 2, stretch=False)),
            ),
            Column("now", now, 6, right=True),
            Column("usual", lambda f, _: Text(spell(of(f).usual()), DIM), 6, right=True),
        ]

    return [
        Column("field", _name, min(name, 20), name, main=True),
        Column("type", lambda f, _: Text(f.type or "(new)", DIM), 9, needs=96),
        *measure("null rate", lambda field: field.null_rate, rate, 0.1),
        *measure("distinct", lambda field: field.distinct, count, 1),
    ]


def _name(field: FieldHistory, width: int) -> Text:
    if field.flagged:
        return line((f"{field.name} !", BAD))
    return line(field.name) if field.type else line((f"{field.name} +", "green"))


def batch_columns(history: SourceHistory) -> list[Column[BatchLine]]:
    def findings(batch: BatchLine, width: int) -> Text:
        version = history.new_versions.get(batch.batch)
        return line((f"contract v{version} " if version else "", "magenta"), causes(batch))

    return [
        Column("batch", lambda b, _: b.batch, 9, main=True),
        Column("arrived, UTC", lambda b, _: when(b.arrived_at), 17),
        Column("status", lambda b, _: batch_state(b), 11),
        Column("rows", lambda b, _: count(b.read), 6, right=True),
        Column("quar.", lambda b, _: count(b.quarantined) if b.quarantined else "", 6, right=True),
        Column(" findings", lambda b, n: line(" ", findings(b, n)), 12, 80),
        Column("file", lambda b, _: line((b.name or "", DIM)), 24, 40, needs=120),
    ]
