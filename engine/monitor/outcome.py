"""Closing a commit on a monitored source, and saying what it changed."""

from collections.abc import Sequence

from driftdesk.engine.ledger import batches, commits, incidents, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.actions import BatchChange, Outcome
from driftdesk.engine.model.diff import LandedDiff
from driftdesk.engine.model.sentence import join
from driftdesk.engine.pipeline.incidents import update_incidents


def close(
    commit: Commit,
    action: str,
    summary: str,
    before: Sequence[Batch],
    *,
    changed: bool = True,
    diff: LandedDiff | None = None,
    undoes: int | None = None,
) -> Outcome:
    """`before` has the batches to report on, as they stood."""
    db, basis = commit.db, commits.last_by_operator(commit.db, commit.source)
    if changed:
        commit.finish(action, summary, undoes, diff)
        update_incidents(commit)
    now = reports.current(db, batches.find(db, batch=[each.batch for each in before]))
    return Outcome(
        source=commit.source,
        summary=summary if changed else join("; ", [summary, "nothing changed"]),
        commit=commit.number if changed else None,
        changed=changed,
        batches=[BatchChange(before=each.rows, report=now[each.batch]) for each in before],
        landed_diff=diff or LandedDiff(),
        resolved=incidents.resolved_by(commit),
        basis=basis,
    )
