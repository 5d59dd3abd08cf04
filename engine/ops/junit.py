"""Trials as JUnit XML: a suite for each file, and a test case for each part of the contract."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from driftdesk.engine.model.report import Finding
from driftdesk.engine.ops.trial import Case, Trial
from driftdesk.engine.views.layout.report import evidence, example_rows, ownership
from driftdesk.engine.views.layout.text import printable

_TAGS = {"failed": "failure", "error": "error"}


def junit_xml(trials: Sequence[Trial]) -> str:
    """Write the trials as XML, with control characters escaped: XML 1.0 cannot hold most."""
    every = [case for trial in trials for case in trial.cases]
    root = Element("testsuites", _counts(every), name="driftdesk")
    del root.attrib["skipped"]  # Jenkins' schema has it on suites only.
    for trial in trials:
        suite = SubElement(root, "testsuite", _counts(trial.cases), name=printable(trial.file))
        for case in trial.cases:
            group = printable(f"{trial.source}.{trial.file}")
            test = SubElement(suite, "testcase", classname=group, name=printable(case.name))
            details = "\n".join(
                printable(line) for finding in case.findings for line in _lines(finding)
            )
            if case.outcome == "skipped":
                SubElement(test, "skipped").text = printable(case.message or "")
            elif case.outcome in _TAGS:
                tag = SubElement(test, _TAGS[case.outcome], message=printable(case.message or ""))
                tag.text = details
            elif details:
                SubElement(test, "system-out").text = details
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _counts(cases: Sequence[Case]) -> dict[str, str]:
    outcomes: list[str] = [case.outcome for case in cases]
    named = {"failures": "failed", "errors": "error", "skipped": "skipped"}
    return {"tests": str(len(cases))} | {
        label: str(outcomes.count(outcome)) for label, outcome in named.items()
    }


def _lines(finding: Finding) -> Iterator[str]:
    yield f"{finding.severity}: {finding.message}"
    for label, text in [*evidence(finding), *ownership(finding), *example_rows(finding)]:
        if text:
            yield f"  {label}: {text}"
