"""What the reading of a batch's files has to say, from their layouts alone."""

from collections.abc import Iterator, Sequence

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Cause, Finding
from driftdesk.engine.read.records import Control, Layout


def reading_findings(layouts: Sequence[Layout], contract: Contract) -> list[Finding]:
    """Return one finding for each cause, from the first of the batch's files that has it."""
    found: dict[Cause, Finding] = {}
    for position, layout in enumerate(layouts, 1):
        for finding in _of_file(layout, contract):
            if len(layouts) > 1:
                finding = catalogue.remarks.in_file(finding, position)
            found.setdefault(finding.cause, finding)
    return list(found.values())


def describe_skipped(layout: Layout) -> str:
    """Say which of a file's lines are not records."""
    return _skipped(layout).message


def _skipped(layout: Layout) -> Finding:
    cause = catalogue.files.skipped_lines(
        [(sort, lines[:4], len(lines)) for sort, lines in layout.skipped.items()],
        totals_agree=bool(layout.controls) and all(control.agrees for control in layout.controls),
    )
    return catalogue.finding(cause, "skipped_lines", "info")


def _of_file(layout: Layout, contract: Contract) -> Iterator[Finding]:
    if layout.encoding == "cp1252" and not contract.csv.encoding:
        yield catalogue.finding(catalogue.files.not_utf8(), "encoding", "warn")
    if layout.valid_utf8:
        cause = catalogue.files.utf8_read_as_other(layout.encoding)
        yield catalogue.finding(cause, "encoding", "critical")
    if layout.fields_inside:
        cause = catalogue.files.nested_records(layout.fields_inside)
        yield catalogue.finding(cause, "nested_records", "critical")
    if layout.skipped:
        yield _skipped(layout)
    for control in layout.controls:
        if not control.agrees:
            yield _disagreement(control, layout, contract)
    lacks_total = isinstance(contract.csv.total_row, str) and layout.total_label is None
    if layout.cut_off or (layout.untyped and lacks_total):
        cause = catalogue.files.cut_off(open_array=layout.cut_off)
        yield catalogue.finding(cause, "cut_off", "warn")
    if layout.other_sheets:
        cause = catalogue.files.unread_sheets(layout.sheet, layout.other_sheets)
        yield catalogue.finding(cause, "unread_sheets", "warn")


def _disagreement(control: Control, layout: Layout, contract: Contract) -> Finding:
    if control.column is None:
        cause = catalogue.files.wrong_count(control.line, control.stated, control.found)
        return catalogue.finding(cause, "control_total", "warn")
    column = layout.columns[control.column] if control.column < len(layout.columns) else ""
    specs = contract.fields.items()
    fields = {paths.loose(paths.flat(n)): f for f, spec in specs for n in (f, *spec.aliases)}
    name = fields.get(paths.loose(column), column)
    cause = catalogue.files.wrong_total(name, control.line, control.stated, control.found)
    return catalogue.finding(cause, "control_total", "warn", fields=[name])
