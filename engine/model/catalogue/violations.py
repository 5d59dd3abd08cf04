"""Rows that break a rule of the contract, where no detector has named the reason."""

from dataclasses import dataclass, replace

from driftdesk.engine.model.catalogue.causes import cause, remark
from driftdesk.engine.model.catalogue.parts import (
    rows_of,
)
from driftdesk.engine.model.catalogue.words import Words
from driftdesk.engine.model.sentence import Datum, join, sentence
from driftdesk.engine.model.wording import counted


@dataclass(frozen=True)
class Failures:
    """The rows that break one rule, out of those that were read."""

    field: str
    rule: str
    demand: str
    """What the gate says of each such row, such as `must be at least 0`."""
    rows: int
    read: int
    values: list[str]
    """The commonest of their `distinct` values."""
    distinct: int
    allowed: list[str] | None = None
    """The field's declared values, where the rule is to have one of them."""

    def in_rows(self) -> str:
        return rows_of(self.rows, self.read)

    def shown(self) -> str:
        return sentence(Datum(field=self.field, value=self.values, total=self.distinct))

    def expected(self) -> str:
        if self.allowed is None:
            return self.demand
        return sentence("must be one of ", Datum(field=self.field, value=self.allowed, most=8))

    def words(self, message: str, action: str, discards_rows: bool = False) -> Words:
        observed = self.shown() or self.rule
        return Words(message, action, self.expected(), observed, discards_rows=discards_rows)


_REPAIR_OR_DISCARD = "Repair or discard the rows, or change the contract and replay."


@cause
def field_rule(failures: Failures) -> Words:
    what = sentence(
        failures.field, " ", failures.expected(), f", which fails in {failures.in_rows()}"
    )
    message = sentence(join(": ", [what, failures.shown()]), ".")
    return failures.words(message, _REPAIR_OR_DISCARD, discards_rows=True)


@cause
def row_rule(failures: Failures, check: str) -> Words:
    message = f"{failures.in_rows()} break the rule {check}: they {failures.demand}."
    return failures.words(message, _REPAIR_OR_DISCARD, discards_rows=True)


@cause
def malformed(failures: Failures) -> Words:
    if failures.values:  # They are messages, and these are their places in the topic.
        return Words(
            f"{failures.in_rows()} could not be read, first at {failures.values[0]}:"
            f" {failures.demand}.",
            "Add the schema to the contract's `schemas`, and replay. Or discard the rows."
            if "the schema id" in failures.demand and "Protobuf" not in failures.demand
            else "Ask the producer to send them again, or discard the rows.",
            monitored_action="Ask the producer to send them again.",
        )
    return failures.words(
        f"{failures.in_rows()} could not be read: {failures.demand}.",
        "Ask for a corrected file, or discard the rows.",
        discards_rows=True,
    )


@cause
def absent_everywhere(failures: Failures) -> Words:
    return failures.words(
        f"{failures.field} is missing from every row.",
        "Alias the field if it was renamed, or make it optional, and replay.",
    )


@cause
def repeated_key(failures: Failures) -> Words:
    keys, rows = failures.shown(), counted(failures.rows, "row repeats", "rows repeat")
    return Words(
        sentence(f"{failures.in_rows()} repeat a key with other values: ", keys, "."),
        "Discard the rows, change the key, or set on_repeat: latest for corrections.",
        expected=failures.expected(),
        observed=keys,
        monitored_message=sentence(f"{rows} a key: ", keys, "."),
        discards_rows=True,
    )


@cause
def respelled_values(failures: Failures, known: list[str]) -> Words:
    field = failures.field
    new, old = (Datum(field=field, value=values, most=5) for values in (failures.values, known))
    return failures.words(
        sentence(f"{field} has ", new, " for ", old, f" in {failures.in_rows()}."),
        "Map the new spelling onto the known one, and replay.",
    )


@cause
def new_values(failures: Failures) -> Words:
    return failures.words(
        _has_new_values(failures.field, failures.values, failures.in_rows()),
        "Approve it if it is right, or map it onto a known value, and replay.",
    )


@remark
def only_these_values(words: Words, field: str, values: list[str], rows: int) -> Words:
    """Narrow a finding to the values that one incident is about."""
    observed = sentence(Datum(field=field, value=values, most=5))
    message = join(" ", [_has_new_values(field, values, counted(rows, "row")), words.hold or ""])
    return replace(words, message=message, observed=observed)


def _has_new_values(field: str, values: list[str], rows: str) -> str:
    noun = "a new value" if len(values) == 1 else "new values"
    return sentence(
        f"{field} has {noun}, ", Datum(field=field, value=values, most=5), f", in {rows}."
    )


@cause
def still_held() -> Words:
    return Words(
        "The batch is still held, though the rows that held it have been discarded.",
        "Replay it to land the rest.",
    )
