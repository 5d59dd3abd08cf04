"""A batch's drift report."""

from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType

from driftdesk.engine.api import InternalWorkspace
from driftdesk.engine.types import BatchLine, DriftReport
from driftdesk.engine.views.layout.blocks import Baseline
from driftdesk.engine.views.layout.markdown import report_as_markdown
from driftdesk.engine.views.layout.report import drift_blocks
from driftdesk.tui.dialogs.menu import Menu
from driftdesk.tui.drawing.report import draw_blocks
from driftdesk.tui.drawing.words import DIM, ago
from driftdesk.tui.screens.view import View, described
from driftdesk.tui.subject import Subject, batch_subject
from driftdesk.tui.widgets.pane import Pane


class ReportScreen(View):
    TAB = "Report"
    FOOTER = ("f", "A", "←→", "C", "w", "F", "R", "d", "X", "r", "e", "c", "u")
    ABOUT = """What changed in one batch: its findings with example rows, its fields against the
        contract, and each field's values against the earlier good batches. 4 shows its rows,
        and ] and [ jump between sections."""
    BINDINGS: ClassVar[list[BindingType]] = [
        described("left,h", "turn(1)", "batches", "Show the batch before, or after", "←→"),
        described("right,l", "turn(-1)", "", "", "→"),
        described("w", "export", "export", "Export the report as Markdown or JSON"),
        described("c", "copy", "copy", "Copy the report as Markdown"),
    ]

    def __init__(self, source: str, batch: str | None) -> None:
        """Open on a batch or, with none, on the source's latest."""
        super().__init__()
        self.source, self.wanted = source, batch
        self.findings, self.compared = Pane("findings"), Pane("compared")
        self.report: DriftReport | None = None
        self._batches: list[BatchLine] = []

    def body(self) -> ComposeResult:
        yield self.findings
        yield self.compared

    def subject(self) -> Subject:
        report = self.report
        shown = next(
            (batch for batch in self._batches if report and batch.batch == report.batch), None
        )
        if not (report and shown) or report.batch != self.wanted:
            return Subject(self.source)
        return replace(batch_subject(self.source, shown), findings=report.findings)

    def load(self) -> None:
        wanted = self.wanted

        def query(workspace: InternalWorkspace) -> tuple[list[BatchLine], DriftReport | None]:
            batches = workspace.views.batch_lines(self.source)
            return batches, workspace.views.drift_report(
                wanted or batches[0].batch
            ) if batches else None

        self.fetch("report", query, self._show, self.findings)

    def _show(self, answer: tuple[list[BatchLine], DriftReport | None]) -> None:
        self._batches, self.report = answer
        self.wanted = self.report.batch if self.report else None
        self.on_resize()

    def on_resize(self) -> None:
        if not (report := self.report):
            said = f"No batch yet. To load one: driftdesk ingest {self.source} FILE"
            self.findings.show(lambda _: [Text("Loading…" if self.fetching else said, DIM)])
            return

        def whole(width: int) -> list[Text]:
            page = drift_blocks(report, age=ago(report.arrived_at), overview=True)
            lines = draw_blocks(page, width)
            return lines if self.wide else [*lines, Text(), *_baselines(report, width)]

        self.findings.caption(f"{self.source} · {report.batch}")
        self.findings.show(whole, about=report.batch)
        self.compared.caption("Baseline against this batch")
        self.compared.show(lambda width: _baselines(report, width), about=report.batch)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.report is not None or action not in ("turn", "export", "copy")

    def action_turn(self, older: int) -> None:
        names = [batch.batch for batch in self._batches]
        if 0 <= (index := names.index(self.wanted or "") + older) < len(names):
            self.wanted = names[index]
            self.findings.caption(f"{self.source} · {self.wanted} · loading…")
            self.load()
        else:
            self.say(Text(f"This is the {'first' if older > 0 else 'latest'} batch.", DIM))

    def action_copy(self) -> None:
        if self.report:
            self.desk.copy(report_as_markdown(self.report), "the report as Markdown")

    @work
    async def action_export(self) -> None:
        report = self.report
        assert report
        ways = {
            "m": "Save as Markdown, in the current folder",
            "s": "Save as JSON, in the current folder",
            "M": "Copy as Markdown",
            "S": "Copy as JSON",
        }
        if way := await self.app.push_screen_wait(Menu(f"Export {report.batch}", ways)):
            markdown = way in "mM"
            text = (
                report_as_markdown(report) if markdown else report.model_dump_json(indent=2) + "\n"
            )
            if way.isupper():
                self.desk.copy(text, "the report")
            else:
                self.desk.save(f"{self.source}-{report.batch}.{'md' if markdown else 'json'}", text)


def _baselines(report: DriftReport, width: int) -> list[Text]:
    if not report.comparisons:
        return [Text("No earlier batch has landed, so there is no baseline to compare with.", DIM)]
    return draw_blocks(map(Baseline, report.comparisons), width)[1:]  # Without the blank line.
