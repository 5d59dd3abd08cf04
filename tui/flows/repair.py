"""Building a repair, starting from the one that a finding suggests."""

from driftdesk.engine.model.actions import RepairRows
from driftdesk.engine.model.fixes import Repair
from driftdesk.engine.model.sentence import MASK
from driftdesk.tui.dialogs.preview import Proposal
from driftdesk.tui.flows.edits import pick_field
from driftdesk.tui.flows.operator import Operator, proposing
from driftdesk.tui.subject import Subject

_NUMBERS = ("integer", "number", "decimal")
# By key: the operation, its name, its question, an example, and the types it is limited to.
_KINDS: dict[str, tuple[str, str, str, str, tuple[str, ...]]] = {
    "x": ("scale", "Scale by a factor", "Multiply {} by", "100, 0.01 or 1/60", _NUMBERS),
    "h": ("shift", "Shift by hours", "Hours to add to {}", "-5 or 5.5", ("timestamp",)),
    "z": ("zone", "Assume a time zone", "Read {} as time in", "Europe/Berlin", ("timestamp",)),
    "v": ("set", "Set a value", "Set {} to", "0 or USD", ()),
    "s": ("sql", "Use a SQL expression", "Set {} to the SQL", "upper(trim(sku))", ()),
    "w": ("swap", "Swap with another field", "Swap {} with", "longitude", ()),
}


async def repair(user: Operator, subject: Subject) -> Proposal:
    choices = await user.read(lambda workspace: workspace.views.edit_choices(subject.source))
    specs = choices.contract.fields
    field = await pick_field(user, subject, choices, "Repair which field?", specs)
    fixes = [finding.fix for finding in subject.findings if finding.fix]
    suggested = {
        repair.op: repair for fix in fixes for repair in fix.repairs if repair.field == field
    }
    kinds = {
        key: f"{name} (suggested)" if op in suggested else name
        for key, (op, name, _, _, types) in _KINDS.items()
        if not types or specs[field].type in types
    }
    ranked = dict(sorted(kinds.items(), key=lambda kind: _KINDS[kind[0]][0] not in suggested))
    op, _, question, example, _ = _KINDS[await user.choose(f"Repair {field}", ranked)]
    known = next((repair for repair in suggested.values() if repair.op == op), None)
    argument = await user.require_text(
        question.format(field),
        f"such as {example}",
        known.argument if known and known.argument != MASK else "",
    )
    where = await user.ask_text(
        "Only in which rows? Leave it empty for all",
        "a SQL condition, such as region = 'IN'",
        known.where if known and known.where and known.where != MASK else "",
    )
    step = {"op": op, "field": field, "argument": argument, "where": where or None}
    steps = [Repair.model_validate(step | {"round": bool(known and known.round)})]
    return proposing(
        RepairRows(source=subject.source, repairs=dict.fromkeys(subject.batches, steps))
    )
