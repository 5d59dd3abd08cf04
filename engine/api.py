"""Workspace: the one door to the engine, for programs, the command line and the console.

Each method imports what it needs when it is called, so that a command loads only its own part of
the engine.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Concatenate,
    ParamSpec,
    Self,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
)

from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import actions
from driftdesk.engine.model.actions import Outcome, Selection
from driftdesk.engine.model.advice import advising_python
from driftdesk.engine.model.errors import DriftdeskError, InputError
from driftdesk.engine.model.fixes import Approve, as_text, edits_from, repair_from
from driftdesk.engine.model.report import Report
from driftdesk.engine.model.settings import Settings
from driftdesk.engine.model.times import in_utc, length_of, time_or_ago
from driftdesk.engine.model.urls import is_url
from driftdesk.engine.model.values import Progress
from driftdesk.engine.tables.parquet import follow_move
from driftdesk.engine.views import lookup

if TYPE_CHECKING:
    import pyarrow as pa

    from driftdesk.engine.contract.load import Document
    from driftdesk.engine.inputs.protocol import Data
    from driftdesk.engine.ledger.batches import Batch
    from driftdesk.engine.ledger.commits import LogEntry
    from driftdesk.engine.ledger.incidents import Incident
    from driftdesk.engine.ledger.outbox import Entry
    from driftdesk.engine.ledger.repairs import RecordedRepair
    from driftdesk.engine.model.publication import Published
    from driftdesk.engine.ops.export import Exported
    from driftdesk.engine.ops.prune import Pruned
    from driftdesk.engine.ops.requests import Draft
    from driftdesk.engine.ops.validation import Validation
    from driftdesk.engine.ops.verify import Verification
    from driftdesk.engine.pipeline.rebuild import Rebuilt
    from driftdesk.engine.views.read_models import ReadModels
    from driftdesk.engine.views.rows import Record
    from driftdesk.engine.views.status import SourceStatus

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
Item = TypeVar("Item")
OneOrMore: TypeAlias = Item | Sequence[Item]


@advising_python
class Workspace:
    """A folder of contracts with its warehouse and archive. Its methods mirror the commands.

    It holds nothing open between calls, so it needs no closing, and any number of threads and
    processes can use the same folder. The values of sensitive fields are masked in all that it
    returns, except for the rows that `sql`, `export` and `validate` give.
    """

    _advises_python = True

    def __init__(self, path: str | os.PathLike[str], *, wait: float | None = None) -> None:
        """Open a workspace. `wait` is how many seconds to wait for a busy warehouse."""
        self._store = Store.open(Path(path), wait=wait)
        follow_move(self._store)

    @classmethod
    def create(cls, path: str | os.PathLike[str]) -> Self:
        """Make the folder a workspace, unless it is one already, and open it."""
        Store.open(Path(path), create=True)
        return cls(path)

    @property
    def path(self) -> Path:
        """The workspace's folder."""
        return self._store.root

    def infer(
        self,
        source: str,
        files: Iterable[Data] | Data,
        *,
        overwrite: bool = False,
        encoding: str | None = None,
        records: str | None = None,
        sheet: str | None = None,
    ) -> Path:
        """Draft the source's contract from samples, and return its file.

        `encoding` is for CSV, `records` is the path of the records inside a JSON document, and
        `sheet` names a worksheet.
        """
        from driftdesk.engine.ops import requests

        return requests.draft(
            self._store,
            source,
            files,
            overwrite=overwrite,
            encoding=encoding,
            records=records,
            sheet=sheet,
        ).path

    def ingest(
        self,
        source: str,
        file: Data,
        at: date | str | None = None,
        *,
        id: str | None = None,
        replaces: str | None = None,
        backfill: bool = False,
        control: Mapping[str, object] | None = None,
        why: str | None = None,
    ) -> Report:
        """Validate a file, a folder of parts or rows in memory as one batch, and commit it."""
        from driftdesk.engine.ops import requests

        return requests.ingest(
            self._store,
            source,
            file,
            at=at,
            id=id,
            replaces=replaces,
            backfill=backfill,
            control=control,
            why=why,
        )

    def check(
        self,
        source: str,
        file: Data,
        at: date | str | None = None,
        *,
        control: Mapping[str, object] | None = None,
    ) -> Report:
        """Return the report that `ingest` would give, and write nothing."""
        from driftdesk.engine.ops import requests

        return requests.ingest(self._store, source, file, at=at, control=control, dry_run=True)

    def validate(
        self,
        source: str,
        data: Data,
        *,
        at: date | str | None = None,
        control: Mapping[str, object] | None = None,
    ) -> Validation:
        """Sort rows into the good and the bad as `ingest` would, and write nothing.

        Unlike `driftdesk.validate`, it knows the source's history, its keys and the other sources.
        """
        from driftdesk.engine.ops.validation import validate

        return validate(self._store, source, data, at, control or {})

    def monitor(
        self,
        source: str,
        database: str | os.PathLike[str] | None = None,
        *,
        from_: str | os.PathLike[str] | None = None,
        table: str | None = None,
        batch_by: str | None = None,
        quarantine_table: str | None = None,
        write: bool = False,
        full: bool = False,
    ) -> list[Report]:
        """Check the new and changed batches of your own table, in `database` (or `from_`)."""
        from driftdesk.engine.ops import requests

        reports = []
        for result in requests.monitor(
            self._store,
            source,
            database or from_,
            table=table,
            batch_by=batch_by,
            quarantine_table=quarantine_table,
            write=write,
            full=full,
        ):
            reports += [result] if isinstance(result, Report) else result.reports
        return reports

    def watch(
        self, stopping: Callable[[], bool] = lambda: False, *, once: bool = False
    ) -> Iterator[Report | DriftdeskError]:
        """Ingest the inboxes' files as they arrive. Yields each report, and each problem."""
        from driftdesk.engine.ops import requests

        return requests.watch(self._store, stopping, once=once)

    def approve(
        self, source: str, field: str, values: Iterable[object], *, why: str | None = None
    ) -> int:
        """Add values to a field's list, and return the contract's version. Then `replay`."""
        texts = [values] if isinstance(values, str) else [as_text(value) for value in values]
        action = actions.EditContract(source=source, edits=[Approve(field=field, values=texts)])
        return self._perform(action, why).contract_version or 0

    def edit(
        self,
        source: str,
        *,
        adopt: OneOrMore[tuple[str, str]] = (),
        approve: OneOrMore[tuple[str, object]] = (),
        map: OneOrMore[tuple[str, object, object]] = (),
        alias: OneOrMore[tuple[str, str]] = (),
        format: OneOrMore[tuple[str, str]] = (),
        null_token: OneOrMore[tuple[str, str]] = (),
        set: OneOrMore[tuple[str, str, object]] = (),
        option: OneOrMore[tuple[str, object]] = (),
        key: Sequence[str] | None = None,
        replay: bool = False,
        landed: bool = False,
        why: str | None = None,
        dry_run: bool = False,
    ) -> Outcome:
        """Make one new version of the contract from edits, each a tuple or a list of tuples.

        They are `adopt=(field, type)`, `approve=(field, value)`, `map=(field, value, to)`,
        `alias=(field, name)`, `format=(field, format)`, `null_token=(field, token)`,
        `set=(field, setting, value)` and `option=(setting, value)`. `key` names the key's fields.
        `replay` then validates the rows that wait, and `landed` those that have landed.
        """
        edits = edits_from(
            {
                "adopt": adopt,
                "approve": approve,
                "map": map,
                "alias": alias,
                "format": format,
                "null_token": null_token,
                "set": set,
                "option": option,
                "key": key,
            }
        )
        action = actions.EditContract(source=source, edits=edits, replay=replay, landed=landed)
        return self._perform(action, why, dry_run=dry_run)

    def fix(
        self, batch: str, *, onward: bool = False, why: str | None = None, dry_run: bool = False
    ) -> Outcome:
        """Apply the fix that the findings of a batch, or of an incident, suggest."""
        from driftdesk.engine.views.fix import fix_for

        return self._perform(fix_for(self._store, batch, onward), why, dry_run=dry_run)

    def replay(
        self,
        source: str,
        batch: str | None = None,
        *,
        whole: bool = False,
        why: str | None = None,
        dry_run: bool = False,
        field: str | None = None,
        rule: str | None = None,
        value: str | None = None,
        search: str | None = None,
        rows: Sequence[int] = (),
    ) -> list[Report]:
        """Validate quarantined rows and held batches again, and return each batch's new report."""
        only = Selection.of(batch, rows, field=field, rule=rule, value=value, search=search)
        action = actions.Replay.of(source, only, whole)
        return self._perform(action, why, dry_run=dry_run).reports

    def accept(
        self,
        batch: str,
        *,
        new_normal: bool = False,
        once: bool = False,
        replaces: str | None = None,
        why: str | None = None,
        dry_run: bool = False,
    ) -> Report:
        """Waive a batch's findings. Its rows must still pass the contract's rules."""
        found = lookup.batch(self._store, batch)
        policy = actions.baseline_policy(new_normal, once)
        action = actions.Accept(
            source=found.source, batches=[found.batch], policy=policy, replaces=replaces
        )
        reports = self._perform(action, why, dry_run=dry_run).reports
        return next(report for report in reports if report.batch == found.batch)

    def repair(
        self,
        batch: str,
        field: str,
        *,
        scale: float | Decimal | str | None = None,
        shift: float | str | None = None,
        zone: str | None = None,
        set: object = None,
        sql: str | None = None,
        swap: str | None = None,
        where: str | None = None,
        round: bool = False,
        onward: bool = False,
        why: str | None = None,
        dry_run: bool = False,
    ) -> Outcome:
        """Record a fix to a field's values, and replay the batch with it.

        Give one of `scale` (a factor), `shift` (hours), `zone` (where the times are from), `set`
        (a value), `sql` (an expression) and `swap` (another field). `where` is an SQL condition
        that picks the rows, and `onward` repairs later batches too.
        """
        source = lookup.batch(self._store, batch).source
        how = {"scale": scale, "shift": shift, "zone": zone, "set": set, "sql": sql, "swap": swap}
        repairs = {str(batch): [repair_from(field, how | {"where": where, "round": round})]}
        action = actions.RepairRows(source=source, repairs=repairs, onward=onward)
        return self._perform(action, why, dry_run=dry_run)

    def stop_repair(self, source: str, repair: int, *, why: str | None = None) -> Outcome:
        """Apply a repair to no more batches."""
        return self._perform(actions.StopRepair(source=source, repair=repair), why)

    def discard(
        self,
        source: str,
        batch: str | None = None,
        *,
        why: str,
        all: bool = False,
        dry_run: bool = False,
        field: str | None = None,
        rule: str | None = None,
        value: str | None = None,
        search: str | None = None,
        rows: Sequence[int] = (),
    ) -> Outcome:
        """Give up on a held batch, or on quarantined rows chosen as for `quarantine`."""
        only = Selection.of(batch, rows, field=field, rule=rule, value=value, search=search)
        action = actions.Discard.of(source, only, all)
        return self._perform(action, why, dry_run=dry_run)

    def retract(self, batch: str, *, why: str, dry_run: bool = False) -> Outcome:
        """Take a landed batch out of landing, and free its keys."""
        return self._perform(actions.Retract(batch=str(batch)), why, dry_run=dry_run)

    def undo(self, commit: int, *, why: str | None = None, dry_run: bool = False) -> Outcome:
        """Reverse a load or an action, by its number in the log."""
        return self._perform(actions.Undo(commit=commit), why, dry_run=dry_run)

    def ack(self, incident: str, *, why: str | None = None) -> Outcome:
        """Acknowledge an incident: someone is on it."""
        return self._perform(actions.Respond(incident=incident, response="acknowledged"), why)

    def snooze(
        self, incident: str, duration: timedelta | str, *, why: str | None = None
    ) -> Outcome:
        """Stop an incident's reminders for a time, unless it gets worse."""
        until = datetime.now(UTC) + length_of(duration)
        return self._perform(
            actions.Respond(incident=incident, response="snoozed", until=until), why
        )

    def note(self, incident: str, text: str) -> Outcome:
        """Add a note to an incident."""
        return self._perform(actions.Respond(incident=incident, response="noted"), text)

    def dismiss(self, incident: str, *, why: str, dry_run: bool = False) -> Outcome:
        """Close an incident, and leave its rows as they are."""
        action = actions.Respond(incident=incident, response="dismissed")
        return self._perform(action, why, dry_run=dry_run)

    def status(self) -> list[SourceStatus]:
        """Return each source's health, after raising overdue sources and sending due alerts."""
        from driftdesk.engine.ops.overdue import run_due_tasks
        from driftdesk.engine.views.status import statuses

        run_due_tasks(self._store, check_copies=True)
        return statuses(self._store)

    def incidents(
        self, source: str | None = None, *, all: bool = False, since: date | str | None = None
    ) -> list[Incident]:
        """List the unresolved incidents, worst first.

        `all` adds the resolved ones, and `since` adds those that were resolved after that time.
        """
        return lookup.incidents_of(
            self._store, source, all=all, since=in_utc(since) if since else None
        )

    def incident(self, incident: str) -> Incident:
        """Look up an incident by its id, such as `i-000007`."""
        return lookup.incident(self._store, incident)

    def handover(self, since: date | timedelta | str | None = None) -> str:
        """Write one page of Markdown for the next shift: what is open, changed, in force and due.

        The changes are those after `since`: a time, or a duration such as `8h`. Default: 24 hours.
        """
        from driftdesk.engine.views.handover import handover
        from driftdesk.engine.views.layout.handover import handover_blocks
        from driftdesk.engine.views.layout.markdown import as_markdown

        page = handover(self._store, time_or_ago(since) if since else None)
        return as_markdown(handover_blocks(page))

    def report(self, batch: str) -> Report:
        """Return a batch's report as it stands now."""
        return lookup.report(self._store, batch)

    def quarantine(
        self,
        source: str,
        batch: str | None = None,
        *,
        limit: int = 100,
        field: str | None = None,
        rule: str | None = None,
        value: str | None = None,
        search: str | None = None,
        rows: Sequence[int] = (),
    ) -> list[Record]:
        """List quarantined rows, narrowed by `field`, `rule`, `value`, `search` or `rows`."""
        from driftdesk.engine.views.rows import quarantined

        only = Selection.of(batch, rows, field=field, rule=rule, value=value, search=search)
        return quarantined(self._store, source, only, 0, limit).records

    def repairs(self, source: str) -> list[RecordedRepair]:
        """List the repairs that are recorded for a source."""
        return lookup.repairs_of(self._store, source)

    def log(self, source: str | None = None, *, limit: int = 100) -> list[LogEntry]:
        """List the entries of the audit log, newest first."""
        return lookup.log(self._store, source, limit)

    def sql(self, query: str) -> pa.Table:
        """Run one read-only query on the warehouse."""
        from driftdesk.engine.views.query import run_query

        return run_query(self._store, query)

    def export(
        self, source: str, *, quarantined: bool = False, since: int | None = None
    ) -> pa.Table:
        """Return the landed or quarantined rows, or their changes since a commit.

        The next call's `since` is `int(table.schema.metadata[b"commit"])`.
        """
        from driftdesk.engine.ops.export import Extract, as_arrow

        return as_arrow(self._store, Extract(source, quarantined, since))

    def export_to(
        self,
        source: str,
        out: str | os.PathLike[str],
        *,
        incremental: bool = False,
        quarantined: bool = False,
        since: int | None = None,
        format: str | None = None,
        verbatim: bool = False,
    ) -> Exported:
        """Write what `export` returns to a path or URL, in the `format` that its name implies.

        `incremental` adds a file of the changes to a folder. `verbatim` leaves text in a CSV as it
        is, even where a spreadsheet would run it as a formula.
        """
        from driftdesk.engine.ops.export import Extract, to_disk, to_store

        write = to_store if is_url(out) else to_disk
        extract = Extract(source, quarantined, since, format, verbatim)
        return write(self._store, extract, os.fspath(out), incremental)

    def publish(
        self, source: str, to: str | os.PathLike[str] | None = None, *, whole: bool = False
    ) -> list[Published]:
        """Bring a copy in a folder, a bucket or Postgres up to date. Default: those configured."""
        from driftdesk.engine.ops.publish.follow import publish_now

        return publish_now(self._store, source, os.fspath(to) if to else None, whole)

    def prune(
        self,
        source: str | None = None,
        *,
        older_than: timedelta | str | None = None,
        why: str | None = None,
        dry_run: bool = False,
    ) -> list[Pruned]:
        """Remove old files from the archive, and old rows that have left quarantine."""
        from driftdesk.engine.ops.prune import prune

        period = None if older_than is None else length_of(older_than)
        return prune(self._store, source, period, Author(why), dry_run=dry_run)

    def verify(self, source: str | None = None) -> list[Verification]:
        """Check the archive's hashes, the row accounting, and landing against a rebuild."""
        from driftdesk.engine.ops.verify import verify

        return verify(self._store, source)

    def rebuild(
        self, source: str, out: str | os.PathLike[str], *, as_of: date | str | int | None = None
    ) -> Rebuilt:
        """Write the landing table to Parquet, as it stood at a time or a commit."""
        from driftdesk.engine.pipeline.rebuild import rebuild

        point = in_utc(as_of) if isinstance(as_of, date | str) else as_of
        return rebuild(self._store, source, Path(out), point)

    def alerts(self) -> list[Entry]:
        """List the alerts that are undelivered."""
        return lookup.undelivered_alerts(self._store)

    def test_route(self, route: str) -> str | None:
        """Send a test alert, and return what went wrong, if anything."""
        from driftdesk.engine.alerts import manage

        return manage.try_route(self._store, route)

    def retry_alerts(self, route: str | None = None) -> None:
        """Try undelivered alerts again now, even those that a service rejected."""
        from driftdesk.engine.alerts import manage

        manage.retry(self._store, route)

    def dismiss_alerts(
        self, route: str | None = None, *, why: str | None = None, dry_run: bool = False
    ) -> list[Entry]:
        """Give up on undelivered alerts, and return them."""
        from driftdesk.engine.alerts import manage

        return manage.dismiss(self._store, route, Author(why), dry_run=dry_run)

    def _perform(
        self, action: actions.Action, why: str | None, *, dry_run: bool = False
    ) -> Outcome:
        from driftdesk.engine.ops import requests

        return requests.perform(self._store, action, why, dry_run=dry_run)


