"""The requests of `Workspace` that bring data in or change it, taking only plain arguments."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from driftdesk.engine.alerts.send import send
from driftdesk.engine.contract.load import Document
from driftdesk.engine.inputs import delta
from driftdesk.engine.inputs.controls import SIDECAR
from driftdesk.engine.inputs.files import Files
from driftdesk.engine.inputs.protocol import Data, Delivery, Input
from driftdesk.engine.inputs.topic import TopicInput
from driftdesk.engine.ledger import monitors
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Action, Discard, Outcome, Replay
from driftdesk.engine.model.errors import ContractError, DriftdeskError, InputError
from driftdesk.engine.model.kafka import is_topic
from driftdesk.engine.model.report import REJECTED, Report
from driftdesk.engine.model.settings import Monitor
from driftdesk.engine.model.times import in_utc
from driftdesk.engine.model.values import Progress
from driftdesk.engine.ops.overdue import noticing_silence
from driftdesk.engine.ops.run import run_action, run_input, run_load
from driftdesk.engine.ops.topics import input_for, topic_among
from driftdesk.engine.pipeline.load import AnyInput, Result
from driftdesk.engine.pipeline.plan import Options
from driftdesk.engine.pipeline.receive import Arrival
from driftdesk.engine.views.masking import sensitive_fields

if TYPE_CHECKING:
    from driftdesk.engine.draft.layout import Hints
    from driftdesk.engine.inputs.table_inputs import TableLocation

Location: TypeAlias = str | os.PathLike[str]
"""A path or a URL."""

_MOST_SAMPLE_ROWS = 1_000_000


@dataclass(frozen=True)
class Draft:
    """A contract that was drafted from samples."""

    document: Document
    path: Path
    """Where the contract was written, or would be in a dry run."""
    decisions: list[str]
    """What was decided about the layout and the fields, and what could not be."""
    problems: list[str]
    """What the draft does to its own samples, other than land them."""
    monitor: Monitor | None
    """How to monitor the table that the samples came from, if it can be monitored."""


def ingest(
    store: Store,
    source: str,
    file: Data,
    *,
    at: date | str | None = None,
    id: str | None = None,
    replaces: str | None = None,
    backfill: bool = False,
    control: Mapping[str, object] | None = None,
    why: str | None = None,
    dry_run: bool = False,
    on_progress: Progress | None = None,
) -> Report:
    """Load one delivery as one batch. Raises InputError if it cannot be read."""
    if is_topic(file):
        raise InputError("A topic gives several batches. List it in [inboxes], and call `watch`.")
    when = in_utc(at) if at else None
    arrival = Arrival(when, id, replaces, backfill, control or {}, author=Author(why))
    return run_load(store, source, file, replace(arrival, dry_run=dry_run, on_progress=on_progress))


def load(
    store: Store,
    source: str,
    files: Sequence[Data] = (),
    *,
    database: Location | None = None,
    table: str | None = None,
    batch_by: str | None = None,
    cursor: str | None = None,
    at: date | str | None = None,
    id: str | None = None,
    replaces: str | None = None,
    backfill: bool = False,
    control: Mapping[str, object] | None = None,
    spark: str | None = None,
    registry: str | None = None,
    why: str | None = None,
    dry_run: bool = False,
    on_progress: Progress | None = None,
) -> Iterator[Report | InputError]:
    """Load each file, or each batch of a table or topic. Yields its report, or why it failed."""
    input: AnyInput
    if database:
        from driftdesk.engine.pipeline.table_input import TableInput

        location = _table_at(store, os.fspath(database), table)
        input = TableInput(store, source, location, batch_by, cursor, dry_run)
    elif topic := topic_among(files, registry):
        if at or id or replaces or control or spark:
            raise DriftdeskError(
                "--at, --id, --replaces, --control and --spark are not for a topic."
            )
        input = input_for(store, source, topic, Path(), live=False, dry_run=dry_run)
    else:
        input = Files(without_sidecars(files, control), by_date=backfill)
    when = in_utc(at) if at else None
    arrival = Arrival(when, id, replaces, backfill, control or {}, author=Author(why))
    arrival = replace(arrival, dry_run=dry_run, on_progress=on_progress)
    results = run_input(store, source, input, arrival, spark)
    if not (isinstance(input, Files) or dry_run):
        results = noticing_silence(store, source, results)
    return _logging_outcomes(results)


def _logging_outcomes(results: Iterator[Result]) -> Iterator[Report | InputError]:
    """What became of the rows that left a table belongs to no batch's report."""
    for result in results:
        if isinstance(result, Outcome):
            logging.getLogger("driftdesk").warning("%s: %s.", result.source, result.summary)
        else:
            yield result


def without_sidecars(files: Sequence[Data], control: Mapping[str, object] | None) -> list[Data]:
    """Drop the files of control totals that a glob picks up beside their data files."""
    sidecars = {file + SIDECAR for file in files if isinstance(file, str)}
    data = [file for file in files if not (isinstance(file, str) and file in sidecars)]
    if control and len(data) > 1:
        raise DriftdeskError(f"--control is about one file. For several, use FILE{SIDECAR}.")
    return data


def _table_at(store: Store, database: str, table: str | None) -> "TableLocation":
    from driftdesk.engine.inputs.table_inputs import TableLocation

    if not table and _is_delta_table(database):
        table = Path(database).name
    if not table:
        raise DriftdeskError("--from takes --table, and no FILE.")
    return TableLocation(database, table, store.warehouse.wait)


def _is_delta_table(database: str) -> bool:
    return not database.startswith("postgres") and delta.is_table(database)


