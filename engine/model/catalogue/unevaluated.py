"""Why a check has no answer, for some rows or for the whole batch."""

from dataclasses import replace

from driftdesk.engine.model.catalogue.causes import cause, remark
from driftdesk.engine.model.catalogue.parts import (
    rows_of,
)
from driftdesk.engine.model.catalogue.words import Words
from driftdesk.engine.model.errors import suggest
from driftdesk.engine.model.sentence import join, sentence
from driftdesk.engine.model.wording import listed, percent

_CORRECT = "Correct the check, and replay."


@cause
def not_run(check: str, lack: str) -> Words:
    return Words(f"{check} was not run, as it {lack}.", "Validate in a workspace that has that.")


@cause
def rule_raises(check: str, sql: str, rows: int, total: int) -> Words:
    return Words(
        f"{check} could not be evaluated in {rows_of(rows, total)}: its SQL raises an error there.",
        "Look for an overflow or a cast that fails, and guard the rule against it.",
        expected=sql,
        observed=f"no answer in {rows_of(rows, total)}",
    )


@cause
def rule_reads_null(check: str, sql: str, rows: int, total: int, fields: list[str]) -> Words:
    return Words(
        f"{check} could not be evaluated in {rows_of(rows, total)}, where it reads a null.",
        f"Require {listed(fields)}, or make the rule say what a null means.",
        expected=sql,
        observed=f"no answer in {rows_of(rows, total)}",
    )


@cause
def unpaired_rows(check: str, source: str, rows: int, total: int) -> Words:
    return Words(
        f"{check} could not be evaluated in {rows_of(rows, total)}, whose key is not in {source}.",
        f"If {source} is late, load it: the check then runs again by itself.",
        monitored_action=f"Check whether {source} is late.",
    )


@cause
def no_values(check: str, fields: list[str], rows: int, total: int) -> Words:
    return Words(
        f"{check} could not be evaluated in {rows_of(rows, total)}, which have no"
        f" {' or no '.join(fields) or 'value'}.",
        "Ask the producer what changed.",
    )


@cause
def too_many_groups(check: str, by: str, rows: int, total: int) -> Words:
    return Words(
        f"{check} could not be evaluated in {rows_of(rows, total)}: {by} has too many values to"
        " learn a range for each.",
        "Group it by another field, or give it a min or a max.",
    )


@remark
def saw_too_little(words: Words, share: float, least: float, usual: float | None) -> Words:
    wanted = f"at least {percent(least)}" if usual is None else f"about {percent(usual)}"
    instead = f"must see {wanted}" if usual is None else f"usually sees {wanted}"
    advice = "If so few are normal, set the check's min_coverage."
    return replace(
        words,
        message=sentence(words.message, f" It saw {percent(share)} of the rows, and {instead}."),
        action=join(" ", [words.action or "", advice]),
        monitored_action=words.monitored_action and join(" ", [words.monitored_action, advice]),
        expected=f"an answer in {wanted} of the rows",
        observed=f"an answer in {percent(share)}",
    )


@cause
def metric_is_no_number(check: str, sql: str) -> Words:
    return Words(
        f"{check} could not be evaluated: {sql} gives no number.",
        "Look for an empty batch, a division by zero or a cast that fails.",
    )


@cause
def one_sided_fields(check: str, source: str, ours: list[str], theirs: list[str]) -> Words:
    sides = {"this source": ours, source: theirs}
    lacking = [f"only {side} has {listed(names, 10)}" for side, names in sides.items() if names]
    return Words(
        f"{check} does not compare every field: {', and '.join(lacking)}.",
        "Pair the fields under `compare`, or list there those that should agree.",
    )


@cause
def too_few_periods(check: str, periods: int, needed: int) -> Words:
    return Words(
        f"{check} cannot be evaluated yet: it needs arrivals at this point of {needed} earlier"
        f" periods, and has {periods}."
    )


@remark
def stops_check(words: Words, check: str) -> Words:
    """Complete one of the causes below. They are raised where the check's name is not known."""
    return replace(words, message=f"{check} could not be evaluated: {words.message}.")


@cause
def nothing_landed(source: str) -> Words:
    return Words(
        f"{source} has landed nothing",
        f"Load {source}, or correct the name, and replay.",
        monitored_action=f"Check that {source} is the right name, and that it has rows.",
    )


@cause
def not_delivered(source: str) -> Words:
    return Words(
        f"{source} has landed nothing for this batch",
        f"If {source} is late, load it: the check then runs again by itself.",
        monitored_action=f"Check whether {source} is late.",
    )


@cause
def unreadable_source(source: str, problem: str) -> Words:
    return Words(
        f"the table or the contract of {source} could not be read: {problem.rstrip('.')}",
        "Put that right, and replay this batch.",
    )


@cause
def unknown_field(source: str, field: str, known: list[str]) -> Words:
    return Words(f"{source} has no field {field!r}", f"Correct the check. {suggest(field, known)}")


@cause
def no_shared_field(source: str) -> Words:
    return Words(f"{source} shares no field", "Pair the fields under `compare`.")


@cause
def no_event_time(source: str) -> Words:
    return Words(f"{source} has no event_time", "Give it one, and replay.")


@cause
def no_control_total(check: str, sidecar: str) -> Words:
    return Words(
        "the delivery came with no control total",
        f"Accept it, or retract it and ingest again with --control {check}=TOTAL or {sidecar}.",
        monitored_action="A table has no control total. Name a source in the check, or remove it.",
    )


@cause
def invalid_total(source: str, problem: str) -> Words:
    return Words(f"in {source}, {problem.rstrip('.')}", _CORRECT)


@cause
def total_raises(sql: str, error: str) -> Words:
    return Words(f"{sql} raises a {error} error", _CORRECT)


@cause
def total_is_no_number(sql: str) -> Words:
    return Words(f"{sql} gives no number", "Look for a field that is null in every row.")
