"""Starting a source: drafting its contract, and keeping the samples as its first history."""

from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime

from driftdesk.engine.contract import edits as editing
from driftdesk.engine.contract.load import Document, parse
from driftdesk.engine.detect.diagnose import remember
from driftdesk.engine.detect.inputs import HISTORY, Observed
from driftdesk.engine.draft.draft import draft_contract
from driftdesk.engine.gate.run import Gate, validate
from driftdesk.engine.inputs.delivery import Data, receive, time_in_name
from driftdesk.engine.ledger import commits, contracts, history
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import ContractError, InputError
from driftdesk.engine.model.wording import counted
from driftdesk.engine.pipeline import versions
from driftdesk.engine.pipeline.analyse import Progress
from driftdesk.engine.pipeline.ingest import newest_event


def infer(
    store: Store,
    source: str,
    samples: Sequence[Data],
    author: Author,
    *,
    overwrite: bool = False,
    keep: bool = True,
    on_progress: Progress | None = None,
) -> Document:
    if keep:
        _refuse_overwrite(store, source, overwrite)
    if not samples:
        raise InputError("Give at least one sample file.")
    file = str(store.contracts.path(source))
    with store.session() as db, ExitStack() as held:
        deliveries = [held.enter_context(receive(sample, None)) for sample in samples]
        parts = [part for delivery in deliveries for part in delivery.parts]
        document = parse(draft_contract(db, source, parts, store.settings.limits), file)
        if not keep:
            return document
        contract, seen = document.contract, {}
        for done, delivery in enumerate(recent := deliveries[-HISTORY:], 1):
            judged = validate(db, Gate(contract, limits=store.settings.limits), delivery.parts)
            assert judged.measured is not None
            profile, sample = judged.measured.profile, judged.measured.sample
            at = time_in_name(delivery.name or "") or newest_event(contract, profile)
            observed = Observed(
                contract,
                at or datetime.now(UTC),
                judged.layouts[0],
                profile,
                sample,
                [],
                timed=False,
            )
            seen[delivery.hash] = observed, remember(observed)
            if on_progress:
                on_progress(done / len(recent))
        with store.writing(db):
            _refuse_overwrite(store, source, overwrite)
            if earlier := contracts.versions(db, source):
                document = editing.next_version(earlier[-1].document, document.text, file)
            commit = commits.begin(db, source, author)
            versions.record(commit, document, None)
            store.contracts.stage(source, document.text)
            for digest, (observed, evidence) in seen.items():
                history.add_sample(commit, digest, observed, evidence)
            drafted = (
                f"version {document.contract.version}, drafted from {counted(len(parts), 'file')}"
            )
            commit.finish("infer", drafted)
    return document


def _refuse_overwrite(store: Store, source: str, overwrite: bool) -> None:
    if (path := store.contracts.path(source)).exists() and not overwrite:
        raise ContractError(
            f"{path} already exists. Use --force to replace it, or --dry-run to see the draft."
        )
