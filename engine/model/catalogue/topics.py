"""Causes in a Kafka topic, and in the schemas that its messages are written with."""

from dataclasses import replace

from driftdesk.engine.model.catalogue.causes import cause, remark
from driftdesk.engine.model.catalogue.words import Words
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import counted, listed

_AGREE = "Change the schema, or agree a new version of the contract."
_DISMISS = "Ask the producer to send what is missing, and then dismiss the incident."


@cause
def unreadable(problem: str) -> Words:
    return Words(problem, "The messages wait in the topic. The next good read resolves this.")


@cause
def removed_unread(topic: str, messages: int, in_all: int) -> Words:
    more = f" That makes {in_all:,} in all." if in_all != messages else ""
    return Words(
        f"Retention removed {counted(messages, 'message')} of {topic} unread.{more}",
        f"Read the topic more often, or keep its messages for longer. {_DISMISS}",
    )


@cause
def made_again(topic: str, partitions: list[int], unread: int) -> Words:
    where = f"partition{'s' if partitions[1:] else ''} {listed([str(n) for n in partitions])}"
    return Words(
        f"{topic} was made again, or cut back: what was read is gone from {where}, with at least"
        f" {counted(unread, 'unread message')}. Reading goes on from the first that is new.",
        _DISMISS,
    )


@cause
def renamed_by_schema(schema: str, old: str, new: str) -> Words:
    return Words(
        f"{schema} renames {old} to {new}.",
        "Alias the new name to the field, and replay.",
        expected=old,
        observed=new,
    )


@remark
def in_messages(words: Words, messages: int, among: int) -> Words:
    """Say how far a deploy has got."""
    share = f" {messages:,} of {counted(among, 'message')} have the new name."
    return replace(words, message=sentence(words.message, share))


@cause
def not_in_schema(schema: str, field: str) -> Words:
    return Words(f"{schema} has no field {field}.", _AGREE, expected="present", observed="absent")


@cause
def other_type_in_schema(schema: str, field: str, written: str, declared: str) -> Words:
    message = f"{schema} writes {field} as {written}, which the contract's {declared} cannot hold."
    return Words(message, _AGREE, expected=declared, observed=written)


@cause
def more_values_in_schema(schema: str, field: str, values: list[str]) -> Words:
    return Words(f"{schema} lets {field} be {listed(values)}, which the contract does not.", _AGREE)


@cause
def null_in_schema(schema: str, field: str) -> Words:
    return Words(f"{schema} lets {field} be null, which the contract does not.", _AGREE)
