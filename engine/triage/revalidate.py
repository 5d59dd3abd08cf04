"""What the actions that read rows again have in common: a plan, and carrying it out.

Rows are read from the archive and validated by the same gate as at ingest, outside the lock.
Inside it, the plan is confirmed to be current, and committed in order of arrival.
"""

from dataclasses import dataclass, field

from driftdesk.engine.contract import edits as editing
from driftdesk.engine.contract.load import Document
from driftdesk.engine.detect.inputs import EarlierBatch, trimmed
from driftdesk.engine.gate.repairs import fields_changed
from driftdesk.engine.gate.run import Gate, validate
from driftdesk.engine.ledger import batches, contracts, moves, repairs, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.repairs import RecordedRepair
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome
from driftdesk.engine.model.errors import ConcurrentChange, DriftdeskError
from driftdesk.engine.model.fixes import Edit, Repair
from driftdesk.engine.model.report import LIVE, BaselinePolicy
from driftdesk.engine.model.values import Progress
from driftdesk.engine.model.wording import listed
from driftdesk.engine.pipeline import versions
from driftdesk.engine.pipeline.analyse import Validated, analyse
from driftdesk.engine.pipeline.commit import Origins, commit_again
from driftdesk.engine.pipeline.decide import decide
from driftdesk.engine.pipeline.executor import LocalOutput
from driftdesk.engine.pipeline.keys import landed_collisions
from driftdesk.engine.system import sql
from driftdesk.engine.tables.columns import columns_after
from driftdesk.engine.tables.rows import landing
from driftdesk.engine.triage.outcome import close, consumers_of


@dataclass(frozen=True)
class Target:
    """The rows of one batch to validate again."""

    batch: Batch
    origins: Origins
    repairs: dict[int, Repair]
    history: list[EarlierBatch] | None
    """None where only quarantined rows of a landed batch are read, so that no detector runs."""


@dataclass
class Plan:
    action: str
    """Its name in the audit log."""
    before: Document
    after: Document
    known: list[RecordedRepair]
    request: list[str] = field(default_factory=list)
    """What was asked for, in words."""
    edits: list[Edit] = field(default_factory=list)
    added: list[RecordedRepair] = field(default_factory=list)
    accept: BaselinePolicy | None = None
    targets: list[Target] = field(default_factory=list)

    @property
    def scope(self) -> str:
        names = [target.batch.batch for target in self.targets]
        return listed(names, 3) or self.before.contract.source


def new_plan(store: Store, db: sql.Connection, action: str, source: str) -> Plan:
    document = store.contracts.load(source)
    return Plan(action, document, document, repairs.recorded(db, source))


def named_batches(db: sql.Connection, source: str, names: list[str]) -> list[Batch]:
    """In order of arrival."""
    found = {batch.batch: batch for name in names if (batch := batches.get(db, name, source))}
    for batch in found.values():
        if batch.status not in LIVE:
            raise DriftdeskError(
                f"{batch.batch} is {batch.status}. To bring it back:"
                f" driftdesk undo {batch.reported_in}"
            )
    return sorted(found.values(), key=lambda batch: (batch.arrived_at, batch.commit))


def add_waiting(
    store: Store, db: sql.Connection, plan: Plan, batch: Batch, rows: moves.RowNumbers
) -> None:
    """Plan for all of a held batch, or for these quarantined rows of a landed one."""
    if batch.status == "held":
        add_whole(store, db, plan, batch, {})
    else:
        applying = repairs.applying(plan.known, batch, reports.record(db, batch).repairs)
        plan.targets.append(Target(batch, {"quarantined": rows}, applying, None))


