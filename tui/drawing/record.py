"""One record: every reason, and its payload with the offending values marked."""

from rich.text import Text

from driftdesk.engine.types import Record
from driftdesk.text import plain
from driftdesk.tui.drawing.words import BAD, DIM, clipped, fit, hanging, line, widest, wrap

_LONGEST_VALUE = 1500
_MOST_CHARACTERS = 12_000
_MOST_CELLS = 400


def record_card(record: Record, search: str, width: int, *, landed: bool = False) -> list[Text]:
    lines = []
    for reason in record.reasons:
        value = "" if reason.value is None else f" is '{clipped(reason.value, 80)}', and"
        said = line(
            (reason.field or "", "bold"), f"{value} {reason.message}" if reason.field else ""
        )
        if not reason.field:  # Its value, if it has one, is the message's place in its topic.
            said = plain(": ".join(filter(None, [reason.value, reason.message])))
        lines += hanging(Text("■ ", BAD), said, width)
    if not (record.reasons or landed):
        lines.append(Text("This row breaks no rule. It is held with its whole batch.", DIM))
    if not record.cells:
        return lines + wrap(_value(record.payload, search, "", _LONGEST_VALUE), width)
    return lines + _cells(record, search, width)


def faulty_cells(record: Record) -> set[str]:
    """Name the cells of a record that break a rule."""
    # An element such as `lines[].sku` is at fault in the cell that holds its list.
    faulty = {
        reason.field.partition("[]")[0].replace("\\.", ".")
        for reason in record.reasons
        if reason.field
    }
    faulty |= set(record.checked)
    values = {reason.value for reason in record.reasons if reason.field not in record.cells}
    cells = record.cells.items() if any(values) else ()
    return faulty | {name for name, value in cells if value and value in values}


def _cells(record: Record, search: str, width: int) -> list[Text]:
    faulty = faulty_cells(record)
    absent = {
        reason.field: "(absent)"
        for reason in record.reasons
        if reason.rule == "absent" and reason.field
    }
    cells = sorted((absent | record.cells).items(), key=lambda cell: cell[0] not in faulty)
    names = widest([name for name, _ in cells], 4, width // 3)
    lines, budget = [], _MOST_CHARACTERS
    for name, value in cells[:_MOST_CELLS]:
        bad = name in faulty
        lead = line(
            ("▶ " if bad else "  ", BAD), fit(plain(name, BAD if bad else DIM), names), "  "
        )
        most = max(min(budget, _LONGEST_VALUE), 80)
        budget -= min(len(value), most)
        if bad:
            shown = _value(value or "(empty)", search, f"{BAD} reverse", most)
        else:
            shown = _value(value, search, "", most)
        lines += hanging(lead, shown, width)
    if len(cells) > _MOST_CELLS:
        lines.append(Text(f"  and {len(cells) - _MOST_CELLS:,} more fields: c copies all", DIM))
    return lines


def _value(value: str, search: str, style: str, most: int) -> Text:
    shown = line((value[:most], style))
    if search:
        shown.highlight_words([search], "underline bold", case_sensitive=False)
    if len(value) > most:
        shown.append(f" … {len(value) - most:,} more characters: c copies all", DIM)
    return shown
