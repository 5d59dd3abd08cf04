"""The engine as the console and the command line use it. Programs use Workspace instead."""

from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from driftdesk.engine.contract.load import Document
from driftdesk.engine.inputs.database import Slice, slices
from driftdesk.engine.inputs.delivery import Data
from driftdesk.engine.ledger import batches, commits, contracts, incidents, outbox, repairs
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Author, LogEntry
from driftdesk.engine.ledger.contracts import Version
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.repairs import RecordedRepair
from driftdesk.engine.ledger.store import Store, plain_errors
from driftdesk.engine.model.actions import Action, Outcome, Replay, Selection
from driftdesk.engine.model.errors import ContractError, DriftdeskError, InputError
from driftdesk.engine.model.report import Report, State
from driftdesk.engine.ops.export import Exported, Extract, to_file, to_folder
from driftdesk.engine.ops.overdue import raise_overdue
from driftdesk.engine.ops.prometheus import metrics_text
from driftdesk.engine.ops.prune import Pruned, prune
from driftdesk.engine.ops.verify import Verification, verify
from driftdesk.engine.pipeline.analyse import Progress
from driftdesk.engine.pipeline.from_table import ingest_slice
from driftdesk.engine.pipeline.ingest import Arrival, ingest
from driftdesk.engine.pipeline.versions import local_patch
from driftdesk.engine.system import sql
from driftdesk.engine.system.files import replacing
from driftdesk.engine.triage.perform import perform
from driftdesk.engine.triage.rebuild import Rebuilt, rebuild
from driftdesk.engine.triage.waiting import replay_waiting
from driftdesk.engine.views import audit, choices, drift, history, rows, status, suggestions
from driftdesk.engine.views.masking import mask_report
from driftdesk.engine.views.query import run_query

if TYPE_CHECKING:
    from driftdesk.engine.pipeline.spark.cluster import Cluster