class InternalWorkspace(Workspace):
    """A workspace with what the commands and the console need beyond the public API."""

    _advises_python = False

    @property
    def settings(self) -> Settings:
        return self._store.settings

    @cached_property
    def views(self) -> ReadModels:
        """The read models: what the console and the commands show, beyond the methods above."""
        from driftdesk.engine.views.read_models import ReadModels

        return ReadModels(self._store)

    def contract(self, source: str) -> Document:
        """Read a source's contract file. Raises ContractError if it is missing or broken."""
        return self._store.checked_contract(source)

    def contract_path(self, source: str) -> Path:
        return self._store.contracts.path(source)

    def batch(self, name: str) -> Batch:
        return lookup.batch(self._store, name)

    def metrics(self, statuses: list[SourceStatus]) -> str:
        """Give the sources' health as Prometheus text."""
        from driftdesk.engine.ops.prometheus import metrics_text

        return metrics_text(self._store, statuses)

    def write_metrics(self, statuses: list[SourceStatus], file: Path) -> None:
        """Replace a file with that text, atomically."""
        from driftdesk.engine.ops.prometheus import write_metrics

        write_metrics(self._store, statuses, file)

    def view(
        self,
        view: Callable[Concatenate[Store, Arguments], Answer],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Answer:
        """Call a function with the store. This is for the demo's builder and the tests only."""
        return view(self._store, *args, **kwargs)

    def perform(
        self,
        action: actions.Action,
        why: str | None = None,
        *,
        dry_run: bool = False,
        previewed: Outcome | None = None,
        on_progress: Progress | None = None,
    ) -> Outcome:
        """Carry out an action. Raises StalePreview if the result differs from `previewed`."""
        from driftdesk.engine.ops import requests

        return requests.perform(
            self._store, action, why, dry_run=dry_run, previewed=previewed, on_progress=on_progress
        )

    def load(
        self, source: str, files: Sequence[Data] = (), **options: Unpack[LoadOptions]
    ) -> Iterator[Report | InputError]:
        """Load several files, or a table. Yields each report, and each unreadable delivery."""
        from driftdesk.engine.ops import requests

        return requests.load(self._store, source, files, **options)

    def draft(
        self, source: str, files: Iterable[Data] | Data = (), **options: Unpack[DraftOptions]
    ) -> Draft:
        """Draft a contract from sample files, or from a table."""
        from driftdesk.engine.ops import requests

        return requests.draft(self._store, source, files, **options)

    def draft_tables(
        self, database: str, schema: str | None, *, overwrite: bool, dry_run: bool
    ) -> Iterator[tuple[str, Draft | DriftdeskError]]:
        """Draft a contract for each table of a database, and name them in driftdesk.toml."""
        from driftdesk.engine.ops import requests

        return requests.draft_tables(
            self._store, database, schema, overwrite=overwrite, dry_run=dry_run
        )

    def scan(
        self,
        source: str,
        database: str | os.PathLike[str] | None = None,
        **options: Unpack[ScanOptions],
    ) -> Iterator[Report | Outcome]:
        """Do what `monitor` does, but yield each report, and each fix found done, as it comes."""
        from driftdesk.engine.ops import requests

        return requests.monitor(self._store, source, database, **options)

    def monitored_sources(self) -> list[str]:
        """Name the sources that driftdesk.toml lists, or that were monitored before."""
        from driftdesk.engine.ops import requests

        return requests.monitored_sources(self._store)

    def backlog(self) -> list[tuple[str, str]]:
        """List the source and the name of each file that `watch` would load, in order."""
        from driftdesk.engine.ops import requests

        return requests.backlog(self._store)


class LoadOptions(TypedDict, total=False):
    """The options of the commands `ingest` and `check`."""

    database: str | os.PathLike[str] | None
    table: str | None
    batch_by: str | None
    cursor: str | None
    at: date | str | None
    id: str | None
    replaces: str | None
    backfill: bool
    control: Mapping[str, object] | None
    spark: str | None
    registry: str | None
    why: str | None
    dry_run: bool
    on_progress: Progress | None


class DraftOptions(TypedDict, total=False):
    """The options of the command `infer`."""

    database: str | None
    table: str | None
    batch_by: str | None
    encoding: str | None
    records: str | None
    sheet: str | None
    registry: str | None
    overwrite: bool
    dry_run: bool
    on_progress: Progress | None


class ScanOptions(TypedDict, total=False):
    """The options of the command `monitor`."""

    table: str | None
    batch_by: str | None
    quarantine_table: str | None
    write: bool
    full: bool
