"""A producer's test of files against a contract, with no workspace of their own."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.exchange import writer_schema
from driftdesk.engine.inputs.controls import control_totals
from driftdesk.engine.inputs.protocol import Data
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.report import Finding, Report, Rows
from driftdesk.engine.model.urls import without_passwords
from driftdesk.engine.model.values import Value
from driftdesk.engine.ops import requests
from driftdesk.engine.ops.standalone import empty_store, untestable_checks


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

    def __bool__(self) -> bool:
        return self.passed


def try_files(
    contract: Contract, files: Sequence[str], control: Mapping[str, object]
) -> Iterator[Trial]:
    for name in requests.without_sidecars(files, control):
        yield try_data(contract, name, control)


def try_data(contract: Contract, data: Data, control: Mapping[str, object]) -> Trial:
    """Check a file or a frame in an empty workspace, with the very code that will ingest it."""
    report = None
    try:
        if isinstance(data, str | os.PathLike) and Path(data).suffix == writer_schema.SUFFIX:
            skipped = dict.fromkeys(contract.checks, "needs rows")
            report = _report_on_schema(contract, Path(data))
        else:
            skipped = untestable_checks(contract, control_totals(contract, data, control))
            with empty_store(contract, skipped) as store:
                report = requests.ingest(
                    store, contract.source, data, control=control, dry_run=True
                )
            report = report.but(findings=list(map(_without_history, report.findings)))
        cases = _cases(contract, report, skipped)
    except InputError as error:
        cases = [Case(name="file", outcome="error", message=str(error))]
    passed = all(case.outcome in ("passed", "skipped") for case in cases)
    file = (
        without_passwords(os.fspath(data)) if isinstance(data, str | os.PathLike) else "the table"
    )
    return Trial(source=contract.source, file=file, passed=passed, cases=cases, report=report)


def _report_on_schema(contract: Contract, file: Path) -> Report:
    """Report each way in which a record that follows an Avro schema could break the contract."""
    written = writer_schema.written_by(writer_schema.from_file(file), str(file))
    renamed = writer_schema.renames(contract, written, list(contract.fields))
    found = list(writer_schema.misfits(contract, written, file.name, renamed))
    return Report(
        batch=None,
        source=contract.source,
        status="held" if any(finding.holds for finding in found) else "landed",
        rows=Rows(),
        findings=found,
        file=str(file),
        arrived_at=datetime.now(UTC),
        contract_version=contract.version,
    )


def _without_history(finding: Finding) -> Finding:
    """With no earlier batch to show that a consumer's field is rare, a file must have it."""
    missed = finding.kind == "missing_field" and finding.severity == "info"
    return finding.but(severity="warn") if missed else finding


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
