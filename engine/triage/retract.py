"""Retract: take a batch out of landing. Its rows are kept, and undo restores them."""

from driftdesk.engine.ledger import batches, contracts
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome, Retract
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.pipeline.apply import apply
from driftdesk.engine.pipeline.outcome import close
from driftdesk.engine.pipeline.placing import give_up_batch
from driftdesk.engine.pipeline.settle import settle


def retract(store: Store, commit: Commit, action: Retract) -> Outcome:
    db, batch = commit.db, batches.get(commit.db, action.batch)
    if batch.status == "held":
        raise DriftdeskError(
            f"{batch.batch} is held, so nothing of it has landed. Discard it instead."
        )
    if changed := batch.status == "landed":
        apply(commit, [give_up_batch(db, batch, "retracted")])
        settle(store, commit)
    request, contract = f"retract {batch.batch}", contracts.head(db, batch.source)
    assert contract is not None
    return close(commit, "retract", request, changed=changed, consumers=list(contract.consumers))
