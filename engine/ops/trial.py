"""A producer's test of files against a contract, with no workspace of their own."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from pydantic import Field

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.exchange.settings import contract_text
from driftdesk.engine.inputs.controls import control_totals
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.report import Finding, Report
from driftdesk.engine.model.values import Value
from driftdesk.engine.ops import requests


class Case(Value):
    """One field, check or key of the contract, or the file as a whole."""

    name: str
    outcome: Literal["passed", "failed", "skipped", "error"]
    message: str | None = None
    findings: list[Finding] = Field(default=[])


class Trial(Value):
    """The result of testing one file against a contract."""

    source: str
    file: str
    passed: bool
    cases: list[Case]
    report: Report | None
    """None where the file could not be read."""


def try_files(
    contract: Contract, files: Sequence[str], control: Mapping[str, object]
) -> Iterator[Trial]:
    """Check each file in a throwaway workspace, with the very code that will ingest it."""
    with TemporaryDirectory(prefix="driftdesk-") as folder:
        store = Store.open(Path(folder), create=True)
        for name in requests.without_sidecars(files, control):
            file = Path(str(name))
            report = None
            try:
                skipped = _untestable_checks(contract, control_totals(contract, file, control))
                text = contract_text(_without(contract, skipped))
                store.contracts.path(contract.source).write_text(text, encoding="utf-8")
                report = requests.ingest(
                    store, contract.source, file, control=control, dry_run=True
                )
                report = report.but(findings=list(map(_without_history, report.findings)))
                cases = _cases(contract, report, skipped)
            except InputError as error:
                cases = [Case(name="file", outcome="error", message=str(error))]
            passed = all(case.outcome in ("passed", "skipped") for case in cases)
            yield Trial(
                source=contract.source, file=str(file), passed=passed, cases=cases, report=report
            )


def _without_history(finding: Finding) -> Finding:
    """With no earlier batch to show that a consumer's field is rare, a file must have it."""
    missed = finding.kind == "missing_field" and finding.severity == "info"
    return finding.but(severity="warn") if missed else finding


def _untestable_checks(contract: Contract, totals: Mapping[str, str]) -> dict[str, str]:
    """Name the checks that need more than the file, each with what it lacks."""
    lacking = dict.fromkeys(contract.late_arrivals, "needs earlier batches")
    lacking |= {name: "has no control total" for name in contract.reconcile if name not in totals}
    for name, check in contract.checks.items():
        if source := getattr(check, "source", None):
            lacking[name] = f"needs the landed rows of {source}"
    return lacking


def _without(contract: Contract, checks: Mapping[str, str]) -> Contract:
    return contract.model_copy(
        update={
            section: {
                n: check for n, check in getattr(contract, section).items() if n not in checks
            }
            for section in ("references", "reconcile", "agreements", "late_arrivals")
        }
    )


def _cases(contract: Contract, report: Report, skipped: Mapping[str, str]) -> list[Case]:
    fields = contract.fields_and_elements
    found: dict[str, list[Finding]] = {"file": []}
    if contract.key:
        found["key"] = []
    found |= {f"field {name}": [] for name in fields}
    found |= {f"check {name}": [] for name in contract.checks if name not in contract.elements}
    for finding in report.findings:
        places = ["key"] if finding.kind == "duplicates" else []
        if finding.kind != "violation":
            places.append(f"check {finding.check}")
        places += [f"field {name}" for name in finding.fields]
        found[next((place for place in places if place in found), "file")].append(finding)
    cases, reasons = [], {f"check {name}": reason for name, reason in skipped.items()}
    for name, findings in found.items():
        if failures := [finding.message for finding in findings if finding.alarming]:
            cases.append(Case(name=name, outcome="failed", message=failures[0], findings=findings))
        elif name in reasons:
            cases.append(Case(name=name, outcome="skipped", message=reasons[name]))
        else:
            cases.append(Case(name=name, outcome="passed", findings=findings))
    return cases
