"""Hiding the values of fields that the contract marks `sensitive`, wherever they are shown."""

import re
from collections.abc import Set

from driftdesk.engine.contract import paths
from driftdesk.engine.model import sentence
from driftdesk.engine.model.report import Example, Finding, Report, Violation
from driftdesk.engine.model.sentence import MASK


def is_sensitive(name: str | None, sensitive: Set[str]) -> bool:
    """Also true for a field inside a sensitive one or holding one, and for a respelt header."""
    if not name or not sensitive:
        return False
    own = paths.loose(paths.flat(name)).replace("[]", "") + "."
    others = (paths.loose(paths.flat(other)).replace("[]", "") + "." for other in sensitive)
    return any(own.startswith(other) or other.startswith(own) for other in others)


def mask_report(report: Report, sensitive: Set[str]) -> Report:
    if not sensitive:
        return report
    return report.model_copy(
        update={
            "findings": [mask_finding(finding, sensitive) for finding in report.findings],
            "violations": [_mask_violation(each, sensitive) for each in report.violations],
        }
    )


def mask_finding(finding: Finding, sensitive: Set[str]) -> Finding:
    # A renamed or swapped field carries the same data under its other name.
    hidden = any(is_sensitive(name, sensitive) for name in finding.fields)
    names = {*sensitive, *finding.fields} if hidden else sensitive
    update: dict[str, object] = {"examples": _mask_examples(finding.examples, names)}
    update |= {
        name: sentence.masked(text, lambda field: is_sensitive(field, names))
        for name in ("message", "expected", "observed", "action")
        if (text := getattr(finding, name))
    }
    if hidden:
        update |= {n: _unquoted(t) for n, t in update.items() if isinstance(t, str)}
        carries_values = finding.fix and any(e.op in ("approve", "map") for e in finding.fix.edits)
        update |= {"values": None, "fix": None if carries_values else finding.fix}
    if finding.segment and is_sensitive(finding.segment.field, sensitive):
        message = str(update.get("message", finding.message))
        update |= {"segment": None, "message": message.replace(finding.segment.value, MASK)}
    return finding.model_copy(update=update)


def _unquoted(text: str) -> str:
    """Everything from the first quote to the last goes, since a value can hold quotes itself."""
    return re.sub(r"(?<!\w)'.*'", MASK, text, flags=re.DOTALL)


def _mask_violation(violation: Violation, sensitive: Set[str]) -> Violation:
    if not is_sensitive(violation.field, sensitive):
        return violation
    examples = _mask_examples(violation.examples, sensitive)
    return violation.model_copy(update={"values": {}, "examples": examples})


def _mask_examples(examples: list[Example], sensitive: Set[str]) -> list[Example]:
    return [
        Example(
            row=example.row,
            values={
                name: MASK if value is not None and is_sensitive(name, sensitive) else value
                for name, value in example.values.items()
            },
        )
        for example in examples
    ]