def add_whole(store: Store, db: sql.Connection, plan: Plan, batch: Batch, more: Origins) -> None:
    """Plan for all of a batch's rows that have not been given up, and for `more`."""
    now, kept = moves.states(db, batch.batch), {name.lower() for name in plan.after.contract.fields}
    for name in columns_after(contracts.models(db, batch.source).values()):
        filled = f"_batch = {sql.literal(batch.batch)} AND {sql.ident(name)} IS NOT NULL"
        if name.lower() not in kept and sql.exists(
            db, f"{landing(db, batch.source)} WHERE {filled}"
        ):
            raise DriftdeskError(
                f"{batch.batch} has landed values of {name}, which has left the contract, and"
                " reading its rows again would empty them. Put the field back as an optional one."
            )
    landed_with = reports.record(db, batch).repairs if batch.status == "landed" else {}
    applying = repairs.applying(plan.known + plan.added, batch, landed_with)
    origins = {state: now.rows_in(state) for state in moves.OPEN} | more
    plan.targets.append(Target(batch, origins, applying, store.history.before(db, batch)))


def validate_again(
    store: Store, db: sql.Connection, plan: Plan, on_progress: Progress | None
) -> list[Validated]:
    done: list[Validated] = []
    for target in plan.targets:
        batch, parts = target.batch, store.parts(target.batch)
        gate = Gate(plan.after.contract, list(target.repairs.values()), store.settings.limits)
        rows = moves.union(target.origins.values())
        only = None if len(rows) == batch.rows.read else rows
        result = validate(db, gate, parts, only=only, profiled=target.history is not None)
        validated = Validated(batch, plan.after, target.repairs, LocalOutput(gate, parts, result))
        if target.history is not None:
            # The batches before this one will have landed by its turn, unless they are held.
            again = {each.batch.batch for each in done if each.analysis}
            history = [past for past in target.history if past.batch not in again]
            history += [past for each in done if not plan.accept and (past := _if_it_lands(each))]
            validated = analyse(db, validated, trimmed(history, batch.arrived_at))
        done.append(validated)
        if on_progress:
            on_progress(len(done) / len(plan.targets))
    return done


def _if_it_lands(validated: Validated) -> EarlierBatch | None:
    if not validated.analysis:
        return None
    batch, seen, diagnosis = (
        validated.batch,
        validated.analysis.observed,
        validated.analysis.diagnosis,
    )
    allowed = validated.contract.halt_share * seen.profile.rows
    if any(v.rows > allowed for v in seen.violations) or any(f.holds for f in diagnosis.findings):
        return None
    return EarlierBatch(
        *(batch.batch, batch.arrived_at, batch.timed, seen.layout),
        *(seen.profile, diagnosis.evidence, diagnosis.findings, None),
    )


def carry_out(store: Store, commit: Commit, plan: Plan, validated: list[Validated]) -> Outcome:
    db, source, old, new = commit.db, commit.source, plan.before.contract, plan.after.contract
    planned = [target.batch for target in plan.targets]
    if (
        contracts.head_hash(db, source) != plan.before.hash
        or repairs.recorded(db, source) != plan.known
        or batches.find(db, batch=[batch.batch for batch in planned]) != planned
    ):
        raise ConcurrentChange
    if changed := plan.after.hash != plan.before.hash:
        versions.publish(commit, plan.after, plan.edits)
    for repair in plan.added:
        repairs.add(commit, repair)
    for target, each in zip(plan.targets, validated, strict=True):
        if batches.get(db, target.batch.batch).status != "retracted":  # By its replacement.
            changed |= commit_again(commit, each, decide(db, each, plan.accept), target.origins)
    steps = list(dict.fromkeys(each.repair for each in plan.added))
    outcome = close(
        commit,
        plan.action,
        "; ".join(plan.request),
        changed=changed or bool(plan.added),
        considered=[batch.batch for batch in planned],
        contract_version=new.version,
        diff=editing.diff(plan.before.text, plan.after.text, store.contracts.path(source).name),
        repairs=[step.describe() for step in steps],
        consumers=consumers_of(old, new, [n for step in steps for n in fields_changed(step)]),
    )
    collisions = sum(v.rows for r in outcome.reports for v in r.violations if v.rule == "key")
    if (old.key, old.key_scope) != (new.key, new.key_scope):
        collisions += landed_collisions(db, new)
    return outcome.but(collisions=collisions)
