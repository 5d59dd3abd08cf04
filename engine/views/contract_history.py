"""Every version of a source's contract, as it may be shown."""

from collections.abc import Set
from dataclasses import dataclass

from driftdesk.engine.contract.edits import diff, without_secrets
from driftdesk.engine.contract.load import recorded
from driftdesk.engine.ledger.contracts import Version
from driftdesk.engine.ledger.repairs import RecordedRepair
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import ContractError
from driftdesk.engine.model.fixes import Fix
from driftdesk.engine.views import lookup
from driftdesk.engine.views.masking import is_sensitive, mask_text, sensitive_fields


@dataclass(frozen=True)
class Revision:
    """One version of a contract, with its sensitive values hidden."""

    text: str
    text_before: str | None
    """None for the first revision."""
    version: Version | None
    """None for a file that no load or action has recorded yet."""
    change: str
    """The edits that made it, in words."""

    @property
    def diff(self) -> str:
        return diff(self.text_before or "", self.text, "")


@dataclass(frozen=True)
class ContractHistory:
    revisions: list[Revision]
    """Newest first."""
    repairs: list[RecordedRepair]
    problem: str | None
    """Why the contract file cannot be used."""


def contract_history(store: Store, source: str) -> ContractHistory:
    """List the recorded versions, and the file as it is now if that differs from the last."""
    known = lookup.contract_versions(store, source)
    versions: list[Version | None] = list(known)
    texts, problem = [version.text for version in known], None
    try:
        current = store.contracts.load(source).text
        if not texts or current != texts[-1]:
            versions.append(None)
            texts.append(current)
    except ContractError as error:
        problem = str(error)
    sensitive = sensitive_fields(store, source)
    revisions: list[Revision] = []
    for version, text in zip(versions, _masked_texts(source, texts, sensitive), strict=True):
        change = Fix(edits=version.edits or []).describe() if version else ""
        before = revisions[-1].text if revisions else None
        revisions.append(Revision(text, before, version, mask_text(change, sensitive)))
    return ContractHistory(revisions[::-1], lookup.repairs_of(store, source), problem)


def _masked_texts(source: str, texts: list[str], sensitive: Set[str]) -> list[str]:
    """Hide the values of each field that is sensitive now, even in versions from before it was."""
    if not sensitive:
        return texts
    versions = []
    for contract in (recorded(text).contract for text in texts):
        marked = {
            name: spec.model_copy(
                update={"sensitive": spec.sensitive or is_sensitive(name, sensitive)}
            )
            for name, spec in contract.fields.items()
        }
        versions.append(contract.model_copy(update={"fields": marked}))
    return [without_secrets(text, *versions) for text in texts]
