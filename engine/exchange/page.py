"""A contract as a Markdown page: what is promised, what is consumed, and by whom."""

import re
from collections.abc import Iterable, Iterator, Sequence

from driftdesk.engine.contract.model import (
    Agreement,
    Check,
    Contract,
    Element,
    FieldSpec,
    LateArrivals,
    MetricSpec,
    Reconciliation,
    Reference,
    Rule,
)

_OUTCOMES = {
    "info": "logged",
    "warn": "lands with a warning",
    "quarantine": "row quarantined",
    "hold": "batch held",
}


def page_of(contract: Contract) -> str:
    specs = contract.fields_and_elements
    fields = [
        (n, _type(s), "; ".join(_demands(s)), ", ".join(contract.consumers_of(n)), s.description)
        for n, s in specs.items()
    ]
    consumers = [(name, ", ".join(read)) for name, read in contract.consumers.items()]
    deprecated = [
        (name, str(spec.deprecated), ", ".join(contract.consumers_of(name)) or "nobody declared")
        for name, spec in specs.items()
        if spec.deprecated
    ]
    checks = [
        (name, promise(check), _OUTCOMES[check.on_fail], check.owner, check.runbook)
        for name, check in [*contract.checks.items(), *contract.metrics.items()]
        if not isinstance(check, Element)
    ]
    blocks = [
        f"# {_text(contract.source)}, version {contract.version}",
        _text(contract.description),
        "\n".join(f"- {label}: {_text(value)}" for label, value in _facts(contract) if value),
        _table("Fields", ("Field", "Type", "Must be", "Read by", "Description"), fields),
        _table("Consumers", ("Consumer", "Reads"), consumers),
        _table("Deprecated", ("Field", "May be removed from", "Still read by"), deprecated),
        _table("Checks", ("Check", "Promise", "On failure", "Owner", "Runbook"), checks),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def promise(check: Check) -> str:
    """Say in words what a check promises, after its description if it has one."""
    match check:
        case Rule():
            said = check.check
        case Reference():
            ours, theirs = ", ".join(check.match), ", ".join(check.match.values())
            said = f"{ours} is found in {check.source} ({theirs})"
        case Reconciliation():
            other = f"{check.against or check.total} of {check.source}"
            said = f"{check.total} equals {other if check.source else 'the control total'}"
            if check.tolerance:
                said += f", within {check.tolerance}"
        case Agreement() if check.match == {}:
            said = f"{', '.join(check.compare) or 'values'} distributed as in {check.source}"
        case Agreement():
            said = f"the same {', '.join(check.compare) or 'values'} as {check.source}"
        case LateArrivals():
            said = f"each {check.period} of {check.count or 'rows'} fills as fast as earlier ones"
        case MetricSpec():
            ends = {"at least": check.min, "at most": check.max}
            limits = " and ".join(f"{word} {end}" for word, end in ends.items() if end is not None)
            said = f"{check.value} of a batch is {limits or 'in its usual range'}"
            if check.by:
                said += f", for each {check.by}"
        case _:
            said = ""
    return ": ".join(filter(None, [check.description, said]))


def _facts(contract: Contract) -> list[tuple[str, str | None]]:
    scope = "in each batch" if contract.key_scope == "batch" else "across batches"
    return [
        ("Owner", contract.owner.team),
        ("Contact", contract.owner.contact),
        ("Runbook", contract.owner.runbook),
        ("Key", ", ".join(contract.key) + f", unique {scope}" if contract.key else None),
        ("Event time", contract.event_time),
        ("Expected every", contract.cadence),
        ("The newest event is at most this old", contract.freshness),
        ("A batch is held above", f"{contract.halt_share * 100:g}% of bad rows"),
    ]


def _type(spec: FieldSpec) -> str:
    name = spec.sql_type.lower() if spec.type == "decimal" else spec.type
    notes = [spec.unit, spec.timezone, *spec.formats, "sensitive" if spec.sensitive else None]
    return ", ".join(filter(None, [name, *notes]))


def _demands(spec: FieldSpec) -> Iterator[str]:
    if not spec.allows_absent:
        yield "present"
    if not spec.allows_null:
        yield "not null"
    if spec.may_be_empty is False:
        yield "not empty"
    if spec.values is not None:
        yield f"one of {'its known values' if spec.sensitive else ', '.join(spec.values)}"
    if spec.min is not None:
        yield f"at least {spec.min}"
    if spec.max is not None:
        yield f"at most {spec.max}"
    if spec.pattern:
        yield f"like {spec.pattern}"
    if isinstance(spec, Element):
        yield f"otherwise: {_OUTCOMES[spec.on_fail]}"


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str | None]]) -> str:
    lines = ["| " + " | ".join(map(_text, row)) + " |" for row in rows]
    head = [f"## {title}", "", "| " + " | ".join(header) + " |", "|" + "---|" * len(header)]
    return "\n".join(head + lines) if lines else ""


def _text(value: str | None) -> str:
    """Escape text so that Markdown shows it as written. An underscore in a word needs none."""
    line = "".join(c if c.isprintable() else " " for c in value or "").strip()
    return re.sub(r"[\\`*|\[<~$]|&(?=#?\w+;)|^[#>+-]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
