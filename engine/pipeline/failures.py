"""Which rows of a batch break a rule: the gate's, another source's, or the key."""

from driftdesk.engine.checks.run import refused_rows
from driftdesk.engine.checks.subject import Subject
from driftdesk.engine.gate.compile import REASONS
from driftdesk.engine.gate.measure import violations_in
from driftdesk.engine.ledger import moves
from driftdesk.engine.model.report import Violation
from driftdesk.engine.pipeline.cut_off import cut_off_rows
from driftdesk.engine.pipeline.executor import Failures
from driftdesk.engine.pipeline.findings import marked_as_drafted
from driftdesk.engine.pipeline.keys import Repeats, find_repeats
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.system import sql

NO_FAILURES = Failures(
    f"(SELECT 0::BIGINT AS _row, NULL::{REASONS} AS _reasons WHERE false)", moves.NO_ROWS, False
)


def find_failures(subject: Subject, validated: Validated) -> tuple[Failures, Repeats]:
    """Return the rows that break a rule, and what the repeats of a key lead to."""
    db, table = subject.db, subject.table
    gated = f"(SELECT _row, _reasons FROM {table} WHERE _reasons IS NOT NULL)"
    refused = refused_rows(subject, _not_checked_again(validated))
    if cut_off := cut_off_rows(db, validated):
        refused = f"(FROM {refused} UNION ALL FROM {cut_off})" if refused else cut_off
    candidates = f"(FROM {table} ANTI JOIN {refused} USING (_row))" if refused else table
    repeats = find_repeats(db, validated, candidates)
    if not (more := [relation for relation in (refused, repeats.conflicts) if relation]):
        return Failures(gated, validated.index.failing, amended=False), repeats
    failing = sql.unique_name("failing")
    db.execute(
        f"""CREATE TEMP TABLE {failing} AS
        SELECT _row, flatten(list(_reasons ORDER BY _reasons)) AS _reasons
        FROM (FROM {" UNION ALL FROM ".join([gated, *more])}) GROUP BY _row ORDER BY _row"""
    )
    rows = moves.numbers(db, f"SELECT _row FROM {failing}")
    return Failures(failing, rows, amended=True), repeats


def violations_among(
    db: sql.Connection, validated: Validated, failures: Failures
) -> list[Violation]:
    """Group the failures by the rule that they break."""
    if not len(failures.rows):
        return []
    if validated.analysis and not failures.amended:
        violations = validated.analysis.observed.violations
    else:
        violations = violations_in(db, failures.relation)
    return marked_as_drafted(db, validated.contract, violations)


def _not_checked_again(validated: Validated) -> dict[str, moves.RowNumbers]:
    """Return, by check, the landed rows that stay whatever another source has lost.

    Only an action that names the check applies it to them again.
    """
    if not (revision := validated.target.revision):
        return {}
    contract = validated.contract
    unnamed = [name for name in contract.checks if not revision.scope.covers_check(contract, name)]
    return dict.fromkeys(unnamed, revision.passed)
