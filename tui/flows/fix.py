"""Fixing an incident: the tested fix where there is one, and the other ways that apply."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from driftdesk.engine.model.actions import EditContract, RepairRows
from driftdesk.engine.model.fixes import SetKey, SetOption
from driftdesk.engine.model.report import CHANGED_COLUMNS, Finding
from driftdesk.engine.types import has_lasted, only_in_quarantine
from driftdesk.tui.backend import Request
from driftdesk.tui.dialogs.preview import Proposal, Verdict
from driftdesk.tui.flows import files, rows
from driftdesk.tui.flows.editor import edit_text
from driftdesk.tui.flows.edits import EDITS, edit, named_values
from driftdesk.tui.flows.leave import leave
from driftdesk.tui.flows.operator import Flow, Operator, proposing
from driftdesk.tui.flows.repair import repair
from driftdesk.tui.subject import Subject

# By a finding's kind, or the rule that its rows break, the keys in EDITS that may be the answer.
_LIKELY_EDITS = {
    "new_value": "am",
    "values": "am",
    "respelled_value": "m",
    "vanished_value": "m",
    "missing_field": "r",
    "renamed_field": "r",
    CHANGED_COLUMNS: "r",
    "repeated_keys": "K",
    "type": "t",
}
_LIKELY_EDITS_IN_QUARANTINE = {
    "missing_field": "o",
    "null_rate": "o",
    "absent": "o",
    "null": "o",
    "duplicates": "K",
}
# These are about whole rows or columns, so no change to a value can fix them.
_BEYOND_REPAIR = (
    "duplicates",
    "late_arrivals",
    "missing_field",
    "redelivery",
    "renamed_field",
    "stale",
    "vanished_rows",
    "vanished_value",
    "volume",
)
# The cause of these lies outside the data and the contract.
_OPERATIONAL = (
    "blocked_warehouse",
    "failed_verification",
    "lost_messages",
    "unpublished",
    "unreadable_table",
    "unreadable_topic",
)
# The fix for these only makes the contract allow the rows as they are.
_MAY_BE_RIGHT = ("duplicates", "missing_field", "new_value", "violation")
_LOOSENS = "This weakens the contract. If the rows are wrong, press f for other fixes."


@dataclass(frozen=True)
class Way:
    """One thing to do about an incident."""

    key: str
    label: str
    flow: Flow


async def fix(user: Operator, subject: Subject) -> Proposal | Verdict:
    """Preview the suggested fix. Where there is none, or it is declined, offer the other ways."""
    if subject.batch and not subject.findings:
        report = await user.read(lambda workspace: workspace.report(subject.batch or ""))
        subject = replace(subject, findings=report.findings)
    if subject.batches and any(finding.kind == "redelivery" for finding in subject.findings):
        held = await user.read(lambda workspace: workspace.batch(subject.batches[0]))
        if held.status == "held" and held.question:
            return await files.add_or_replace(user, held)
    if suggested := await _suggested(user, subject):
        cautions = [_LOOSENS] if _weakens_the_contract(suggested.request) else []
        verdict = await user.review(replace(suggested, has_alternatives=True, cautions=cautions))
        if verdict != "alternatives":
            return verdict
    ways = {way.key: way for way in ways_to_fix(subject)}
    heading = "Other ways to fix it" if suggested else "How do you want to fix it?"
    key = await user.choose(heading, {key: way.label for key, way in ways.items()})
    return await ways[key].flow(user, subject)


async def _suggested(user: Operator, subject: Subject) -> Proposal | None:
    if (values := named_values(subject.reasons)) and (batch := subject.batch):
        edits = await user.read(
            lambda workspace: workspace.views.edits_for_values(subject.source, batch, values)
        )
        if edits:
            return proposing(EditContract(source=subject.source, edits=edits, replay=True))
    if not (target := subject.incident.incident if subject.incident else subject.batch):
        return None
    if not (action := await user.read(lambda workspace: workspace.views.suggested_fix(target))):
        return None
    own = await user.read(lambda workspace: workspace.views.suggested_fix(target, alone=True))
    return replace(proposing(action), alone=proposing(own) if own and own != action else None)


def _weakens_the_contract(request: Request) -> bool:
    """Tell whether a fix changes the key, or makes a required field optional."""
    edits = request.edits if isinstance(request, EditContract | RepairRows) else []
    return any(
        isinstance(step, SetKey) or (isinstance(step, SetOption) and step.setting == "required")
        for step in edits
    )


def describe_fix(subject: Subject) -> str:
    """Say in a few words what `f` leads to."""
    finding = subject.incident.finding if subject.incident else None
    if finding and finding.fix:
        allows = finding.kind in _MAY_BE_RIGHT and not finding.fix.repairs
        return f"{'if the data is right' if allows else 'fix'}: {finding.fix.describe()}"
    labels = [way.label for way in ways_to_fix(subject) if way.flow is not leave]
    return f"choose a fix, such as: {labels[0][0].lower()}{labels[0][1:]}" if labels else ""


def ways_to_fix(subject: Subject) -> list[Way]:
    """List the ways that can be carried out and could help, the likeliest first."""
    finding = next((finding for finding in subject.findings if finding.alarming), None)
    incident = subject.incident
    if incident.by_the_clock if incident else not finding:
        return list(_when_late(subject))
    if not finding or finding.kind in _OPERATIONAL:
        return [_LEAVE]
    if finding.kind == "unloaded_file":
        return [Way("L", "Load a corrected file", files.load), _LEAVE]
    ways = [*_likely_edits(subject, finding), *_for_the_rows(subject, finding)]
    if finding.kind == "vanished_value" and not finding.fix:
        # No new value was seen to take its place, so its rows are more likely missing.
        ways.sort(key=lambda way: way.key != "F")
    if incident and has_lasted(incident):
        label = f"Leave it as the new normal: it has lasted {len(incident.batches)} batches"
        ways = [replace(_LEAVE, label=label), *(way for way in ways if way != _LEAVE)]
    if finding.check and finding.check != "halt_above":
        ways.append(Way("E", "Open the contract in $EDITOR, to change the rule", edit_text))
    else:
        ways.append(Way("e", "Change the contract in another way", edit))
    if subject.waiting:
        replay = Way("p", "Replay the waiting rows under today's contract", rows.replay)
        ways.insert(0 if finding.check == "halt_above" else len(ways), replay)
    return ways


_LEAVE = Way("A", "Leave it as it is", leave)


def _when_late(subject: Subject) -> Iterator[Way]:
    if not subject.monitored:
        yield Way("L", "Load the late file", files.load)
    if subject.incident and subject.incident.finding.kind == "stale":
        yield Way("F", "Change the freshness: its events may be older", partial(edit, key="F"))
    else:
        yield Way("c", "Change the cadence: it now comes less often", partial(edit, key="c"))
    if subject.incident:
        yield _LEAVE


def _likely_edits(subject: Subject, finding: Finding) -> Iterator[Way]:
    cause = (finding.check or "") if finding.kind == "violation" else finding.kind
    keys = _LIKELY_EDITS.get(cause, "")
    if subject.quarantined:
        keys += _LIKELY_EDITS_IN_QUARANTINE.get(cause, "")
    for key in keys:
        yield Way(key, EDITS[key][0], partial(edit, key=key))


def _for_the_rows(subject: Subject, finding: Finding) -> Iterator[Way]:
    if subject.batch and finding.fields and finding.kind not in _BEYOND_REPAIR:
        yield Way("R", f"Repair the values of {finding.fields[0]}", repair)
    if subject.batch and not subject.monitored:
        yield Way("F", f"Replace {subject.batch} with a corrected file", files.replace)
    yield _LEAVE
    if subject.waiting and subject.batch:
        yield Way("d", f"Discard {rows.to_discard(subject)[1]}", rows.discard)
    landed = subject.batch_status == "landed" and not only_in_quarantine(finding)
    if landed and not subject.monitored:
        yield Way("X", f"Retract {subject.batch}: take it out of the table", rows.retract)
