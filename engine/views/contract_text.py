"""A contract's text as it may be shown."""

from driftdesk.engine.contract.edits import without_secrets
from driftdesk.engine.contract.load import parse
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.views.masking import is_sensitive, sensitive_fields


def masked_texts(store: Store, source: str, texts: list[str]) -> list[str]:
    """Versions of the source's contract, without the values that any lists for a field that is
    sensitive now."""
    if not (sensitive := sensitive_fields(store, source)):
        return texts
    versions = []
    for contract in (parse(text, source).contract for text in texts):
        marked = {
            name: spec.model_copy(
                update={"sensitive": spec.sensitive or is_sensitive(name, sensitive)}
            )
            for name, spec in contract.fields.items()
        }
        versions.append(contract.model_copy(update={"fields": marked}))
    return [without_secrets(text, *versions) for text in texts]
