"""Closing an operator's commit, and saying what it changed."""

from collections.abc import Iterable, Sequence
from typing import Any

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.ledger import batches, commits, incidents
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.actions import BatchChange, Outcome
from driftdesk.engine.model.errors import StalePreview
from driftdesk.engine.model.report import Rows
from driftdesk.engine.model.wording import counted
from driftdesk.engine.system import sql

_MACHINE_ACTIONS = "('ingest', 'overdue', 'inbox', 'prune')"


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
    summary = "; ".join(filter(None, [request, _movement(changes)]))
    basis = sql.scalar(
        db,
        f"""SELECT coalesce(max(commit), 0) FROM ledger.commits
        WHERE source = ? AND action NOT IN {_MACHINE_ACTIONS}""",
        [commit.source],
    )
    if changed:
        incidents.reconcile(commit)
        commit.finish(action, summary, undoes)
    resolved = "SELECT incident FROM ledger.incident_events WHERE commit = ? AND event = 'resolved'"
    return Outcome(
        source=commit.source,
        summary=summary if changed else f"{summary}; nothing changed".removeprefix("; "),
        commit=commit.number if changed else None,
        changed=changed,
        batches=changes,
        resolved=[incident for (incident,) in sql.rows(db, resolved, [commit.number])],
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
    others = commits.entries(
        db, "source = ? AND commit <> ?", outcome.source, outcome.commit or 0, limit=1
    )
    last = f" (last: {others[0].actor}, {others[0].summary})" if others else ""
    raise StalePreview(f"{outcome.source} changed since the preview{last}. Preview it again.")


def _changes(commit: Commit, considered: Iterable[str]) -> list[BatchChange]:
    moved = sql.rows(
        commit.db,
        """SELECT batch, from_state, to_state, sum(last_row - first_row + 1) FROM ledger.moves
        WHERE commit = ? GROUP BY ALL""",
        [commit.number],
    )
    names = sql.literals({"", *considered, *(batch for batch, *_ in moved)})
    changes = []
    for batch in batches.find(commit.db, f"batch IN ({names}) OR reported_in = ?", commit.number):
        before = batch.rows.model_dump()
        for name, left, entered, rows in moved:
            if name == batch.batch:
                before[left] += rows
                before[entered] -= rows
        changes.append(BatchChange(before=Rows(**before), report=batches.report(commit.db, batch)))
    return changes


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
