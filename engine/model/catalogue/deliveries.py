"""Causes in how a delivery stands to earlier ones, and to their repairs."""

from driftdesk.engine.model.catalogue.causes import cause
from driftdesk.engine.model.catalogue.words import MEND_IN_PLACE, Words
from driftdesk.engine.model.fixes import Fix, Repair
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import listed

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
def same_id_other_content(batch: str) -> Words:
    return Words(
        f"{batch} has the same id and other content, so this was not loaded.",
        f"If this is a correction, ingest it with --replaces {batch}.",
        monitored_action=MEND_IN_PLACE,
    )


@cause
def doubled_parts(files: list[str], batch: str) -> Words:
    return Words(
        f"{listed(files, 3)} landed already, in {batch}.",
        f"If this batch has all that {batch} had, retract that one and replay. If its rows are"
        " new, accept it.",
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
def replayed_waiting(source: str, arrived: str, summary: str) -> Words:
    return Words(f"{source} waited for {arrived}: {summary}")


@cause
def still_waiting(source: str, arrived: str, error: str) -> Words:
    return Words(f"{source} waits for {arrived}, and could not be replayed: {error}")
