"""Whom an incident reaches: the contract's consumers, and what dbt builds on the source."""

import logging
from contextlib import suppress
from functools import cache
from pathlib import Path

from driftdesk.engine.exchange import dbt_manifest
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import ContractError, DriftdeskError


def with_consumers(store: Store, incident: Incident, *, declared: bool = True) -> Incident:
    """Add to an incident the consumers that it reaches.

    Pass `declared=False` if the contract is known to declare none, which spares parsing it.
    """
    # Rows that are held or in quarantine are missing for every reader, whatever its fields.
    whole = incident.held or incident.quarantined
    fields = [] if whole else [*incident.finding.fields, *incident.finding.also]
    found = []
    with suppress(ContractError):
        if declared:
            contract = store.contracts.load(incident.source).contract
            found = [who for field in fields for who in contract.consumers_of(field)]
            found = found if fields else list(contract.consumers)
    if manifest := store.settings.dbt_manifest:
        try:
            path = store.root / Path(manifest).expanduser()
            found += dbt_manifest.reached(path, incident.source, fields)
        except DriftdeskError as error:  # It must not hide the incident.
            _warn_once(str(error))
    return incident.but(consumers=list(dict.fromkeys(found)))


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("driftdesk").warning(message)
