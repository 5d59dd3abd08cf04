"""The contract edits made in a workspace, as a patch to carry into git."""

from driftdesk.engine.contract import edits as editing
from driftdesk.engine.ledger import contracts
from driftdesk.engine.ledger.store import Store


def local_patch(store: Store, source: str) -> str:
    """Write the edits made here since the file last came from outside, for `git apply`."""
    with store.query() as db:
        versions = contracts.versions(db, source)
        document = store.contracts.load(source)
    if not versions or versions[-1].hash != document.hash:
        return ""
    deployed = next(
        (version for version in reversed(versions) if version.edits is None), versions[0]
    )
    path = store.contracts.path(source).resolve()
    top = next(
        (folder for folder in path.parents if (folder / ".git").exists()), path.parent.parent
    )
    return editing.diff(deployed.text, document.text, str(path.relative_to(top)))
