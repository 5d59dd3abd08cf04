"""Findings in a team's own table, whose rows cannot be held, discarded or ingested again."""

from dataclasses import replace

from driftdesk.engine.model.catalogue.causes import cause, remark
from driftdesk.engine.model.catalogue.parts import Place, only_where
from driftdesk.engine.model.catalogue.words import MEND_IN_PLACE, Words
from driftdesk.engine.model.report import REJECTED, ColumnFate, Finding
from driftdesk.engine.model.sentence import Datum, join, sentence
from driftdesk.engine.model.wording import counted, figure, percent

_ABOUT_THE_TABLE = ("vanished_rows", "rewritten_rows")
"""The kinds whose message already says where the rows are."""


def for_monitored_table(
    finding: Finding, table: str, landed_rows: int, rejected_rows: int
) -> Finding:
    """Word a finding for rows that are already in `table`. Doing so again changes nothing.

    Of the rows that break a rule for this finding, `landed_rows` are in the table, and
    `rejected_rows` in the team's quarantine table. Only those count as quarantined.
    """
    say_where = finding.severity != "info" and finding.kind not in _ABOUT_THE_TABLE
    worded = in_table(finding, table, landed_rows, rejected_rows, say_where)
    return worded.but(quarantined=rejected_rows)


@remark
def in_table(words: Words, table: str, landed: int, rejected: int, say_where: bool) -> Words:
    action = words.action if words.monitored_action is None else words.monitored_action
    if landed or not rejected:
        if words.discards_rows:
            action = MEND_IN_PLACE
        if say_where:
            rows = f"{landed:,} of the rows" if rejected else "The rows"
            action = join(" ", [f"{rows} have already landed in {table}.", action or ""])
    message = words.monitored_message or words.message
    return replace(words, message=message, action=action, hold=None)


@cause
def rejected_by_team(rows: int, reasons: list[str], distinct: int) -> Words:
    said = Datum(field=REJECTED, value=reasons, total=distinct)
    return Words(
        sentence(
            f"The quarantine table has {counted(rows, 'row')} that the contract allows: ", said, "."
        ),
        "If they are right, choose their reason and replay them (--value REASON). Otherwise"
        " discard them, or dismiss this.",
        observed=sentence(said),
        discards_rows=True,
    )


@cause
def vanished_rows(table: str, rows: int, had: int, has: int, keyed: bool) -> Words:
    action = (
        "Find what deleted them. Putting them back resolves this, and if they were meant to go,"
        " dismiss it."
    )
    return Words(
        f"{_part(rows, had)} of this batch have vanished from {table}.",
        action if keyed else f"{action} If the table is merged, give the contract its key.",
        expected=counted(had, "row"),
        observed=counted(has, "row"),
    )


@cause
def rewritten_rows(table: str, rows: int, had: int) -> Words:
    return Words(
        f"{_part(rows, had)} of this batch changed in {table} after landing.",
        "Find what updated them, and dismiss this if it was meant. If rows are merged in place,"
        " set on_repeat: latest.",
    )


@cause
def changed_columns(table: str, changes: list[tuple[str, ColumnFate, str, str]]) -> Words:
    said = []
    for field, fate, old, new in changes:
        labels = [Datum(field=field, value=label) for label in (old, new)]
        by_fate = {
            "dropped": f"{field} was dropped",
            "renamed": f"{field} was renamed to {new}",
            "retyped": f"{field} went from {old.lower()} to {new.lower()}",
            "relabelled": sentence("the value ", labels[0], f" of {field} is now ", labels[1]),
        }
        said.append(by_fate[fate])
    return Words(
        sentence(f"In {table}, ", join("; ", said), "."),
        "If that was meant, make the contract follow it, or dismiss this. Changing the table back"
        " also resolves it.",
    )


@cause
def doubled(times: int, rows: int) -> Words:
    said = "twice" if times == 2 else f"{times} times"
    return Words(
        f"Nearly every row of this batch is there {said}, which makes {counted(rows, 'row')}.",
        "Find what loaded them again, and delete the copies in the table. If they are right, accept"
        " the batch.",
    )


@cause
def copied(rows: int) -> Words:
    return Words(
        f"This batch has copies of {counted(rows, 'row')} that the table already had.",
        "Find what loaded them again, delete the copies in the table, and retract this batch. If"
        " they are right, accept it.",
    )


@cause
def converted(field: str, factor: float, place: Place, rounded: bool) -> Words:
    action = "If that was not meant, apply the fix, which brings back the values that were read."
    if rounded:
        action = "They were rounded too, so no repair can bring them back. Load the rows again."
    return Words(
        sentence(
            f"{field} was rewritten at {figure(factor)} times its values", only_where(place), "."
        ),
        action,
    )


@cause
def still_converted(field: str, factor: float) -> Words:
    return Words(
        f"{field} is like the earlier batches, which were rewritten at {figure(factor)} times their"
        " values.",
        "If that was not meant, apply the fix, and mend the loader.",
    )


@cause
def shifted(field: str, hours: float) -> Words:
    way = "later" if hours > 0 else "earlier"
    return Words(
        f"{field} was rewritten with every time {abs(hours):g} h {way}.",
        "If that was not meant, apply the fix, which brings back the times that were read.",
    )


@cause
def unreadable_table(problem: str) -> Words:
    return Words(
        f"Its table could not be read: {problem}",
        "Put that right. The next look that succeeds resolves this.",
    )


def _part(rows: int, had: int) -> str:
    return f"{counted(rows, 'row')} ({percent(rows / max(had, rows))})"
