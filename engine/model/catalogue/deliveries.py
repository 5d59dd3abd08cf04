"""Causes in how a delivery stands to earlier ones, and to their repairs."""

from driftdesk.engine.model.catalogue.causes import cause
from driftdesk.engine.model.catalogue.words import MEND_IN_PLACE, Words
from driftdesk.engine.model.fixes import Fix, Repair
from driftdesk.engine.model.report import NEVER_REPLACED_UNASKED, Doubt
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import counted, listed

_DOUBTS: dict[Doubt, str] = {
    "old_file": "This is an old file again, and would revert the newer rows of {}.",
    "id": "{} has the same id, and other content.",
    "dated": "{} has the same dated name or partition, and other content.",
    "rows": "{} has the same name or dated folder, and most of the same rows.",
    "respelled": "{} is the same part of this table, read under another spelling.",
    "regrouped": "{} was read from this table in another way, and may have the same rows.",
    "renamed": "The same bytes came as {}, under another name or id.",
    "elsewhere": "The same bytes came before, for another folder or date: see {}.",
    "folder": "{} has the same file name, and its folder was not recorded.",
}
_ACCEPT_OR_DISCARD = "Accept it if that is right, or discard it."
_ACCEPT_OR_REFILL = "Accept it if that is right, or put the rows back."


@cause
def empty_correction(replaced: str) -> Words:
    message = f"This correction has no rows, and would leave none of {replaced}."
    return Words(message, _ACCEPT_OR_DISCARD, monitored_action=_ACCEPT_OR_REFILL)


@cause
def empty_snapshot(source: str) -> Words:
    message = f"This snapshot has no rows, and would leave current.{source} empty."
    return Words(message, _ACCEPT_OR_DISCARD, monitored_action=_ACCEPT_OR_REFILL)


@cause
def add_or_replace(doubt: Doubt, source: str, batch: str) -> Words:
    always = "new" if doubt in NEVER_REPLACED_UNASKED else "new|replace"
    return Words(
        f"{_DOUBTS[doubt].format(batch)} Add or replace?",
        f"To add its rows, accept it. To replace, accept it with --replaces {batch}. To keep things"
        " as they are, discard it. To answer for good:"
        f" driftdesk edit {source} --option redelivery {always} --replay",
        monitored_action=MEND_IN_PLACE,
    )


@cause
def rows_left(source: str, rows: int) -> Words:
    return Words(
        f"The table no longer has {counted(rows, 'row')} that landed. Deleted, or only purged?",
        _keep_or_mirror(source),
    )


@cause
def rows_left_and_came(source: str) -> Words:
    return Words(
        "Rows left the table as these came, and with no key they could be the same rows, changed."
        " Should the earlier ones stay?",
        f"{_keep_or_mirror(source)} Or give the contract a key.",
    )


def _keep_or_mirror(source: str) -> str:
    return (
        f"To keep such rows, answer once with driftdesk edit {source} --option on_delete keep"
        " --replay. To retract them, put mirror in place of keep."
    )


@cause
def doubled_parts(files: list[str], batch: str) -> Words:
    return Words(
        f"{listed(files, 3)} landed already, in {batch}.",
        f"If this batch has all that {batch} had, retract that one and replay. If its rows are"
        " new, accept it.",
    )


@cause
def landed_twice(batch: str, again: str) -> Words:
    return Words(
        f"Most rows of {batch} landed a second time, in {again}.",
        f"If {again} takes its place: driftdesk retract {batch}. If both count, dismiss this.",
    )


@cause
def dropped_repairs(batch: str, repairs: Fix) -> Words:
    return Words(
        sentence(f"This corrects {batch}, and does not get its repair: ", repairs.describe(), "."),
        "If these rows need it too, repair this batch. Otherwise accept it.",
    )


@cause
def unusable_repair(source: str, number: int, repair: Repair) -> Words:
    problem = "does not fit the contract's fields any more, and was not applied"
    return Words(
        sentence(f"Repair {number} (", repair.describe(), f") {problem}."),
        f"Stop it with `driftdesk repairs {source} --stop {number}`, make a new one if the rows"
        " still need it, and replay.",
    )


@cause
def outlived_repair(number: int, repair: Repair) -> Words:
    spoils = (
        f") now spoils {repair.field}, which is as usual without it: has the producer gone back?"
    )
    return Words(
        sentence(f"Repair {number} (", repair.describe(), spoils),
        "Stop the repair, and replay. Batches that landed with it keep it.",
    )


@cause
def replayed_waiting(source: str, arrived: str, summary: str) -> Words:
    return Words(f"{source} waited for {arrived}: {summary}")


@cause
def still_waiting(source: str, arrived: str, error: str) -> Words:
    return Words(f"{source} waits for {arrived}, and could not be replayed: {error}")
