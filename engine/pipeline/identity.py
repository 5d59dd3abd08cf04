"""Acting on the evidence: skip a retry, place a correction, or ask whether to add or replace."""

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.ledger import batches, reports
from driftdesk.engine.ledger.batches import QUESTION, Batch, Question
from driftdesk.engine.model.report import LIVE, Report, Rows
from driftdesk.engine.pipeline.evidence import Case, weigh
from driftdesk.engine.system import sql

FOLLOWS = "follows"
"""In a batch's context, the batches whose rows it may repeat."""


class AlreadyLoaded(Exception):
    """A delivery repeats an earlier one, and is skipped with this report."""

    def __init__(self, report: Report) -> None:
        self.report = report


def identify(case: Case, *, keeps_its_time: bool) -> Batch:
    """Return the new batch with what it corrects or must ask. Raises AlreadyLoaded for a retry."""
    db, batch, found = case.db, case.batch, weigh(case)
    is_open = not found or found[0].verdict == "ask"
    if is_open and not case.overlaps and (others := case.may_repeat):
        batch = batch.but(context=batch.context | {FOLLOWS: [old.batch for old in others]})
    if not found:
        return batch
    evidence, old = found
    if evidence.verdict == "skip":
        raise AlreadyLoaded(skip_report(db, old, batch.name))
    if evidence.verdict == "replace":
        batch = _in_place_of(db, batch, old, keeps_its_time)
        # To correct a batch that waits for an answer is no answer.
        if not (old.is_asking and old.question):
            return batch
        doubt, about = old.question.doubt, old.question.batch
    else:
        assert evidence.doubt is not None
        doubt, about = evidence.doubt, old.batch
    question = Question(
        doubt=doubt,
        batch=about,
        replaces=batch.replaces,
        arrived_at=batch.arrived_at,
        timed=batch.timed,
        period=batch.period,
        keeps_its_time=keeps_its_time,
    )
    batch = batch.but(context=batch.context | {QUESTION: question.model_dump(mode="json")})
    return answered(db, batch, case.contract)


def answered(db: sql.Connection, batch: Batch, contract: Contract) -> Batch:
    """Make a batch that asked replace the earlier one if the contract says so, and else not."""
    if not (question := batch.question) or batch.status != "held" or batch.baseline_policy:
        return batch
    batch = batch.unanswered
    replaces = contract.redelivery == "replace" and question.contract_can_replace
    if replaces and (old := rival_of(db, batch)):
        return replacing(db, batch, old)
    return batch


def replacing(db: sql.Connection, batch: Batch, old: Batch) -> Batch:
    """Answer a batch's question with "replace"."""
    assert batch.question is not None
    return _in_place_of(db, batch.unanswered, old, batch.question.keeps_its_time)


def rival_of(db: sql.Connection, batch: Batch) -> Batch | None:
    """Return the batch that it asked about, or its correction, unless neither is live any more."""
    if not batch.question:
        return None
    family = batches.family(db, batches.get(db, batch.question.batch))
    live = [old for old in family if old.status in LIVE and old.batch != batch.batch]
    return max(live, key=lambda old: (old.status == "landed", old.commit), default=None)


def _in_place_of(db: sql.Connection, batch: Batch, old: Batch, keeps_its_time: bool) -> Batch:
    """A correction of Monday's batch is not newer than Tuesday's, whenever it comes."""
    # Its own name may have the date on which it was corrected, and not the one that it is for.
    batch = batch.but(replaces=old.batch, period=old.period)
    if keeps_its_time or not batch.timed:
        return batch
    family = {batch.batch, *(other.batch for other in batches.replaced_by(db, batch))}
    newest = batches.find(db, source=batch.source, status=LIVE, last=len(family) + 1)
    overtaken = any(b.arrived_at > old.arrived_at and b.batch not in family for b in newest)
    return batch.but(arrived_at=old.arrived_at, timed=False) if overtaken else batch


def skip_report(db: sql.Connection, earlier: Batch, name: str | None) -> Report:
    return as_skipped(reports.of(db, earlier), earlier, name)


def as_skipped(report: Report, earlier: Batch, name: str | None) -> Report:
    return report.model_copy(
        update={
            "status": "skipped",
            "file": name,
            "rows": Rows(),
            # A retry must not look like a success while the first try is still held.
            "findings": report.findings if earlier.status == "held" else [],
            "violations": [],
            "metrics": [],
        }
    )
