"""Writing the draft: the columns as fields, with a key and an event time where they show.

The draft leaves room for tomorrow's batch:

- A field gets a type that all but 5% of its values fit, not counting spreadsheet errors. It stays a
  string if the same few rows fail in each of three or more samples, or if it could be read two
  ways.
- Numbers are decimals if they have a currency sign, or a fraction and a name such as `amount`.
  Digits are a string if they have leading zeros or a name such as `zip`, and an epoch only if the
  name says that they are a time.
- Two-digit years run to ten years from now, to this year for a birth, and to fifty years on for an
  expiry.
- A field is required if it is never null in at least 20 rows.
- A token such as `NA` is null among numbers, times or free text, but not among two-letter codes.
- A field has `values` if there are 2 to 30, and the rarest has 5 rows, in 3 separate runs and a
  quarter of the files. Up to three far rarer strays are left out.
- The key is a field that is unique in every file, is named like an identifier and is no row number,
  or up to four labels and times that are unique together beyond chance.
- It is a snapshot if a typical sample has 80% of the keys of the one before, and half of its rows
  unchanged.
- The event time is nearly always set, and is not a birth or due date.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.yaml_text import render
from driftdesk.engine.draft.census import Census, take_census
from driftdesk.engine.draft.changes import ChangeFeed, draft_change_feed, name_in_deletes
from driftdesk.engine.draft.columns import ColumnDraft, draft_columns
from driftdesk.engine.draft.declared import declared_key, follow_declared
from driftdesk.engine.draft.keys import draft_key
from driftdesk.engine.draft.layout import Hints, LayoutDraft, draft_layout
from driftdesk.engine.draft.types import words
from driftdesk.engine.gate.run import Part
from driftdesk.engine.model.sentence import masked
from driftdesk.engine.model.settings import Limits
from driftdesk.engine.model.wording import counted, listed
from driftdesk.engine.system import sql

_EVENT_WORDS = {"event", "time", "timestamp", "ts", "created", "occurred", "placed", "recorded"}
_OTHER_TIMES = {"birth", "born", "dob", "expires", "expiry", "due", "valid", "until", "deadline"}


@dataclass(frozen=True)
class Draft:
    text: str
    notes: list[str]
    """What was decided about the layout and the fields, and what could not be."""


def draft_contract(
    db: sql.Connection, source: str, parts: Sequence[Part], limits: Limits, hints: Hints
) -> Draft:
    """Write a contract for the sample files, with notes on what was decided."""
    layout = draft_layout(parts, limits, hints)
    census = take_census(db, parts, limits, layout)
    columns, null_tokens = draft_columns(db, census)
    for column in columns:
        if column.name in layout.maps:
            column.guess.notes[:] = ["its keys are data, so it is kept whole"]
    names = _field_names(columns)
    rules = follow_declared(hints.declared, columns, names, census.rows)
    layout.notes += _keep_sensitive(columns, hints.sensitive)
    lines = [
        f"# Drafted from {counted(census.rows, 'row')} in {counted(len(parts), 'file')}."
        " Add what data cannot show: an owner, units, limits.",
        f"source: {render(source)}",
        "version: 1",
    ]
    key = None
    message_key = [name for name in hints.declared.message_key if name in names]
    if feed := draft_change_feed(db, columns, message_key):
        lines += _change_feed_lines(feed, names)
        for part in feed.key:
            if before := name_in_deletes(part):
                columns = [column for column in columns if column.name != before]
                part.settings["aliases"] = [before]
    elif message_key and hints.declared.tombstones:
        lines.append(f"key: {render([names[name] for name in message_key])}")
        lines.append("on_repeat: latest  # the topic has tombstones, so it holds each key's state")
    elif key := declared_key(hints.declared, columns) or draft_key(db, census, columns):
        lines.append(f"key: {render([names[name] for name in key.columns])}")
        if key.snapshot:
            lines.append("snapshot: true  # each sample has most of the rows of the one before")
        if key.why_batch_scope:
            lines.append(f"key_scope: batch  # {key.why_batch_scope}")
    # The times in a whole table are its rows' own, and do not move on with each delivery.
    times = [c for c in columns if not (key and key.snapshot) or c.distinct <= census.files]
    if event_time := _event_time(census, times):
        lines.append(f"event_time: {render(names[event_time.name])}")
    lines.append("halt_above: 5%")
    if null_tokens:
        lines.append(f"null_tokens: {render(null_tokens)}")
    lines += [*_layout_lines(layout), "fields:"]
    for column in columns:
        lines += _field_lines(names[column.name], column)
    if rules:
        lines.append("rules:")
        for name, rule in rules.items():
            lines.append(f"  {render(name)}: {render({'check': rule, 'on_fail': 'quarantine'})}")
    notes = [
        f"{name}: {render(value)}" + (f" ({reason})" if (reason := layout.reasons[name]) else "")
        for name, value in layout.settings.items()
    ]
    notes += layout.notes
    if feed and not feed.key:
        notes.append("This is a change feed, but its key does not show. Set it in the contract.")
    if null_tokens:
        notes.append(f"null_tokens: {render(null_tokens)}")
    notes += [f"{names[c.name]}: {'; '.join(c.guess.notes)}" for c in columns if c.guess.notes]
    return Draft("\n".join(lines) + "\n", notes)


def _keep_sensitive(columns: list[ColumnDraft], sensitive: frozenset[str]) -> list[str]:
    """Mark the columns that were masked before, and return a note on any that no sample has."""
    for column in columns if sensitive else ():
        # A bad cell in any column can be a sensitive value that has slipped.
        column.guess.notes[:] = [masked(note, lambda _: True) for note in column.guess.notes]
        if paths.overlaps(column.name, sensitive):
            column.settings.pop("values", None)
            column.settings["sensitive"] = True
            column.guess.notes.append("sensitive, as it was masked before")
    drafted = [column.name for column in columns]
    if gone := sorted(name for name in sensitive if not paths.overlaps(name, drafted)):
        return [
            f"The samples lack what was sensitive: {listed(gone)}. If it has another name now,"
            " set `sensitive: true` there."
        ]
    return []


def _change_feed_lines(feed: ChangeFeed, names: dict[str, str]) -> list[str]:
    marker = names[feed.marker.name]
    condition = f"{marker if marker.isidentifier() else sql.ident(marker)} {feed.deletes}"
    settings = ["on_repeat: latest", f"delete_when: {render(condition)}"]
    if feed.order:
        settings.insert(1, f"order_by: {render(names[feed.order.name])}")
    if feed.key:
        return [f"key: {render([names[part.name] for part in feed.key])}", *settings]
    ask = "This is a change feed. Name its key, and then use these settings:"
    return [f"# {line}" for line in (ask, "key: []", *settings)]


def _comment(text: str) -> str:
    """Write a note as a YAML comment, escaping any line break that would end the comment."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return f"  # {shown}" if text else ""


