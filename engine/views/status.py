"""The health of every source, worst first."""

import json
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

from pydantic import Field

from driftdesk.engine.contract.load import load, read_text, text_hash
from driftdesk.engine.contract.model import Owner
from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.schedule import BatchTimes
from driftdesk.engine.ledger import blockages, contracts, incidents, monitors, positions, repairs
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.repairs import RecordedRepair
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.ledger.totals import by_source, samples, times, unevaluated_checks
from driftdesk.engine.model.errors import ContractError
from driftdesk.engine.model.kafka import Lag
from driftdesk.engine.model.publication import Publication
from driftdesk.engine.model.report import LOST_MESSAGES, STUCK, Rows
from driftdesk.engine.model.values import Value
from driftdesk.engine.model.wording import counted
from driftdesk.engine.pipeline.timeliness import Timeliness, timeliness_of
from driftdesk.engine.system import sql
from driftdesk.engine.views.consumers import with_consumers
from driftdesk.engine.views.masking import mask_incident, mask_repair, sensitive_fields
from driftdesk.engine.views.publications import publications_in

Health: TypeAlias = Literal["broken", "held", "critical", "overdue", "warn", "ok", "new"]
HEALTHS: tuple[Health, ...] = ("broken", "held", "critical", "overdue", "warn", "ok", "new")


class SourceStatus(Value):
    """One source's health, totals and unresolved incidents."""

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
    """Whether a batch is late, or the source is `stale`."""
    stale: bool = False
    """Whether its newest event is older than the contract's `freshness` allows."""
    learning: bool = False
    """Whether it has too little history for any but gross drift to stand out."""
    unchecked: list[str] = Field(default=[])
    """In words, what cannot be checked yet, and so what `health` says nothing of."""
    volumes: list[int] = Field(default=[])
    """Rows read in the latest batches, oldest first."""
    quarantine_rates: list[float] = Field(default=[])
    incidents: list[Incident] = Field(default=[])
    """Unresolved, worst first."""
    monitored: bool = False
    """Whether its rows are in a table of the team's own, where no batch can be held."""
    onward_repairs: list[RecordedRepair] = Field(default=[])
    """The repairs that every new batch gets."""
    waiting_sql: list[str] = Field(default=[])
    """The files in the workspace with fixes for its table that nobody has run or deleted."""
    published: list[Publication] = Field(default=[])
    lag: list[Lag] = Field(default=[])
    """For each topic that it reads."""
    blocked: str | None = None
    """About a client that stopped a load, until the ledger is free to take its incident."""

    @property
    def troubled(self) -> bool:
        return self.health not in ("ok", "new") or bool(self.waiting_sql)

    def snoozed_at(self, moment: datetime) -> bool:
        """Tell whether all of its trouble is in incidents that are snoozed."""
        if self.problem or self.blocked or self.waiting_sql or not self.incidents:
            return False
        return all(incident.snoozed_at(moment) for incident in self.incidents)


def statuses(store: Store, now: datetime | None = None) -> list[SourceStatus]:
    with store.query() as db:
        return statuses_in(store, db, now or datetime.now(UTC))


def statuses_in(store: Store, db: sql.Connection, now: datetime) -> list[SourceStatus]:
    """Work out every source's status on an open connection, worst first."""
    totals, recorded = by_source(db), contracts.heads(db)
    unresolved: dict[str, list[Incident]] = defaultdict(list)
    for incident in incidents.find(db):
        unresolved[incident.source].append(incident)
    found, copies, blocked = [], publications_in(store, db), blockages.find(store.root)
    timed, sampled, blind = times(db, totals), samples(db), unevaluated_checks(db)
    monitored, repairing = monitors.every(db), repairs.sources_with_onward(db)
    lags = positions.lags(db)
    for source in {*store.contracts.sources(), *totals}:
        contract, problem = _contract(store, source, recorded.get(source))
        # Parsing every contract would slow a workspace of many sources.
        masking = (unresolved[source] or source in repairing) and (
            '"sensitive": true' in json.dumps(contract, default=str)
            or contracts.with_sensitive_fields(db, source)
        )
        sensitive = sensitive_fields(store, source, db) if masking else set()
        shown = [mask_incident(incident, sensitive) for incident in unresolved[source]]
        shown = [
            with_consumers(store, incident, declared="consumers" in contract) for incident in shown
        ]
        timeliness = timeliness_of(db, source, contract, timed[source])
        status = _status(source, contract, problem, totals.get(source), timeliness, shown, now)
        if source in totals and not contract.get("retired"):
            known = totals[source]["landed_batches"] + sampled.get(source, 0)
            status = _with_unchecked(status, contract, known, timed[source], blind[source])
        if source in monitored:
            status = _with_waiting_sql(store, db, status).but(monitored=True)
        if source in repairing:
            onward = [
                known.but(repair=mask_repair(known.repair, sensitive))
                for known in repairs.recorded(db, source)
                if known.onward and not known.stopped
            ]
            status = status.but(onward_repairs=onward)
        if source in lags:
            status = status.but(lag=lags[source])
        if source in copies:
            status = status.but(published=list(copies[source].values()))
        if source in blocked and not blocked[source].recorded:
            status = status.but(health="broken", blocked=blocked[source].alert.diagnosis)
        found.append(status)
    return sorted(found, key=lambda status: (HEALTHS.index(status.health), status.source))


