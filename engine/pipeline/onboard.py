"""Starting a source: drafting its contract, and keeping the samples as its first history."""

from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

from driftdesk.engine.contract import edits as editing
from driftdesk.engine.contract.load import Document, parse
from driftdesk.engine.detect.diagnose import remember
from driftdesk.engine.detect.inputs import HISTORY
from driftdesk.engine.draft.draft import draft_contract
from driftdesk.engine.draft.layout import Hints
from driftdesk.engine.draft.trial import trial_notes
from driftdesk.engine.gate.run import Gate, validate
from driftdesk.engine.inputs.protocol import Delivery, Input, no_position
from driftdesk.engine.ledger import commits, contracts, history
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import ContractError, InputError
from driftdesk.engine.model.times import time_in_name
from driftdesk.engine.model.wording import counted
from driftdesk.engine.pipeline import versions
from driftdesk.engine.pipeline.analyse import newest_event, observe
from driftdesk.engine.pipeline.plan import Options
from driftdesk.engine.pipeline.receive import receive_sample


@dataclass(frozen=True)
class Drafted:
    document: Document
    decisions: list[str]
    """What was decided about the layout and the fields, and what could not be."""
    problems: list[str]
    """What the draft does to its own samples, other than land them."""


def infer(
    store: Store,
    source: str,
    samples: Input[Delivery],
    hints: Hints,
    options: Options,
    *,
    overwrite: bool = False,
) -> Drafted:
    """Draft the source's contract, and keep the last samples to stand in for its history."""
    dry_run, on_progress = options.dry_run, options.on_progress
    if not dry_run:
        _refuse_overwrite(store, source, overwrite)
    file = str(store.contracts.path(source))
    with store.session() as db, ExitStack() as stack:
        received = []
        for delivery in stack.enter_context(closing(samples.poll(no_position))):
            if isinstance(delivery, Delivery):
                received.append(stack.enter_context(receive_sample(source, delivery, store.root)))
        if not received:
            raise InputError("Give at least one sample file.")
        parts = [part for sample in received for part in sample.parts]
        draft = draft_contract(db, source, parts, store.settings.limits, hints)
        document = parse(draft.text, file)
        contract, seen, problems = document.contract, {}, []
        gate = Gate(contract, limits=store.settings.limits)
        for done, sample in enumerate(received, 1):
            remembered = not dry_run and done > len(received) - HISTORY
            result = validate(db, gate, sample.parts, profiled=remembered)
            problems += trial_notes(db, contract, sample.parts, result)
            if remembered:
                at = time_in_name(sample.batch.name or "") or newest_event(contract, result)
                observed = observe(db, contract, result, at or sample.batch.received_at)
                seen[sample.batch.hash] = observed, remember(observed)
            if on_progress:
                on_progress(done / len(received))
        if dry_run:
            return Drafted(document, draft.notes, problems)
        with store.writing(db):
            _refuse_overwrite(store, source, overwrite)
            if hints.sensitive and contracts.head_hash(db, source):
                # A mark that only the file has must outlast it, even if the draft lacks its field.
                with suppress(ContractError):
                    versions.current(store, db, source, options.author)
            if earlier := contracts.versions(db, source):
                document = editing.next_version(earlier[-1].document, document.text, file)
            commit = commits.begin(db, source, options.author)
            versions.record(commit, document, None)
            store.contracts.stage(source, document.text)
            for digest, (observed, evidence) in seen.items():
                history.add_sample(commit, digest, observed, evidence)
            drafted = (
                f"version {document.contract.version}, drafted from {counted(len(parts), 'file')}"
            )
            commit.finish("infer", drafted)
    return Drafted(document, draft.notes, problems)


def _refuse_overwrite(store: Store, source: str, overwrite: bool) -> None:
    if (path := store.contracts.path(source)).exists() and not overwrite:
        raise ContractError(
            f"{path} already exists. Use --force to replace it, or --dry-run to see the draft."
        )
