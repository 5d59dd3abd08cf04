"""Recording contract versions, and noticing when a deployed file drops an edit made here."""

from collections.abc import Sequence

from driftdesk.engine.contract import edits as editing
from driftdesk.engine.contract.load import Document
from driftdesk.engine.ledger import commits, contracts, incidents
from driftdesk.engine.ledger.commits import Author, Commit
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.fixes import Edit, Fix
from driftdesk.engine.model.report import Finding
from driftdesk.engine.system import sql
from driftdesk.engine.tables import parquet
from driftdesk.engine.tables import warehouse as tables

REVERTED = "reverted_edit"


class ConcurrentChange(Exception):
    """What was judged outside the lock no longer holds inside it, and must be judged again."""


def current(store: Store, db: sql.Connection, source: str, author: Author) -> Document:
    """The contract file, first recorded as a version if someone has edited it by hand."""
    document = store.contracts.load(source)
    if contracts.head_hash(db, source) != document.hash:
        commit = commits.begin(db, source, Author(actor=author.actor, quiet=author.quiet))
        earlier = contracts.versions(db, source)
        record(commit, document, None)
        _track_dropped(commit, document, _local_edits(earlier))
        commit.finish("contract", f"version {document.contract.version}, as found in its file")
    return document


def publish(
    store: Store, commit: Commit, document: Document, edits: Sequence[Edit], *, keep: bool
) -> None:
    """Record a version made here. Its file is replaced once the transaction has committed."""
    record(commit, document, edits)
    _track_dropped(commit, document, [])
    if keep:
        store.contracts.stage(commit.source, document.text)


def record(commit: Commit, document: Document, edits: Sequence[Edit] | None) -> None:
    contracts.record(commit, document, edits)
    if tables.has_parquet(commit.db, commit.source):
        parquet.define_views(commit.db, commit.source)


def _local_edits(versions: list[contracts.Version]) -> list[Edit]:
    """The edits made here that were still in effect in the last version."""
    if not versions:
        return []
    head = versions[-1].document.contract
    made = [edit for version in versions if not version.undone for edit in version.edits or ()]
    return [edit for edit in made if editing.in_effect(head, edit)]


def _track_dropped(commit: Commit, document: Document, expected: list[Edit]) -> None:
    standing = incidents.standing(commit, REVERTED)
    earlier = standing[1].fix.edits if standing and standing[1].fix else []
    unique = {edit.model_dump_json(): edit for edit in [*earlier, *expected]}
    dropped = [edit for edit in unique.values() if not editing.in_effect(document.contract, edit)]
    if dropped:
        fix = Fix(edits=dropped)
        finding = Finding(
            kind=REVERTED,
            severity="warn",
            message=f"The contract file no longer has what was changed here: {fix.describe()}.",
            action="Apply it again, then carry it into git with `driftdesk contract patch"
            f" {commit.source}`. If it was meant to go, acknowledge this.",
            fix=fix,
        )
        incidents.report(commit, finding, commit.at)
    elif standing:
        incidents.resolve(commit, standing[0])


def local_patch(store: Store, source: str) -> str:
    """What was edited here since the file last came from outside, for `git apply`."""
    with store.query() as db:
        versions = contracts.versions(db, source)
        document = store.contracts.load(source)
    if not versions or versions[-1].hash != document.hash:
        return ""
    deployed = next((v for v in reversed(versions) if v.edits is None), versions[0])
    path = store.contracts.path(source).resolve()
    top = next(
        (folder for folder in path.parents if (folder / ".git").exists()), path.parent.parent
    )
    return editing.diff(deployed.text, document.text, str(path.relative_to(top)))
