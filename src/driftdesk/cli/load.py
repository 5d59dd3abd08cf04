"""Starting a workspace and loading batches."""

import shlex
import sys
from pathlib import Path
from typing import Any, BinaryIO

import click

from driftdesk.cli import options
from driftdesk.cli.monitor import infer_tables, next_command
from driftdesk.cli.options import examples, open_workspace
from driftdesk.cli.progress import progress

_MOST_DECISIONS = 12


def _files(command: options.Function) -> options.Function:
    for option in (
        click.option(
            "--batch-by", metavar="EXPR", help="One batch per value of this SQL expression."
        ),
        click.option("--table", help="The table or view to read from it."),
        click.option(
            "--from",
            "database",
            metavar="DB",
            help="Read a DuckDB file, a postgresql:// URL or a Delta table, not files.",
        ),
        click.option("--registry", metavar="URL", help="The schema registry of a kafka:// topic."),
        click.argument("files", nargs=-1, metavar="FILE..."),
    ):
        command = option(command)
    return command


_cursor = click.option(
    "--cursor", metavar="COLUMN", help="Take the rows that are new by this rising column."
)
_at = click.option("--at", metavar="TIME", help="When it arrived (UTC). Default: now.")


@click.command(epilog=examples("init", "init -w /srv/gate"))
@options.dry_run
@options.workspace
def init(folder: Path, dry_run: bool) -> None:
    """Make a folder a workspace."""
    from driftdesk.cli.output import say

    if dry_run:
        say(f"Would make {folder.absolute()} a workspace.")
        return
    workspace = open_workspace(folder, create=True)
    say(f"{workspace.path} is a workspace. Next: driftdesk infer SOURCE FILE...")


@click.command(
    epilog=examples(
        "infer orders samples/*.csv",
        "infer orders new.jsonl --dry-run",
        "infer orders kafka://broker:9092/orders",
        "infer --from shop.duckdb --schema shop",
    )
)
@click.argument("source", required=False)
@_files
@click.option("--schema", help="With --from and no SOURCE: draft the tables of this schema only.")
@click.option("--encoding", metavar="NAME", help="The encoding of CSV that is not UTF-8.")
@click.option("--records", metavar="PATH", help="Where the records are inside a JSON document.")
@click.option("--sheet", metavar="NAME", help="The worksheet to read.")
@click.option("--force", is_flag=True, help="Replace the source's contract.")
@options.dry_run
@options.workspace
def infer(
    source: str | None, files: tuple[str, ...], force: bool, dry_run: bool, **given: Any
) -> int:
    """Draft contracts/SOURCE.yaml from sample files, or one for each table of a database.

    The samples also stand in for history until the source has its own. A few weeks of ordinary
    batches give the best draft.
    """
    from tempfile import TemporaryDirectory

    from driftdesk.cli.output import say
    from driftdesk.engine.model.kafka import is_topic
    from driftdesk.engine.model.urls import without_passwords
    from driftdesk.engine.model.wording import counted
    from driftdesk.engine.views.layout.text import printable

    if not source and given["database"] and not (given["table"] or given["batch_by"]):
        return infer_tables(given["database"], given["schema"], given["folder"], force, dry_run)
    if not source or given["schema"]:
        raise click.UsageError(
            "Name a SOURCE with its samples, or only --from DB and any --schema."
        )
    _check_input(files, given)
    topic = next(filter(is_topic, files), None)
    with TemporaryDirectory() as unused, progress("Reading samples") as advance:
        # A dry run makes no workspace, but a topic needs the settings of one that is there.
        apart = dry_run and not (topic and (given["folder"] / "driftdesk.toml").exists())
        workspace = open_workspace(Path(unused) if apart else given["folder"], create=True)
        drafted = workspace.draft(
            source,
            _paths_and_stdin(files),
            database=given["database"],
            table=given["table"],
            batch_by=given["batch_by"],
            encoding=given["encoding"],
            records=given["records"],
            sheet=given["sheet"],
            registry=given["registry"],
            overwrite=force,
            dry_run=dry_run,
            on_progress=advance,
        )
    if dry_run:
        click.echo(drafted.document.text, nl=False)
        for problem in drafted.problems:
            click.echo(printable(problem), err=True)
        return 0
    contract = drafted.document.contract
    facts = [
        counted(len(contract.fields), "field"),
        f"key {', '.join(contract.key)}" if contract.key else "no key",
        f"event time {contract.event_time}" if contract.event_time else "no event time",
    ]
    say("Drafted ", (drafted.path, "bold"), f": {', '.join(facts)}.")
    for decision in drafted.decisions[:_MOST_DECISIONS]:
        say(f"  {decision}")
    if more := len(drafted.decisions[_MOST_DECISIONS:]):
        say(f"  and {more} more, as comments in the draft")
    for problem in drafted.problems:
        say((problem, "yellow"))
    if not drafted.problems:
        say("Every record of the samples passes the draft.")
    command = next_command(source, drafted.monitor)
    if topic:
        registry = ["--registry", given["registry"]] if given["registry"] else []
        command = without_passwords(shlex.join(["driftdesk", "ingest", source, topic, *registry]))
    say(f"Read it over, then: {command}")
    return 0