def timeliness_in(
    store: Store, db: sql.Connection, wanted: Callable[[str], bool]
) -> dict[str, Timeliness]:
    """Work out the deadlines of these sources, by their contract files as they are now."""
    recorded = contracts.heads(db)
    return {
        source: timeliness_of(db, source, _contract(store, source, recorded[source])[0], batches)
        for source, batches in times(db, filter(wanted, recorded)).items()
    }


def _with_waiting_sql(store: Store, db: sql.Connection, status: SourceStatus) -> SourceStatus:
    """Add the SQL that is still to be run. Deleting its file is how a person decides against it."""
    saved = monitors.pending_sql(db, status.source)
    waiting = [file for file in saved if (store.root / file).exists()]
    unresolved = [
        incident if incident.waiting_for in waiting else incident.but(waiting_for=None)
        for incident in status.incidents
    ]
    return status.but(waiting_sql=waiting, incidents=unresolved)


def _with_unchecked(
    status: SourceStatus,
    contract: dict[str, Any],
    known: int,
    batches: list[BatchTimes],
    unevaluated: dict[str, bool],
) -> SourceStatus:
    """Add what is still being learned. `known` counts the batches and samples to learn from."""
    unchecked = []
    if (to_learn := thresholds.LEARNING_BATCHES - known) > 0:
        unchecked.append(f"small changes, for {counted(to_learn, 'more batch', 'more batches')}")
    if status.cadence_seconds is None:
        unchecked.append("whether a batch is overdue, until a cadence is learned or declared")
    learns_age = contract.get("event_time") and not contract.get("freshness")
    # A part of a table has no arrival to learn an age from, and is overdue by its period instead.
    if learns_age and sum(b.timed or b.unprompted for b in batches) < thresholds.RHYTHM_BATCHES:
        unchecked.append("the age of its events, until it is learned or `freshness` is declared")
    # A check that missed only a few rows has run. One that waits for history has not.
    waiting = contract.get("late_arrivals", ())
    unchecked += [f"the check {n}" for n, failed in unevaluated.items() if failed or n in waiting]
    return status.but(learning=to_learn > 0, unchecked=unchecked)


def _contract(
    store: Store, source: str, recorded: tuple[str, str] | None
) -> tuple[dict[str, Any], str | None]:
    """Return a contract as plain data, and its problem. Only a changed file is parsed."""
    known: dict[str, Any] = json.loads(recorded[1]) if recorded else {}
    path = store.contracts.path(source)
    if not path.exists():
        return known | {"retired": True}, None
    try:
        text = read_text(path)
        if recorded and text_hash(text) == recorded[0]:
            return known, None
        document = load(path)
        store.contracts.refuse_other_source(source, document)
    except ContractError as error:
        return known, str(error)
    return document.contract.model_dump(exclude_defaults=True), None


def _status(
    source: str,
    contract: dict[str, Any],
    problem: str | None,
    totals: dict[str, Any] | None,
    timeliness: Timeliness,
    unresolved: list[Incident],
    now: datetime,
) -> SourceStatus:
    facts: dict[str, Any] = {
        "source": source,
        "problem": problem,
        "contract_version": contract.get("version", 1) if contract else None,
        "owner": contract.get("owner", {}),
        "incidents": unresolved,
    }
    if totals:
        facts |= totals | {"rows": totals}
    if deadlines := timeliness.deadlines:
        facts |= {"overdue_at": min(due.at for due in deadlines)}
        facts |= {"overdue": bool(missed := timeliness.missed(now)), "stale": "stale" in missed}
    if timeliness.every:
        facts |= {"cadence_seconds": timeliness.every.total_seconds()}
    # Such as a file in the inbox that cannot be read, for which no batch is held.
    stuck = any(
        incident.severity == "critical" and incident.finding.kind in STUCK
        for incident in unresolved
    )
    health: Health
    if problem or stuck:
        health = "broken"
    elif facts.get("held_batches"):
        health = "held"
    elif any(
        incident.severity == "critical"
        and (incident.batch or incident.finding.kind in ("failed_verification", LOST_MESSAGES))
        for incident in unresolved
    ):
        health = "critical"  # Nothing is held, so those rows have landed.
    elif facts.get("overdue"):
        health = "overdue"
    elif unresolved:
        health = "warn"
    else:
        health = "ok" if totals else "new"
    return SourceStatus(health=health, **facts)
