"""Walk the JHU CSSE daily COVID-19 reports in order, acting as an operator would.

    python tests/benchmarks/drift_jhu.py FOLDER [LABELS.csv]

FOLDER has one report a day, named like 2020-03-24.csv. The contract is inferred from the first
week. After each batch the operator applies the contract edits that its findings suggest, relaxes
what still fails, and accepts the rest: as the new normal if the next day shows it again.

LABELS.csv has the columns `date`, `class` and `what`. Each `incident` is listed with the findings
of its day.
"""

import csv
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from driftdesk import DriftdeskError
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.model.actions import EditContract
from driftdesk.engine.model.fixes import SetOption
from driftdesk.engine.views import lookup

SAMPLES = 7
SOURCE = "reports"


def edits_for(report, contract):
    edits = [edit for f in report.findings if f.fix for edit in f.fix.edits]
    explained = {edit.field for edit in edits if edit.op == "alias"}
    for violation in report.violations:
        if violation.rule in ("null", "absent") and violation.field not in explained:
            edits.append(SetOption(field=violation.field, setting="required", value=False))
    return [edit for edit in edits if edit.op != "map" or contract.fields[edit.field].values]


def settle(workspace, report, yesterday):
    workspace = Workspace(workspace.path)
    if edits := edits_for(report, workspace.view(lookup.contract, SOURCE).contract):
        try:
            workspace.perform(EditContract(source=SOURCE, edits=edits, replay=True))
        except DriftdeskError as error:
            print(f"    could not fix: {error}")
    alarms = {f.cause for f in workspace.report(report.batch).findings if f.alarming}
    if alarms:
        workspace.accept(report.batch, new_normal=alarms <= yesterday)
    return alarms


def walk(folder):
    files, found, yesterday = sorted(folder.glob("2*.csv")), {}, set()
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace.create(scratch)
        workspace.infer(SOURCE, files[:SAMPLES])
        for file in files:
            at = datetime.fromisoformat(file.stem).replace(tzinfo=UTC) + timedelta(hours=32)
            report = workspace.ingest(SOURCE, file, at)
            found[file.stem] = report.findings
            for finding in report.findings:
                print(f"{file.stem} {finding.severity:8} {finding.kind:16} {finding.message}")
            yesterday = settle(workspace, report, yesterday)
    return found


def compare(found, labels):
    with labels.open(newline="", encoding="utf-8") as file:
        labelled = [row for row in csv.DictReader(file) if row["date"] in found]
    print()
    for row in labelled:
        if row["class"] == "incident":
            said = [f"{f.severity} {f.kind} {f.fields}" for f in found[row["date"]]]
            print(f"{row['date']} {row['what'][:70]}\n    {'; '.join(said) or 'nothing'}")
    others = found.keys() - {row["date"] for row in labelled}
    flagged = sorted(day for day in others if any(f.alarming for f in found[day]))
    print(f"\n{len(flagged)} of {len(others)} unlabelled days flagged: {' '.join(flagged)}")


if __name__ == "__main__":
    findings = walk(Path(sys.argv[1]))
    if sys.argv[2:]:
        compare(findings, Path(sys.argv[2]))
