"""Batches in a list, and as marks along a chart."""

from rich.text import Text

from driftdesk.engine import BatchLine, SourceHistory
from driftdesk.tui.drawing.charts import Cell
from driftdesk.tui.drawing.words import BAD, DIM, line, state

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