def draft(
    store: Store,
    source: str,
    files: Iterable[Data] | Data = (),
    *,
    database: str | None = None,
    table: str | None = None,
    batch_by: str | None = None,
    encoding: str | None = None,
    records: str | None = None,
    sheet: str | None = None,
    registry: str | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    on_progress: Progress | None = None,
) -> Draft:
    """Draft a source's contract from sample files, or from the batches of a table or a topic."""
    from driftdesk.engine.draft.layout import Hints
    from driftdesk.engine.monitor.discover import TableSamples

    hints = Hints(encoding=encoding, records=records, sheet=sheet)
    samples: Input[Delivery]
    samples = given = Files.of_samples(files)
    if topic := topic_among(given.given, registry):
        from driftdesk.engine.inputs.topic_samples import sampled

        input = TopicInput(source, topic, store.settings.kafka, Path(), topic.window())
        with sampled(input, store.settings.limits) as windows:
            hints = replace(hints, declared=windows.declared)
            return _draft(store, source, windows, hints, overwrite, dry_run, on_progress)
    if database:
        by = batch_by or ("" if _is_delta_table(database) else None)
        samples = TableSamples(_table_at(store, database, table), by)
    return _draft(store, source, samples, hints, overwrite, dry_run, on_progress)


def draft_tables(
    store: Store, database: str, schema: str | None, *, overwrite: bool, dry_run: bool
) -> Iterator[tuple[str, Draft | DriftdeskError]]:
    """Draft a contract for each table of a database, and name the tables in driftdesk.toml.

    Yields each source with its draft, or with the reason why it has none.
    """
    from driftdesk.engine.draft.layout import Hints
    from driftdesk.engine.inputs.table_inputs import TableLocation
    from driftdesk.engine.monitor.discover import TableSamples, find_monitors
    from driftdesk.engine.tables.monitor_settings import add_to_settings

    location = database if "://" in database else str(Path(database).expanduser().absolute())
    drafted = {}
    for source, found in find_monitors(location, schema, None).items():
        if isinstance(found, DriftdeskError):
            yield source, found
            continue
        samples = TableSamples(
            TableLocation(location, found.table), found.batch_by, _MOST_SAMPLE_ROWS
        )
        try:
            result = _draft(store, source, samples, Hints(), overwrite, dry_run, None)
        except DriftdeskError as error:
            yield source, error
            continue
        drafted[source] = found
        yield source, replace(result, monitor=found)
    add_to_settings(store, drafted)


def _draft(
    store: Store,
    source: str,
    samples: Input[Delivery],
    hints: "Hints",
    overwrite: bool,
    dry_run: bool,
    on_progress: Progress | None,
) -> Draft:
    from driftdesk.engine.monitor.discover import TableSamples
    from driftdesk.engine.pipeline.onboard import infer

    options = Options(dry_run=dry_run, on_progress=on_progress)
    if isinstance(samples, TableSamples):
        hints = replace(hints, declared=samples.declared())
    with suppress(ContractError):  # A new source has no contract.
        hints = replace(hints, sensitive=frozenset(sensitive_fields(store, source) - {REJECTED}))
    drafted = infer(store, source, samples, hints, options, overwrite=overwrite)
    send(store)
    found = None
    if isinstance(samples, TableSamples) and not _is_delta_table(samples.location.database):
        where = samples.location
        found = Monitor(database=where.database, table=where.table, batch_by=samples.batch_by)
    path = store.contracts.path(source)
    return Draft(drafted.document, path, drafted.decisions, drafted.problems, found)


def monitor(
    store: Store,
    source: str,
    database: Location | None = None,
    *,
    table: str | None = None,
    batch_by: str | None = None,
    quarantine_table: str | None = None,
    write: bool = False,
    full: bool = False,
) -> Iterator[Report | Outcome]:
    """Scan a monitored table. Yields each batch's report, and each fix that it finds done."""
    from driftdesk.engine.monitor.input import MonitoredInput

    given = {
        "database": database,
        "table": table,
        "batch_by": batch_by,
        "quarantine_table": quarantine_table,
        "write": write,
    }
    results = run_input(store, source, MonitoredInput(store, source, given, full), Arrival())
    results = noticing_silence(store, source, results)
    return (result for result in results if not isinstance(result, InputError))


def monitored_sources(store: Store) -> list[str]:
    """Name the sources that driftdesk.toml lists as monitored, or that were monitored before."""
    with store.query() as db:
        return sorted({*monitors.every(db), *store.settings.monitors})


def watch(
    store: Store, stopping: Callable[[], bool], *, once: bool = False
) -> Iterator[Report | DriftdeskError]:
    """Load what reaches the inboxes and poll the monitored tables, until `stopping()` is true."""
    from driftdesk.engine.ops import watch

    return watch.watch(store, stopping, once=once)


def backlog(store: Store) -> list[tuple[str, str]]:
    """List the source and the name of each file that `watch` would load, in order."""
    from driftdesk.engine.ops import watch

    return watch.backlog(store)


def perform(
    store: Store,
    action: Action,
    why: str | None = None,
    *,
    dry_run: bool = False,
    previewed: Outcome | None = None,
    on_progress: Progress | None = None,
) -> Outcome:
    """Carry out an action. Raises StalePreview if the result differs from the one `previewed`."""
    if isinstance(action, Replay | Discard) and action.selection and action.selection.search:
        from driftdesk.engine.views.rows import searched

        with store.query() as db:
            action = action.but(selection=searched(store, db, action.source, action.selection))
    options = Options(author=Author(why), dry_run=dry_run, on_progress=on_progress)
    return run_action(store, action, options, previewed)
