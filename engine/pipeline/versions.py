"""Recording contract versions, and noticing when a deployed file drops an edit made here."""

from collections.abc import Sequence

from driftdesk.engine.contract import edits as editing
from driftdesk.engine.contract.load import Document, refuse_idle_checks
from driftdesk.engine.ledger import commits, contracts, incidents
from driftdesk.engine.ledger.commits import Author, Commit
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Edit, Fix
from driftdesk.engine.pipeline.incidents import update_collisions
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import tables_of

REVERTED = "reverted_edit"


def current(store: Store, db: sql.Connection, source: str, author: Author) -> Document:
    """The contract file, first recorded as a version if someone has edited it by hand."""
    document = store.contracts.load(source)
    if contracts.head_hash(db, source) != document.hash:
        refuse_idle_checks(document, store.contracts.path(source))
        commit = commits.begin(db, source, Author(actor=author.actor, quiet=author.quiet))
        earlier = contracts.versions(db, source)
        record(commit, document, None)
        _track_dropped(commit, document, _local_edits(earlier))
        if commit.rekeyed:
            update_collisions(commit)
        commit.finish("contract", f"version {document.contract.version}, as found in its file")
    return document


def publish(commit: Commit, document: Document, edits: Sequence[Edit]) -> None:
    """Record a version made here. Its file is replaced once the transaction has committed."""
    record(commit, document, edits)
    _track_dropped(commit, document, [])
    commit.contract_text = document.text


def record(commit: Commit, document: Document, edits: Sequence[Edit] | None) -> None:
    earlier = list(contracts.models(commit.db, commit.source).values())
    contracts.record(commit, document, edits)
    tables_of(commit.db, commit.source).follow(earlier, document.contract)
    commit.rekeyed = any(old.key_settings != document.contract.key_settings for old in earlier[-1:])


def _local_edits(versions: list[contracts.Version]) -> list[Edit]:
    """The edits made here that were still in effect in the last version."""
    if not versions:
        return []
    head = versions[-1].document.contract
    made = [edit for version in versions if not version.undone for edit in version.edits or ()]
    return [edit for edit in made if editing.in_effect(head, edit)]


def _track_dropped(commit: Commit, document: Document, expected: list[Edit]) -> None:
    known = incidents.without_batch(commit, REVERTED)
    earlier = known.finding.fix.edits if known and known.finding.fix else []
    unique = {edit.model_dump_json(): edit for edit in [*earlier, *expected]}
    dropped = [edit for edit in unique.values() if not editing.in_effect(document.contract, edit)]
    if dropped:
        fix = Fix(edits=dropped)
        cause = catalogue.operations.reverted_edits(commit.source, fix)
        finding = catalogue.finding(cause, REVERTED, "warn", fix=fix)
        incidents.report(commit, known, finding, commit.at)
    elif known:
        incidents.resolve(commit, known)