class Desk:
    """Every call opens the warehouse briefly, and may be made from any thread.

    Whatever it returns has the values of sensitive fields masked, except `sql` and exports.
    """

    def __init__(self, root: Path, *, create: bool = False, wait: float | None = None) -> None:
        self.store = Store.open(root, create=create, wait=wait)

    def infer(
        self,
        source: str,
        samples: Sequence[Data],
        *,
        overwrite: bool = False,
        keep: bool = True,
        on_progress: Progress | None = None,
    ) -> Document:
        from driftdesk.engine.pipeline.onboard import infer

        document = infer(
            self.store,
            source,
            samples,
            Author(),
            overwrite=overwrite,
            keep=keep,
            on_progress=on_progress,
        )
        if keep:
            self.send_alerts()
        return document

    def ingest(self, source: str, data: Data, arrival: Arrival) -> Report:
        self.store.refuse_newer_format()
        with (
            plain_errors(),
            self.store.archive_lock(shared=True) if arrival.keep else nullcontext(),
        ):
            if isinstance(data, Slice):
                report = ingest_slice(self.store, source, data, arrival)
            else:
                report = ingest(self.store, source, data, arrival)
        if arrival.keep and report.status == "landed":
            notes = replay_waiting(
                self.store, source, replace(arrival.author, quiet=arrival.backfill)
            )
            report = report.model_copy(update={"findings": [*report.findings, *notes]})
        if arrival.keep:
            self.send_alerts()
        return mask_report(report, self.sensitive(source))

    def cluster(self, master: str) -> "AbstractContextManager[Cluster]":
        """A Spark session, to give to `ingest` in its Arrival."""
        from driftdesk.engine.pipeline.spark.cluster import connect

        return connect(master)

    def slices(
        self, database: Path, table: str, batch_by: str | None
    ) -> AbstractContextManager[list[Slice]]:
        """The user's own table as batches, each to give to `infer` or `ingest`."""
        if database.resolve() == self.store.warehouse.path.resolve():
            raise InputError("That is driftdesk's own warehouse. Name another database.")
        return slices(database, table, batch_by)

    def preview(
        self, action: Action, why: str | None = None, *, on_progress: Progress | None = None
    ) -> Outcome:
        tried = perform(self.store, action, Author(why), keep=False, on_progress=on_progress)
        return self._masked(tried)

    def suggested_fix(self, target: str) -> Replay | None:
        """What the findings of a batch or an incident suggest."""
        if not target.startswith("i-"):
            return suggestions.fix_for_batch(self.report(target))
        incident = self.incident(target)
        report = self.report(incident.batch) if incident.batch else None
        return suggestions.fix_for_incident(incident, report)

    def perform(
        self,
        action: Action,
        why: str | None = None,
        *,
        previewed: Outcome | None = None,
        on_progress: Progress | None = None,
    ) -> Outcome:
        """Raises StalePreview if the result would differ from the one `previewed`."""
        token = previewed.token if previewed else None
        done = perform(self.store, action, Author(why), token=token, on_progress=on_progress)
        if isinstance(action, Replay) and done.gained("landed") > 0:
            replay_waiting(self.store, done.source, Author())
        self.send_alerts()
        return self._masked(done)

    def tend(self, arriving: Set[str] = frozenset()) -> None:
        """The work that falls due with time alone. It does nothing on a read-only workspace."""
        if self.store.writable:
            raise_overdue(self.store, arriving)
            self.send_alerts()

    def send_alerts(self) -> None:
        if self.store.settings.routes and self.store.writable:
            from driftdesk.engine.alerts.send import send

            send(self.store)

    def undelivered_alerts(self) -> list[outbox.Entry]:
        if not self.store.settings.routes:
            return []
        with self.store.query() as db:
            return outbox.undelivered(db, self.store.settings.routes)

    def try_route(self, route: str) -> str | None:
        from driftdesk.engine.alerts.manage import try_route

        return try_route(self.store, route)

    def retry_alerts(self, route: str | None = None) -> None:
        from driftdesk.engine.alerts.manage import retry

        retry(self.store, route)

    def dismiss_alerts(
        self, route: str | None, why: str | None, *, keep: bool = True
    ) -> list[outbox.Entry]:
        from driftdesk.engine.alerts.manage import dismiss

        return dismiss(self.store, route, Author(why), keep=keep)

    def watch(
        self, stopping: Callable[[], bool], *, once: bool = False
    ) -> Iterator[Report | DriftdeskError]:
        from driftdesk.engine.ops.watch import watch

        return watch(self, stopping, once=once)

    def inbox_backlog(self) -> list[tuple[str, str]]:
        from driftdesk.engine.ops.watch import backlog

        return backlog(self)

    def prometheus(self, found: list[status.SourceStatus], target: Path | None = None) -> str:
        text = metrics_text(found, self.store.settings.routes, self.undelivered_alerts())
        if target:
            self.store.refuse_own_file(target)
            with plain_errors(), replacing(target) as draft:
                draft.write_text(text)
                draft.chmod(0o644)  # The collector runs as another user.
        return text

    def export(self, extract: Extract, target: Path, *, incremental: bool = False) -> Exported:
        return (to_folder if incremental else to_file)(self.store, extract, target)

    def prune(
        self, source: str | None, period: timedelta | None, why: str | None, *, keep: bool = True
    ) -> list[Pruned]:
        """Without a `period`, those in the settings apply."""
        return prune(self.store, source, period, Author(why), keep=keep)

    def marker(self) -> str:
        """Changes with every commit. Cheap enough to poll, and never waits."""
        return self.store.warehouse.marker()

    def status(self, now: datetime | None = None) -> list[status.SourceStatus]:
        with self.store.query() as db:
            return status.statuses(self.store, db, now or datetime.now(UTC))

    def incident(self, name: str) -> Incident:
        with self.store.query() as db:
            found = incidents.get(db, name)
        return status.masked(found, self.sensitive(found.source))

    def incident_log(self, name: str) -> list[LogEntry]:
        """The commits that opened, answered or resolved it, notes included."""
        with self.store.query() as db:
            where = "commit IN (SELECT commit FROM ledger.incident_events WHERE incident = ?)"
            return commits.entries(db, where, incidents.get(db, name).incident)

    def batch(self, name: str) -> Batch:
        with self.store.query() as db:
            return batches.get(db, name)

    def batches(self, source: str, last: int | None = None) -> list[Batch]:
        with self.store.query() as db:
            return batches.find(db, "source = ?", source, last=last)

    def report(self, batch: str) -> Report:
        with self.store.query() as db:
            found = batches.report(db, batches.get(db, batch))
        return mask_report(found, self.sensitive(found.source))

    def log(self, source: str | None = None, limit: int = 100) -> list[LogEntry]:
        with self.store.query() as db:
            return commits.entries(db, "$1::VARCHAR IS NULL OR source = $1", source, limit=limit)

    def search_log(
        self, source: str | None, text: str, *, loads: bool, limit: int
    ) -> list[LogEntry]:
        with self.store.query() as db:
            return audit.search_log(db, source, text, loads=loads, limit=limit)

    def last_undoable(self, source: str) -> LogEntry | None:
        with self.store.query() as db:
            return audit.last_undoable(db, source)

    def batch_lines(self, source: str) -> list[history.BatchLine]:
        with self.store.query() as db:
            return history.batch_lines(db, source)

    def source_history(self, source: str) -> history.SourceHistory:
        sensitive = self.sensitive(source)
        with self.store.query() as db:
            return history.source_history(db, source, sensitive)

    def drift_report(self, batch: str) -> drift.DriftReport:
        found = self.batch(batch)
        sensitive = self.sensitive(found.source)
        with self.store.query() as db:
            return drift.drift_report(db, found, sensitive)

    def edit_choices(self, source: str) -> choices.Choices:
        contract = self.contract(source).contract
        with self.store.query() as db:
            return choices.choices(db, contract, contract.sensitive_fields)

    def waiting_files(self, source: str) -> list[Path]:
        with self.store.query() as db:
            return choices.waiting_files(self.store, db, source)

    def reason_groups(self, source: str, selection: Selection) -> list[rows.ReasonGroup]:
        sensitive = self.sensitive(source)
        with self.store.query() as db:
            return rows.reason_groups(db, source, selection, sensitive)

    def quarantined(self, source: str, selection: Selection, offset: int, limit: int) -> rows.Page:
        sensitive = self.sensitive(source)
        with self.store.query() as db:
            return rows.quarantined(db, source, selection, offset, limit, sensitive)

    def archived(
        self, batch: str, state: State, offset: int, limit: int, search: str | None = None
    ) -> rows.Page:
        sensitive = self.sensitive(self.batch(batch).source)
        return rows.archived(self.store, batch, state, search, offset, limit, sensitive)

    def contract(self, source: str) -> Document:
        return self.store.contracts.load(source)

    def contract_path(self, source: str) -> Path:
        return self.store.contracts.path(source)

    def contract_versions(self, source: str) -> list[Version]:
        with self.store.query() as db:
            return contracts.versions(db, source)

    def contract_patch(self, source: str) -> str:
        return local_patch(self.store, source)

    def repairs(self, source: str) -> list[RecordedRepair]:
        with self.store.query() as db:
            return repairs.recorded(db, source)

    def sql(self, query: str) -> pa.Table:
        return run_query(self.store, query)

    def rebuild(self, source: str, target: Path, as_of: datetime | int | None) -> Rebuilt:
        return rebuild(self.store, source, target, as_of)

    def verify(self, source: str | None = None) -> list[Verification]:
        with self.store.query() as db:
            known = sql.rows(db, "SELECT DISTINCT source FROM ledger.contracts ORDER BY 1")
        return [
            verify(self.store, name) for name in ([source] if source else [n for (n,) in known])
        ]

    def sensitive(self, source: str) -> set[str]:
        try:
            return self.contract(source).contract.sensitive_fields
        except ContractError:
            # A broken file must not unmask anything, nor hide the source.
            with self.store.query() as db:
                known = list(contracts.models(db, source).values())
            if not known:
                raise
            return known[-1].sensitive_fields

    def _masked(self, outcome: Outcome) -> Outcome:
        sensitive = self.sensitive(outcome.source)
        changes = [
            change.model_copy(update={"report": mask_report(change.report, sensitive)})
            for change in outcome.batches
        ]
        return outcome.model_copy(update={"batches": changes})
