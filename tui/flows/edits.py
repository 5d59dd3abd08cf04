"""Changing the contract. Each question offers what is arriving, so that little is typed."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from difflib import SequenceMatcher
from functools import partial
from typing import get_args

from driftdesk.engine.model.actions import EditContract
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.fixes import (
    Adopt,
    Alias,
    AllowFormat,
    AllowNullToken,
    Approve,
    Edit,
    MapValue,
    SetKey,
    SetOption,
)
from driftdesk.engine.model.wording import counted
from driftdesk.engine.types import Choices, ReasonGroup
from driftdesk.engine.types import Type as FieldType
from driftdesk.tui.dialogs.picker import Picker
from driftdesk.tui.dialogs.preview import Proposal
from driftdesk.tui.flows.operator import Operator, proposing
from driftdesk.tui.subject import Subject

Asking = Callable[[Operator, Subject, Choices], Awaitable[list[Edit]]]


async def pick_field(
    user: Operator, subject: Subject, choices: Choices, heading: str, names: Iterable[str]
) -> str:
    """Ask for a field, offering the one under the cursor first, then those in quarantine."""
    specs = choices.contract.fields_and_elements
    ranked = sorted(names, key=lambda n: (n != subject.likely_field, n not in choices.rejected))
    if not ranked:
        raise DriftdeskError(f"{subject.source} has no field that this applies to.")
    return await user.pick(heading, {name: specs[name].type for name in ranked})


def _rejected(subject: Subject, choices: Choices, field: str) -> dict[str, str]:
    found = choices.rejected.get(field, {})
    pointed = {reason.value for reason in subject.reasons}
    ranked = sorted(found, key=lambda value: value not in pointed)
    return {value: counted(found[value], "row") for value in ranked}


def named_values(reasons: Iterable[ReasonGroup]) -> dict[str, list[str]]:
    """Collect, by field, the unlisted values that some groups of rows are quarantined for."""
    named: dict[str, list[str]] = {}
    for reason in reasons:
        if reason.field and reason.rule == "values" and reason.selection.value is not None:
            named.setdefault(reason.field, []).append(reason.selection.value)
    return named


async def _listed_field(user: Operator, subject: Subject, choices: Choices, heading: str) -> str:
    specs = choices.contract.fields_and_elements
    listed = [name for name, spec in specs.items() if spec.values is not None]
    if subject.likely_field in listed:
        return subject.likely_field
    return await pick_field(user, subject, choices, heading, listed)


async def _approve(user: Operator, subject: Subject, choices: Choices) -> list[Edit]:
    if not (named := named_values(subject.reasons)):
        field = await _listed_field(user, subject, choices, "Approve a value of which field?")
        offered = _rejected(subject, choices, field)
        heading = f"Approve which values of {field}?"
        named = {field: await user.pick_values(heading, offered, free=True, many=bool(offered))}
    return [Approve(field=field, values=values) for field, values in named.items()]


async def _map(user: Operator, subject: Subject, choices: Choices) -> list[Edit]:
    specs = choices.contract.fields_and_elements
    if not (named := named_values(subject.reasons)):
        field = await _field_to_map(user, subject, choices)
        offered = await _values_to_map(user, subject, choices, field)
        heading = f"Map which value of {field}?"
        named = {field: await user.pick_values(heading, offered, free=True, many=bool(offered))}
    edits: list[Edit] = []
    for field, values in named.items():
        spec, landed = specs[field], await _landed(user, subject, field)
        known = [] if spec.sensitive else spec.values or [*landed]
        for value in values:
            ranked = sorted(
                (target for target in known if target != value), key=partial(_distance, value)
            )
            offered = {target: landed.get(target, "") for target in ranked}
            to = await user.pick(
                f"Read '{value[:40]}' in {field} as", offered, free=not spec.values
            )
            edits.append(MapValue(field=field, value=value, to=to))
    return edits


async def _field_to_map(user: Operator, subject: Subject, choices: Choices) -> str:
    specs = choices.contract.fields_and_elements
    about_values = any(finding.values for finding in subject.findings if finding.alarming)
    if about_values and subject.likely_field in specs:
        return subject.likely_field
    return await pick_field(user, subject, choices, "Map a value of which field?", specs)


async def _values_to_map(
    user: Operator, subject: Subject, choices: Choices, field: str
) -> dict[str, str]:
    """Offer the values that a finding names, then those that wait, then the commonest."""
    known = _rejected(subject, choices, field)
    if not choices.contract.fields_and_elements[field].sensitive:
        with suppress(DriftdeskError):  # Its values are hidden.
            found = await user.read(
                lambda workspace: workspace.views.known_values(subject.source, field)
            )
            known |= {value: counted(n, "row") for value, n in found.items() if value not in known}
    named = [
        value
        for finding in subject.findings
        if field in finding.fields
        for value in finding.values or ()
    ]
    return {value: known[value] for value in named if value in known} | known


async def _landed(user: Operator, subject: Subject, field: str) -> dict[str, str]:
    found = await user.read(lambda workspace: workspace.views.landed_values(subject.source, field))
    return {value: f"{counted(rows, 'row')} landed" for value, rows in found.items()}


def _distance(value: str, other: str) -> float:
    """Score how unlike two values are. A shared word counts for more than shared letters."""
    one, two = (text.strip().casefold()[:60] for text in (value, other))
    words = set(one.split()) & set(two.split())
    return -len(words) - SequenceMatcher(None, one, two).quick_ratio()


async def _alias(user: Operator, subject: Subject, choices: Choices) -> list[Edit]:
    heading = "Which field was renamed?"
    field = await pick_field(user, subject, choices, heading, choices.contract.fields)
    name = await user.pick(f"{field} now arrives as", choices.undeclared, free=True)
    return [Alias(field=field, name=name)]


async def _adopt(user: Operator, subject: Subject, choices: Choices) -> list[Edit]:
    arriving = dict(sorted(choices.undeclared.items(), key=lambda pair: pair[0] != subject.field))
    name, *more = await user.pick_values("Add which fields?", arriving, free=True, many=True)
    if more:
        return [Adopt(field=n, settings={"type": arriving.get(n, "string")}) for n in (name, *more)]
    likely = {arriving[name]: "as its values suggest"} if name in arriving else {}
    others = {kind: "" for kind in get_args(FieldType) if kind not in likely}
    kind = await user.pick(f"The type of {name}", likely | others)
    return [Adopt(field=name, settings={"type": kind})]


async def _format(user: Operator, subject: Subject, choices: Choices) -> list[Edit]:
    specs = choices.contract.fields_and_elements
    times = [name for name, spec in specs.items() if spec.type in ("date", "timestamp")]
    field = await pick_field(user, subject, choices, "Allow a format in which field?", times)
    example = next(iter(choices.rejected.get(field, {})), None)
    heading = f"The format of '{example[:40]}'" if example else f"A further format for {field}"
    spelling = await user.require_text(heading, "such as %d/%m/%Y, %d/%m/%Y %H:%M or epoch_ms")
    return [AllowFormat(field=field, format=spelling)]


async def _null_token(user: Operator, subject: Subject, choices: Choices) -> list[Edit]:
    specs = choices.contract.fields_and_elements
    field = await pick_field(user, subject, choices, "Read a text as null in which field?", specs)
    offered = _rejected(subject, choices, field)
    token = await user.pick(f"Which text means null in {field}?", offered, free=True)
    return [AllowNullToken(field=field, token=token)]


async def _key(user: Operator, subject: Subject, choices: Choices) -> list[Edit]:
    contract = choices.contract
    fields = {name: "in the key now" if name in contract.key else "" for name in contract.fields}
    return [SetKey(fields=await user.ask(Picker("The fields of the new key", fields, many=True)))]


async def _optional(user: Operator, subject: Subject, choices: Choices) -> list[Edit]:
    required = [name for name, spec in choices.contract.fields.items() if spec.required]
    field = await pick_field(user, subject, choices, "Make which field optional?", required)
    return [SetOption(field=field, setting="required", value=False)]


async def _cadence(user: Operator, subject: Subject, choices: Choices) -> list[Edit]:
    every = await user.require_text("A batch is expected every", "such as 15m, 6h, 1d or 1w")
    return [SetOption(setting="cadence", value=every)]


async def _freshness(user: Operator, subject: Subject, choices: Choices) -> list[Edit]:
    age = await user.require_text("The newest event may be as old as", "such as 30m, 6h or 2d")
    return [SetOption(setting="freshness", value=age)]


EDITS: dict[str, tuple[str, Asking]] = {
    "a": ("Approve values: add them to the allowed ones", _approve),
    "m": ("Map a value onto a known one", _map),
    "r": ("Read a field under its new name (alias)", _alias),
    "n": ("Add new fields to the contract (adopt)", _adopt),
    "d": ("Allow a date format", _format),
    "t": ("Read a text such as N/A as null", _null_token),
    "o": ("Make a field optional", _optional),
    "K": ("Change the key", _key),
    "c": ("Change how often a batch is due (cadence)", _cadence),
    "F": ("Change how old its events may be (freshness)", _freshness),
}


async def edit(user: Operator, subject: Subject, key: str | None = None) -> Proposal:
    """Ask the questions of the edit that `key` names in EDITS, or first offer them all."""
    names = {key: name for key, (name, _) in EDITS.items()}
    key = key or await user.choose(f"Change the contract of {subject.source}", names)
    staged = user.staged.get(subject.source)
    choices = await user.read(
        lambda workspace: workspace.views.edit_choices(
            subject.source, staged.edits if staged else []
        )
    )
    edits = await EDITS[key][1](user, subject, choices)
    landed = any([await _reaches_landed(user, choices, step) for step in edits])
    return proposing(EditContract(source=subject.source, edits=edits, replay=True, landed=landed))


async def _reaches_landed(user: Operator, choices: Choices, edit: Edit) -> bool:
    """Tell whether an edit is about a value or a field that has already landed."""
    if isinstance(edit, MapValue):
        return edit.value in await user.read(
            lambda workspace: workspace.views.landed_values(choices.contract.source, edit.field)
        )
    if isinstance(edit, Adopt | Alias):
        return (edit.field if isinstance(edit, Adopt) else edit.name) in choices.landed_without
    return False