def _layout_lines(layout: LayoutDraft) -> list[str]:
    lines = {
        name: f"{name.removeprefix('csv.')}: {render(value)}{_comment(layout.reasons[name])}"
        for name, value in layout.settings.items()
    }
    csv = [f"  {lines.pop(name)}" for name in layout.settings if name.startswith("csv.")]
    notes = [_comment(note).lstrip() for note in layout.notes]
    if csv:
        csv.insert(0, "csv:")
    return [*notes, *lines.values(), *csv]


def _field_names(columns: list[ColumnDraft]) -> dict[str, str]:
    """Give each column a field name that is not reserved, and is unique whatever its case."""
    names: dict[str, str] = {}
    taken = set(paths.RESERVED)
    for column in columns:
        name = column.name.replace("[]", "_list")  # Brackets would mean elements of a list.
        while not name or name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        names[column.name] = name
    return names


def _field_lines(name: str, column: ColumnDraft) -> list[str]:
    settings = dict(column.settings)
    if name != column.name:
        settings["aliases"] = [column.name]
    note = _comment("; ".join(column.guess.notes))
    values = settings.pop("values", None)
    if not values:
        return [f"  {render(name)}: {render(settings)}{note}"]
    return [
        f"  {render(name)}:{note}",
        *(f"    {setting}: {render(value)}" for setting, value in settings.items()),
        "    values:",
        *(f"      - {render(value)}" for value in values),
    ]


def _event_time(census: Census, columns: list[ColumnDraft]) -> ColumnDraft | None:
    candidates = [
        column
        for column in columns
        if column.settings["type"] in ("timestamp", "date")
        and column.filled >= 0.99 * census.rows
        and not _OTHER_TIMES & set(words(column.name))
    ]
    return min(
        candidates,
        key=lambda c: (c.settings["type"] == "date", not _EVENT_WORDS & set(words(c.name))),
        default=None,
    )
