"""The health of every source, worst first."""

import json
from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any, Literal, TypeAlias

from pydantic import Field

from driftdesk.engine.contract.load import parse, read_text, text_hash
from driftdesk.engine.contract.model import Owner
from driftdesk.engine.detect.cadence import ARRIVALS, cadence_of
from driftdesk.engine.ledger import incidents
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import ContractError
from driftdesk.engine.model.report import Rows
from driftdesk.engine.model.sections import duration_of
from driftdesk.engine.model.values import Value
from driftdesk.engine.system import sql
from driftdesk.engine.views.masking import mask_finding

Health: TypeAlias = Literal["broken", "held", "overdue", "warn", "ok", "new"]
HEALTHS: tuple[Health, ...] = ("broken", "held", "overdue", "warn", "ok", "new")
_RECENT = 30


class SourceStatus(Value):
    source: str
    health: Health
    problem: str | None = None
    """Why the contract file cannot be used."""
    contract_version: int | None = None
    owner: Owner = Field(default_factory=Owner)
    batches: int = 0
    rows: Rows = Field(default_factory=Rows)
    held_batches: int = 0
    oldest_hold: datetime | None = None
    last_batch: str | None = None
    last_arrival: datetime | None = None
    cadence_seconds: float | None = None
    overdue_at: datetime | None = None
    overdue: bool = False
    volumes: list[int] = Field(default=[])
    """Rows read in the latest batches, oldest first."""
    quarantine_rates: list[float] = Field(default=[])
    incidents: list[Incident] = Field(default=[])
    """Unresolved, worst first."""


def statuses(store: Store, db: sql.Connection, now: datetime) -> list[SourceStatus]:
    totals = {row["source"]: row for row in sql.records(db, _TOTALS)}
    recorded = {
        source: (digest, model)
        for source, digest, model in sql.rows(
            db,
            """SELECT source, arg_max(hash, commit), arg_max(model, commit) FROM ledger.contracts
            GROUP BY source""",
        )
    }
    unresolved: dict[str, list[Incident]] = defaultdict(list)
    for incident in incidents.find(db, "state <> 'resolved'"):
        unresolved[incident.source].append(incident)
    found = [
        _status(
            source,
            *_contract(store, source, recorded.get(source)),
            totals.get(source),
            unresolved[source],
            now,
        )
        for source in {*store.contracts.sources(), *totals}
    ]
    return sorted(found, key=lambda status: (HEALTHS.index(status.health), status.source))


_TOTALS = f"""
SELECT source, count(*) AS batches, sum(read) AS read, sum(landed) AS landed, sum(held) AS held,
    sum(quarantined) AS quarantined, sum(discarded) AS discarded, sum(retracted) AS retracted,
    count_if(status = 'held') AS held_batches,
    min(arrived_at) FILTER (WHERE status = 'held') AS oldest_hold,
    arg_max(batch, (arrived_at, commit)) AS last_batch, max(arrived_at) AS last_arrival,
    -- History that was backfilled today does not make a source overdue today.
    max(CASE WHEN timed THEN arrived_at ELSE greatest(arrived_at, received_at) END) AS last_heard,
    max(epoch_us(arrived_at), {ARRIVALS}) AS arrivals,
    list_reverse(arg_max(read, (arrived_at, commit), {_RECENT})) AS volumes,
    list_reverse(arg_max(quarantined / greatest(read, 1), (arrived_at, commit), {_RECENT}))
        AS quarantine_rates
FROM ledger.batches GROUP BY source
"""


def _contract(
    store: Store, source: str, recorded: tuple[str, str] | None
) -> tuple[dict[str, Any], str | None]:
    """The contract as plain data, and its problem. Only a file that changed is parsed again."""
    known: dict[str, Any] = json.loads(recorded[1]) if recorded else {}
    path = store.contracts.path(source)
    if not path.exists():
        return known | {"retired": True}, None
    try:
        text = read_text(path)
        if recorded and text_hash(text) == recorded[0]:
            return known, None
        document = parse(text, str(path))
        store.contracts.refuse_other_source(source, document)
    except ContractError as error:
        return known, str(error)
    return document.contract.model_dump(exclude_defaults=True), None


def _status(
    source: str,
    contract: dict[str, Any],
    problem: str | None,
    totals: dict[str, Any] | None,
    unresolved: list[Incident],
    now: datetime,
) -> SourceStatus:
    sensitive = {
        name
        for field, spec in contract.get("fields", {}).items()
        if spec.get("sensitive")
        for name in (field, *spec.get("aliases", ()))
    }
    facts: dict[str, Any] = {
        "source": source,
        "problem": problem,
        "contract_version": contract.get("version", 1) if contract else None,
        "owner": contract.get("owner", {}),
        "incidents": [masked(incident, sensitive) for incident in unresolved],
    }
    if totals:
        facts |= totals | {"rows": totals}
        declared = duration_of(contract["cadence"]) if "cadence" in contract else None
        start = datetime.min
        arrivals = [
            start + timedelta(microseconds=t - totals["arrivals"][-1]) for t in totals["arrivals"]
        ]
        if not contract.get("retired") and (cadence := cadence_of(declared, arrivals)):
            due = totals["last_heard"] + cadence.allowed
            facts |= {"cadence_seconds": cadence.every.total_seconds()}
            facts |= {"overdue_at": due, "overdue": now > due}
    # Such as a file in the inbox that cannot be read, for which no batch is held.
    stuck = any(
        each.severity == "critical" and each.finding.kind == "unloaded_file" for each in unresolved
    )
    signs = (
        problem or stuck,
        facts.get("held_batches"),
        facts.get("overdue"),
        unresolved,
        totals,
        True,
    )
    return SourceStatus(
        health=next(h for h, sign in zip(HEALTHS, signs, strict=True) if sign), **facts
    )


def masked(incident: Incident, sensitive: set[str]) -> Incident:
    if not sensitive:
        return incident
    return incident.model_copy(update={"finding": mask_finding(incident.finding, sensitive)})
