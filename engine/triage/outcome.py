"""Closing an operator's commit, and saying what it changed."""

from collections.abc import Iterable, Sequence
from typing import Any

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.ledger import batches, commits, contracts, incidents, moves, reports
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.actions import BatchChange, Outcome
from driftdesk.engine.model.diff import LandedDiff
from driftdesk.engine.model.errors import StalePreview
from driftdesk.engine.model.report import Rows
from driftdesk.engine.model.sentence import join
from driftdesk.engine.model.wording import counted
from driftdesk.engine.pipeline.incidents import update_incidents
from driftdesk.engine.system import sql
from driftdesk.engine.tables.diff import landed_diff


def close(
    commit: Commit,
    action: str,
    request: str,
    *,
    changed: bool = True,
    considered: Iterable[str] = (),
    undoes: int | None = None,
    **details: Any,
) -> Outcome:
    """`considered` names batches to report on even if none of their rows moved."""
    db = commit.db
    changes = _changes(commit, considered)
    diff = landed_diff(commit) if commit.steps else LandedDiff()
    lost = f"in landing, {diff.describe()}" if diff.left or diff.changed else ""
    summary = join("; ", [request, _movement(changes), lost])
    basis = commits.last_by_operator(db, commit.source)
    if changed:
        commit.finish(action, summary, undoes, diff)
        update_incidents(commit)
    return Outcome(
        source=commit.source,
        summary=summary if changed else join("; ", [summary, "nothing changed"]),
        commit=commit.number if changed else None,
        changed=changed,
        batches=changes,
        landed_diff=diff,
        resolved=incidents.resolved_by(commit),
        basis=basis,
        **details,
    )


def consumers_of(old: Contract, new: Contract, repaired: Iterable[str] = ()) -> list[str]:
    """Those who read a field that differs between the two, or is repaired."""
    touched = {n for n in old.fields | new.fields if old.fields.get(n) != new.fields.get(n)}
    touched |= {*repaired, *((*old.key, *new.key) if old.key != new.key else ())}
    return [who for who, reads in old.consumers.items() if touched & set(reads)]


def confirm(db: sql.Connection, outcome: Outcome, token: str | None) -> None:
    """Refuse, inside the transaction, an outcome that is not the one that was previewed."""
    if token is None or token == outcome.token:
        return
    others = [e for e in commits.recent(db, outcome.source, 2) if e.commit != outcome.commit]
    secret = contracts.with_sensitive_fields(db, outcome.source)
    last = "".join(f" (last: {e.actor}, {e.action if secret else e.summary})" for e in others[:1])
    raise StalePreview(f"{outcome.source} changed since the preview{last}. Preview it again.")


def _changes(commit: Commit, considered: Iterable[str]) -> list[BatchChange]:
    db = commit.db
    names = [*considered, *(batch.batch for batch in batches.changed_in(db, commit.number))]
    found = batches.find(db, batch=names)
    before = {batch.batch: batch.rows.model_dump() for batch in found}
    for name, left, entered, rows in moves.counts(db, commit.number):
        before[name][left or "read"] += rows
        before[name][entered] -= rows
    now = reports.current(db, found)
    return [BatchChange(before=Rows(**rows), report=now[name]) for name, rows in before.items()]


def _movement(changes: Sequence[BatchChange]) -> str:
    said = [
        f"{counted(rows, 'row')} {state}"
        for state in ("landed", "discarded", "retracted")
        if (rows := sum(max(change.gained(state), 0) for change in changes))
    ]
    if quarantined := sum(change.report.rows.quarantined for change in changes):
        said.append(f"{quarantined:,} in quarantine")
    if held := sum(change.report.status == "held" for change in changes):
        said.append(f"{counted(held, 'batch', 'batches')} held")
    return ", ".join(said)
