"""Findings that formats 1 and 2 stored. They have no cause, so their text is all there is to read.

The phrases here are those of the releases that wrote them, and do not follow later wording.
"""

import re

from driftdesk.engine.model.catalogue.words import MEND_IN_PLACE, Words
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.sentence import Sentence, sentence
from driftdesk.engine.model.wording import counted

_NEEDS_A_LOAD = re.compile(r"ingest|\bheld\b|discard (it|this batch|the batch)\b", re.IGNORECASE)
_NEEDS_QUARANTINE = re.compile(r"discard|corrected file", re.IGNORECASE)
_ALREADY_LANDED = re.compile(r"^(The|[\d,]+ of the) rows have already landed in .*?\.( |$)")


def words_from_text(finding: Finding) -> Words:
    """Work out from a finding's text which of its words do not suit a monitored table."""
    action = finding.action and _without_already_landed(finding.action)
    message, advice = None, MEND_IN_PLACE if _NEEDS_A_LOAD.search(action or "") else None
    if finding.kind == "new_field":
        message = finding.message.replace("kept in the archive only", "not in the contract")
        advice = "Adopt it to have it checked."
    if finding.kind == "duplicates" and "repeat a key with other values" in finding.message:
        rows = counted(finding.rows or 0, "row repeats", "rows repeat")
        message = sentence(f"{rows} a key: ", finding.observed or "", ".")
    return Words(
        finding.message,
        action,
        finding.expected,
        finding.observed,
        monitored_message=message,
        monitored_action=advice,
        discards_rows=bool(_NEEDS_QUARANTINE.search(action or "")),
    )


def _without_already_landed(action: str) -> str:
    """Drop the opening that an action has if it was worded for a monitored table before."""
    if not _ALREADY_LANDED.match(action):
        return action
    if isinstance(action, Sentence):
        return sentence(*action.parts[2:])  # The opening is one part, and its space another.
    return type(action)(_ALREADY_LANDED.sub("", action))
