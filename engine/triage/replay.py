"""Replay, with the contract edits and repairs that go with it, as one transaction.

Rows are read again from the archive and judged by the same gate as at ingest, outside the lock.
Inside it, the plan is confirmed to be current and carried out in order of arrival.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.contract import edits as editing
from driftdesk.engine.contract.load import Document
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.detect.inputs import HISTORY, EarlierBatch
from driftdesk.engine.gate.repairs import fields_changed, refuse_invalid
from driftdesk.engine.ledger import batches, commits, contracts, moves, repairs
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Author, Commit
from driftdesk.engine.ledger.repairs import RecordedRepair
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome, Replay, Selection
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import State
from driftdesk.engine.model.wording import listed
from driftdesk.engine.pipeline import versions
from driftdesk.engine.pipeline.analyse import Assessed, Progress, run_detectors, run_gate
from driftdesk.engine.pipeline.commit import Origins, place_again
from driftdesk.engine.pipeline.decide import settle
from driftdesk.engine.pipeline.repeats import landed_collisions
from driftdesk.engine.system import sql
from driftdesk.engine.tables import warehouse as tables
from driftdesk.engine.tables.selection import selected_rows
from driftdesk.engine.triage.outcome import close, consumers_of

_OPEN: tuple[State, ...] = ("landed", "quarantined", "held")


@dataclass(frozen=True)
class _Target:
    batch: Batch
    origins: Origins
    whole: bool
    landed_with: list[int]
    history: list[EarlierBatch]


@dataclass(frozen=True)
class _Plan:
    before: Document
    after: Document
    known: list[RecordedRepair]
    added: list[RecordedRepair]
    targets: list[_Target]


def prepare(
    store: Store, db: sql.Connection, action: Replay, on_progress: Progress | None
) -> Callable[[Author, bool], Outcome]:
    """Judge the rows, and return the step to run inside the transaction."""
    with store.reading(db):
        plan = _plan(store, db, action)
    assessed: list[Assessed] = []
    for done, target in enumerate(plan.targets):
        assessed.append(_assess(store, db, plan, target, assessed, bool(action.accept)))
        if on_progress:
            on_progress((done + 1) / len(plan.targets))
    return lambda author, keep: _carry_out(store, db, action, plan, assessed, author, keep)


def _plan(store: Store, db: sql.Connection, action: Replay) -> _Plan:
    before = store.contracts.load(action.source)
    after = _edited(store, before, action)
    named = [batches.get(db, name, action.source) for name in action.batches or ()]
    named.sort(key=lambda batch: (batch.arrived_at, batch.commit))
    for batch in named:
        if batch.status not in ("landed", "held"):
            raise DriftdeskError(
                f"{batch.batch} is {batch.status}. To bring it back:"
                f" driftdesk undo {batch.reported_in}"
            )
    known = repairs.recorded(db, action.source)
    added = _new_repairs(action, after, named, known)
    targets = _targets(store, db, action, after.contract, named, added) if action.replay else []
    return _Plan(before, after, known, added, targets)


def _edited(store: Store, before: Document, action: Replay) -> Document:
    file, after = str(store.contracts.path(action.source)), before
    if action.text is not None and action.text != before.text:
        if action.based_on not in (None, before.hash):
            raise DriftdeskError(
                f"Someone changed {file} while you edited it. Edit the new version instead."
            )
        after = editing.next_version(before, action.text, file)
        store.contracts.refuse_other_source(action.source, after)
    return editing.apply(after, action.fix.edits, file)


def _new_repairs(
    action: Replay, document: Document, named: list[Batch], known: list[RecordedRepair]
) -> list[RecordedRepair]:
    if action.fix.repairs and not named:
        raise DriftdeskError("A repair needs a batch: name the one it is for, or starts from.")
    added: list[RecordedRepair] = []
    for repair in action.fix.repairs:
        refuse_invalid(repair, document.contract)
        for batch in named[:1] if action.onward else named:
            # Running the same command twice must not scale twice.
            same = [r for r in known if r.repair == repair and not r.stopped and r.reaches(batch)]
            if same and action.onward and not any(each.onward for each in same):
                raise DriftdeskError(
                    f"{batch.batch} already has this repair. Start it from the next batch instead."
                )
            if not same:
                added.append(
                    RecordedRepair(
                        id=len(known) + len(added) + 1,
                        repair=repair,
                        batch=batch.batch,
                        onward=action.onward,
                        since=batch.arrived_at,
                    )
                )
    return added


def _targets(
    store: Store,
    db: sql.Connection,
    action: Replay,
    contract: Contract,
    named: list[Batch],
    added: list[RecordedRepair],
) -> list[_Target]:
    quarantined = selected_rows(db, action.source, action.selection or Selection())
    where = "source = ? AND status IN ('landed', 'held')"
    if action.batches is not None:
        since = f"OR arrived_at >= '{named[0].arrived_at}'" if named and action.onward else ""
        where += f" AND (batch IN ({sql.literals(['', *(b.batch for b in named)])}) {since})"
    elif action.selection:
        whole = action.selection.batch and batches.get(db, action.selection.batch).batch
        where += f" AND batch IN ({sql.literals([whole or '', *quarantined])})"
    elif not action.whole:
        where += " AND (status = 'held' OR quarantined > 0)"
    targets = []
    for batch in batches.find(db, where, action.source):
        landed = batch.status == "landed"
        earlier = batches.judgement(db, batch.batch, batch.reported_in).repairs if landed else {}
        if not landed or action.whole or any(repair.reaches(batch) for repair in added):
            now = moves.states(db, batch.batch)
            origins: Origins = {state: now.rows_in(state) for state in _OPEN}
            if action.whole and landed:
                origins |= _set_aside(db, batch, now)
            if len(origins["landed"]):
                _refuse_losing_columns(db, batch, contract)
            history = store.history.before(db, batch)
            targets.append(
                _Target(batch, origins, True, [] if action.whole else [*earlier], history)
            )
        else:
            rows = quarantined.get(batch.batch, moves.NO_ROWS)
            targets.append(_Target(batch, {"quarantined": rows}, False, [*earlier], []))
    return targets


def _set_aside(db: sql.Connection, batch: Batch, now: moves.RowStates) -> Origins:
    """The rows that gave way to another with their key, which may since have gone."""
    query = "SELECT commit FROM ledger.commits WHERE source = ? AND action = 'discard'"
    by_keys = ~np.isin(now.judged_in, moves.numbers(db, query, batch.source))
    states: tuple[State, ...] = ("discarded", "retracted")
    return {state: now.rows[by_keys & now.being(state)] for state in states}


def _refuse_losing_columns(db: sql.Connection, batch: Batch, contract: Contract) -> None:
    kept = {name.lower() for name in contract.fields}
    for name in tables.columns_after(contracts.models(db, batch.source).values()):
        filled = f"""FROM {tables.landing(batch.source)}
            WHERE _batch = ? AND {sql.ident(name)} IS NOT NULL"""
        if name.lower() not in kept and sql.rows(db, f"SELECT 1 {filled} LIMIT 1", [batch.batch]):
            raise DriftdeskError(
                f"{batch.batch} has landed values of {name}, which has left the contract, and"
                " judging its rows again would empty them. Put the field back as an optional one."
            )


def _assess(
    store: Store,
    db: sql.Connection,
    plan: _Plan,
    target: _Target,
    earlier: list[Assessed],
    accepted: bool,
) -> Assessed:
    batch, rows = target.batch, moves.union(target.origins.values())
    assessed = run_gate(
        *(store, db, batch, store.parts(batch), plan.after),
        repairs.applying(plan.known + plan.added, batch, target.landed_with),
        only=None if len(rows) == batch.rows.read else rows,
        whole=target.whole,
    )
    if not target.whole:
        return assessed
    # The batches judged just before this one will have landed by its turn, unless they are held.
    again = {each.batch.batch for each in earlier if each.whole}
    history = [past for past in target.history if past.batch not in again]
    history += [past for each in earlier if (past := _as_past(each, accepted))]
    return run_detectors(assessed, sorted(history, key=lambda past: past.at)[-HISTORY:])


def _as_past(assessed: Assessed, accepted: bool) -> EarlierBatch | None:
    batch, diagnosis, measured = assessed.batch, assessed.diagnosis, assessed.judged.measured
    if not (diagnosis and measured):
        return None
    allowed = assessed.document.contract.halt_share * measured.profile.rows
    halted = any(violation.rows > allowed for violation in assessed.violations or ())
    if accepted or halted or any(finding.holds for finding in diagnosis.findings):
        return None
    return EarlierBatch(
        *(batch.batch, batch.arrived_at, batch.timed, assessed.judged.layouts[0]),
        *(measured.profile, diagnosis.evidence, diagnosis.findings, None),
    )


def _carry_out(
    store: Store,
    db: sql.Connection,
    action: Replay,
    plan: _Plan,
    assessed: list[Assessed],
    author: Author,
    keep: bool,
) -> Outcome:
    source = action.source
    if (
        versions.current(store, db, source, author).hash != plan.before.hash
        or repairs.recorded(db, source) != plan.known
        or any(batches.get(db, target.batch.batch) != target.batch for target in plan.targets)
    ):
        raise versions.ConcurrentChange
    commit = commits.begin(db, source, author)
    changed = edited = plan.after.hash != plan.before.hash
    if edited:
        versions.publish(store, commit, plan.after, action.fix.edits, keep=keep)
    for repair in plan.added:
        repairs.add(commit, repair)
    for target, each in zip(plan.targets, assessed, strict=True):
        if batches.get(db, target.batch.batch).status != "retracted":  # By its replacement.
            changed |= place_again(commit, each, settle(db, each, action.accept), target.origins)
    return _outcome(store, commit, action, plan, changed or bool(plan.added))


def _outcome(store: Store, commit: Commit, action: Replay, plan: _Plan, changed: bool) -> Outcome:
    old, new = plan.before.contract, plan.after.contract
    repaired = [name for repair in action.fix.repairs for name in fields_changed(repair)]
    name, verb = _names(action)
    scope = listed([target.batch.batch for target in plan.targets], 3)
    request = [action.fix.describe(), "edit the contract" if action.text is not None else ""]
    request += [f"{verb} {scope or action.source}{' onward' * action.onward}"] * action.replay
    outcome = close(
        commit,
        name,
        "; ".join(filter(None, request)),
        changed=changed,
        considered=[target.batch.batch for target in plan.targets],
        contract_version=new.version,
        diff=editing.diff(
            plan.before.text, plan.after.text, store.contracts.path(action.source).name
        ),
        repairs=[repair.describe() for repair in action.fix.repairs],
        consumers=consumers_of(old, new, repaired),
    )
    collisions = sum(v.rows for r in outcome.reports for v in r.violations if v.rule == "key")
    if (old.key, old.key_scope) != (new.key, new.key_scope):
        collisions += landed_collisions(commit.db, new)
    return outcome.model_copy(update={"collisions": collisions})


def _names(action: Replay) -> tuple[str, str]:
    """The action's name in the audit log, and the verb for what it does to batches."""
    if action.accept:
        return "accept", {"join": "accept", "once": "accept once"}.get(
            action.accept, "accept as the new normal"
        )
    if action.fix.repairs:
        return "repair", "replay"
    if action.text is not None or action.fix.edits:
        approves = {edit.op for edit in action.fix.edits} == {"approve"}
        return "approve" if approves else "edit", "replay"
    return "replay", "replay"
