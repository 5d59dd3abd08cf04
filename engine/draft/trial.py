"""Saying what the draft would do to the samples that it came from."""

from collections.abc import Sequence
from itertools import groupby

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.run import ROWS_PER_PART, GateResult, Part
from driftdesk.engine.model.wording import counted, percent, quoted
from driftdesk.engine.read.findings import reading_findings
from driftdesk.engine.system import sql


def trial_notes(
    db: sql.Connection, contract: Contract, parts: Sequence[Part], result: GateResult
) -> list[str]:
    """Describe the sample's reading warnings, and its lines that would not land, by reason."""
    notes = [
        f"{part.name}: {finding.message}"
        for part, layout in zip(parts, result.layouts, strict=True)
        for finding in reading_findings([layout], contract)
        if finding.alarming
    ]
    for position, field, message, lines, values in sql.rows(
        db,
        f"""SELECT _row // {ROWS_PER_PART}, r.field, r.message,
            list(_row % {ROWS_PER_PART} ORDER BY _row), min(DISTINCT r.value, 3)
        FROM (SELECT _row, unnest(_reasons) AS r FROM {result.table} WHERE _reasons IS NOT NULL)
        GROUP BY 1, 2, 3 ORDER BY min(_row), 2""",
    ):
        noun = "line" if result.layouts[position].format in ("csv", "jsonl") else "row"
        if len(lines) > 1:
            noun += "s"
        reason = f"{field} {message}" if field else message
        if values and not contract.sensitive_fields:
            reason += f", and has {quoted(values)}"
        notes.append(f"{parts[position].name}: {noun} {_ranges(lines)} would not land: {reason}.")
    [(rows, bad)] = sql.rows(db, f"SELECT count(*), count(_reasons) FROM {result.table}")
    if bad > contract.halt_share * rows:
        notes.append(
            f"{parts[0].name} would be held: {counted(bad, 'row')} ({percent(bad / rows)}) is more"
            " than halt_above allows."
        )
    return notes


def _ranges(lines: list[int]) -> str:
    """Write rising line numbers as ranges, such as `1-3, 7`."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(lines), lambda p: p[1] - p[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