@click.command(
    epilog=examples(
        "ingest orders today.csv",
        "ingest orders history/*.csv --backfill",
        "ingest orders corrected.csv --replaces b-000042",
        "ingest orders - --id run-1187 < today.jsonl",
        "ingest orders --from shop.duckdb --table orders --batch-by 'placed_at::date'",
        "ingest orders --from postgresql://app@db/shop --table orders --cursor id",
        "ingest orders kafka://broker:9092/orders --registry http://registry:8081",
        "ingest orders s3://drop/orders/dt=2025-03-04",
    )
)
@click.argument("source")
@_files
@_cursor
@_at
@click.option("--backfill", is_flag=True, help="Date each file by its name or events. No alerts.")
@click.option("--id", help="Identifies the delivery, so that a retry is skipped.")
@click.option("--replaces", metavar="BATCH", help="Swap that batch's rows for these, atomically.")
@click.option("--spark", metavar="MASTER", help="Validate a folder's parts on this Spark cluster.")
@options.control
@options.writing
def ingest(source: str, files: tuple[str, ...], folder: Path, as_json: bool, **given: Any) -> int:
    """Validate each file as one batch, and commit it.

    Good rows land, bad rows go to quarantine, and a batch with a critical finding is held (exit
    1). A FILE can be CSV, JSON, JSON Lines, Parquet or Arrow, plain, gzip or zstd; a folder of
    parts or a Delta table; any of them at an s3:// URL; or - for standard input. A kafka://
    topic is read up to its present end, as one batch for each window of time.
    """

    if (len(files) > 1 or given["database"]) and (given["id"] or given["replaces"]):
        raise click.UsageError("--id and --replaces are about one delivery: give one file.")
    if given["at"] and given["backfill"]:
        raise click.UsageError("--backfill takes each file's own time: leave out --at.")
    return _load(source, files, folder, as_json, given)


@click.command(epilog=examples("check orders today.csv", "check orders today.csv --json"))
@click.argument("source")
@_files
@_cursor
@_at
@options.control
@options.reporting
def check(source: str, files: tuple[str, ...], folder: Path, as_json: bool, **given: Any) -> int:
    """Give the report that ingest would, and write nothing."""

    return _load(source, files, folder, as_json, given | {"dry_run": True})


def _check_input(files: tuple[str, ...], given: dict[str, Any]) -> None:
    """Raise a usage error unless the arguments name either files or one table."""
    batch_by, cursor = given["batch_by"], given.get("cursor")
    if given["database"]:
        if files:
            raise click.UsageError("--from takes --table, and no FILE.")
        if batch_by and cursor:
            raise click.UsageError("Give --batch-by or --cursor, not both.")
    elif given["table"] or batch_by or cursor:
        raise click.UsageError("--table, --batch-by and --cursor need --from DB.")
    elif not files:
        raise click.UsageError("Name at least one FILE.")


def _paths_and_stdin(files: tuple[str, ...]) -> list[str | BinaryIO]:
    return [sys.stdin.buffer if file == "-" else file for file in files]


def _load(
    source: str, files: tuple[str, ...], folder: Path, as_json: bool, given: dict[str, Any]
) -> int:
    from collections import Counter

    from driftdesk.cli import output
    from driftdesk.engine.model.errors import InputError
    from driftdesk.engine.model.kafka import is_topic
    from driftdesk.engine.model.report import Rows
    from driftdesk.engine.model.wording import counted
    from driftdesk.engine.views.layout.text import printable, row_counts

    _check_input(files, given)
    workspace, code, topic = open_workspace(folder), 0, any(map(is_topic, files))
    statuses: Counter[str] = Counter()
    rows: Counter[str] = Counter()
    with progress(f"Loading {source}") as advance:
        for report in workspace.load(source, _paths_and_stdin(files), on_progress=advance, **given):
            if isinstance(report, InputError):
                click.echo(f"error: {printable(report)}", err=True)
                if not topic:  # A topic's problem is not that of one batch.
                    statuses["unreadable"] += 1
                code = 2
                continue
            if as_json:
                click.echo(report.model_dump_json())
            else:
                output.print_report(report, hints=not given.get("backfill"))
            statuses[report.status] += 1
            rows.update(report.rows.model_dump())
            code = max(code, int(any(finding.holds for finding in report.findings)))
    if (given["cursor"] or topic) and not (statuses or code or as_json):
        output.say("No new messages." if topic else "No new rows.")
    if statuses.total() > 1 and not as_json:
        batches = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
        total = counted(statuses.total(), "batch", "batches")
        output.say((f"{total}: {batches}. {row_counts(Rows(**rows))}.", "bold"))
    if (given["database"] or topic) and statuses.keys() <= {"skipped"} and not as_json:
        output.print_missed_deadlines(workspace.incidents(source))
    return code
