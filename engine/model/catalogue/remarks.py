"""What can be learned about a finding of any cause after it was made."""

from dataclasses import replace

from driftdesk.engine.model.catalogue.causes import remark
from driftdesk.engine.model.catalogue.words import MEND_IN_PLACE, Words
from driftdesk.engine.model.sentence import join, sentence
from driftdesk.engine.model.wording import counted, listed, percent


@remark
def in_file(words: Words, position: int) -> Words:
    return replace(words, message=sentence(f"File {position}: ", words.message))


@remark
def without_archive(words: Words) -> Words:
    """For a new field in a frame. Nothing of that is archived, as with a monitored table."""
    action = "Add it to the contract, to have it checked."
    return replace(words, message=words.monitored_message or words.message, action=action)


@remark
def among_replayed_rows(words: Words) -> Words:
    return replace(words, message=sentence("Among the replayed rows, ", words.message))


@remark
def on_holiday(words: Words, holiday: str) -> Words:
    return replace(words, message=sentence(words.message, f" It is {holiday}."))


@remark
def as_accepted(words: Words, batch: str | None) -> Words:
    message = sentence(words.message, f" That was accepted in {batch}.")
    return replace(words, message=message, action=None, monitored_action=None, discards_rows=False)


@remark
def too_little_to_repair(words: Words) -> Words:
    action = "There is too little evidence to repair it. Ask the producer whether it is real."
    return replace(words, action=action, monitored_action=None, discards_rows=False)


@remark
def repair_did_not_help(words: Words) -> Words:
    action = "Undoing that was tried, and left the values unusual. Ask the producer what changed."
    return replace(words, action=action, monitored_action=None, discards_rows=False)


@remark
def another_repair_does_as_well(words: Words) -> Words:
    action = "Another cause fits as well, so no repair is offered. Ask the producer what changed."
    return replace(words, action=action, monitored_action=None, discards_rows=False)


@remark
def in_list_elements(words: Words) -> Words:
    action = "Ask the producer for a corrected file, or accept the batch."
    return replace(words, action=action, monitored_action=MEND_IN_PLACE)


@remark
def fix_loosens_contract(words: Words) -> Words:
    return _advising(words, "If the rows are right, apply the fix, which loosens the contract.")


@remark
def rule_was_drafted(words: Words) -> Words:
    return _advising(words, "The rule was only drafted from samples, and may be too strict.")


@remark
def above_halt_limit(words: Words, halt_share: float) -> Words:
    held = _advising(words, f"The batch is held above {percent(halt_share)} of bad rows.")
    return replace(held, monitored_action=words.monitored_action or words.action or "")


@remark
def with_other_bad_rows(
    words: Words, rows: int, fields: list[str], share: float, halt_share: float
) -> Words:
    """Name the further `rows` that bring the `share` of bad ones above the contract's limit."""
    where = f" in {listed(fields, 3)}" if fields else ""
    hold = (
        f"With {counted(rows, 'more row')} that {'fails' if rows == 1 else 'fail'}{where},"
        f" {percent(share)} of rows are bad, and a batch is held above {percent(halt_share)}."
    )
    if hold in words.message:  # It was stored as text.
        return words
    return replace(
        words,
        message=sentence(words.message, " ", hold),
        monitored_message=words.monitored_message or words.message,
        hold=hold,
    )


def _advising(words: Words, advice: str) -> Words:
    """Add a sentence to the action. A finding that was stored as text may have it already."""
    action = words.action or ""
    return words if advice in action else replace(words, action=join(" ", [action, advice]))
