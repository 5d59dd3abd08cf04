"""What the reading of a batch's files has to say, from their layouts alone."""

from collections.abc import Iterator, Sequence

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.model.report import Cause, Finding
from driftdesk.engine.model.sentence import Datum, sentence
from driftdesk.engine.model.wording import counted, listed, quoted
from driftdesk.engine.read.records import Control, Layout, Skipped

_SKIPPED: dict[Skipped, str] = {
    "title": "above the header",
    "header": "repeating the header",
    "listed": "matching csv.skip_lines",
    "total": "with totals",
    "trailer": "at the end",
}


def reading_findings(layouts: Sequence[Layout], contract: Contract) -> list[Finding]:
    """One finding a cause: of a batch's several files, the first that has it speaks for all."""
    found: dict[Cause, Finding] = {}
    for position, layout in enumerate(layouts, 1):
        for finding in _of_file(layout, contract):
            if len(layouts) > 1:
                finding = finding.but(message=sentence(f"File {position}: ", finding.message))
            found.setdefault(finding.cause, finding)
    return list(found.values())


def describe_skipped(layout: Layout) -> str:
    """Such as `2 lines are not records: line 1 above the header and line 27 with totals`."""
    count = sum(map(len, layout.skipped.values()))
    parts = [f"{_numbered(lines)} {_SKIPPED[kind]}" for kind, lines in layout.skipped.items()]
    verb = "is not a record" if count == 1 else "are not records"
    checked = layout.controls and all(control.agrees for control in layout.controls)
    agreed = " The records add up to what the file states." if checked else ""
    return f"{counted(count, 'line')} {verb}: {'; '.join(parts)}.{agreed}"


def _numbered(lines: list[int]) -> str:
    return f"line{'s' * (len(lines) > 1)} {listed([*map(str, lines[:4])], 3, len(lines))}"


def _of_file(layout: Layout, contract: Contract) -> Iterator[Finding]:
    if layout.encoding == "cp1252" and not contract.csv.encoding:
        yield Finding(
            kind="encoding",
            severity="warn",
            message="The file is not UTF-8, and with no csv.encoding it was read as Windows-1252.",
            action="Check its accented letters, and set csv.encoding to cp1252 or its real one.",
        )
    if layout.valid_utf8:
        yield Finding(
            kind="encoding",
            severity="critical",
            message=f"The file is valid UTF-8, and csv.encoding has it read as {layout.encoding}.",
            action="If its letters are garbled, correct csv.encoding and replay the batch.",
        )
    if layout.fields_inside:
        yield Finding(
            kind="nested_records",
            severity="critical",
            message=f"The contract's fields are inside the list {layout.fields_inside}.",
            action=f"Set `records: {layout.fields_inside}`, and ingest the file with --replaces.",
        )
    if layout.skipped:
        yield Finding(
            kind="skipped_lines",
            severity="info",
            message=describe_skipped(layout),
            action="Nothing to do: such lines stay in the archive.",
        )
    for control in layout.controls:
        if not control.agrees:
            yield _disagreement(control, layout, contract)
    lacks_total = isinstance(contract.csv.total_row, str) and layout.total_label is None
    if layout.cut_off or (layout.untyped and lacks_total):
        sign = "its array is never closed" if layout.cut_off else "its csv.total_row is missing"
        yield Finding(
            kind="cut_off",
            severity="warn",
            message=f"The file may be cut off: {sign}.",
            action="Ask the producer whether records are missing.",
        )
    if layout.other_sheets:
        yield Finding(
            kind="unread_sheets",
            severity="warn",
            message=f"Only the sheet {layout.sheet!r} was read, and {quoted(layout.other_sheets)}"
            " could be meant too.",
            action="Name the right one with `sheet` in the contract.",
        )


def _disagreement(control: Control, layout: Layout, contract: Contract) -> Finding:
    action = "Ask the producer whether records are missing or repeated."
    if control.column is None:
        return Finding(
            kind="control_total",
            severity="warn",
            message=f"Line {control.line} counts {control.stated} records, and the file has"
            f" {control.found}.",
            expected=control.stated,
            observed=control.found,
            action=action,
        )
    column = [*layout.columns, *[""] * control.column, ""][control.column]
    specs = contract.fields.items()
    fields = {paths.loose(paths.flat(n)): f for f, spec in specs for n in (f, *spec.aliases)}
    name = fields.get(paths.loose(column), column)
    stated, found = (
        Datum(field=name, value=text, style="bare") for text in (control.stated, control.found)
    )
    return Finding(
        kind="control_total",
        severity="warn",
        fields=[name],
        message=sentence(
            f"The total of {name} on line {control.line} is ",
            stated,
            ", and its records add up to ",
            found,
            ".",
        ),
        expected=sentence(stated),
        observed=sentence(found),
        action=f"{action} If such a line is a record, set csv.total_row: false.",
    )
