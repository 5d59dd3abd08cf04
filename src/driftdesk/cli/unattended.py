"""The commands that a scheduler runs: watch, publish, export and prune."""

import json
import re
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftdesk.cli import options
from driftdesk.cli.options import examples, open_workspace

if TYPE_CHECKING:
    from driftdesk.engine.api import InternalWorkspace
    from driftdesk.engine.types import Pruned


@click.command(epilog=examples("watch", "watch --once", "watch --json -w /srv/gate"))
@click.option("--once", is_flag=True, help="Load what is there now, then exit as ingest would.")
@options.dry_run
@options.reporting
def watch(once: bool, dry_run: bool, folder: Path, as_json: bool) -> int:
    """Ingest files as they arrive in the inboxes, raise overdue sources, and send alerts.

    Inboxes are globs or topics in driftdesk.toml, by source. Files are left where they are, and
    are loaded once. SIGTERM or ctrl+c stops it after the file in hand.
    """
    from driftdesk.cli import output
    from driftdesk.engine.model.report import Report
    from driftdesk.engine.model.urls import is_url, without_passwords
    from driftdesk.engine.views.layout.text import printable

    workspace, code = open_workspace(folder), 0
    inboxes = workspace.settings.inboxes
    for source, patterns in inboxes.items():
        if not workspace.contract_path(source).exists():
            workspace.contract(source)
        for pattern in patterns:
            fixed = re.split(r"[*?[]", pattern)[0].rpartition("/")[0]
            if not is_url(pattern) and not (workspace.path / Path(fixed).expanduser()).is_dir():
                click.echo(printable(f"The inbox folder {fixed} does not exist yet."), err=True)
    if dry_run:
        _print_waiting(workspace, as_json)
        return 0
    signals: list[int] = []

    def stop(number: int, _: object) -> None:
        signals.append(number)
        signal.signal(number, signal.SIG_DFL)  # A second one ends it at once, which is safe too.

    if not once:
        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGTERM, stop)
        for source, patterns in inboxes.items():
            shown = ", ".join(map(without_passwords, patterns))
            click.echo(printable(f"Watching {shown} for {source}."), err=True)
        for source, monitor in workspace.settings.monitors.items():
            click.echo(
                printable(f"Polling {monitor.table} for {source}, every {monitor.every}."), err=True
            )
    if not (inboxes or workspace.settings.monitors):
        click.echo("driftdesk.toml has no [inboxes] or [monitors], so nothing is read.", err=True)
    for result in workspace.watch(lambda: bool(signals), once=once):
        if not isinstance(result, Report):
            click.echo(f"error: {printable(result)}", err=True)
            code = 2
            continue
        if as_json:
            click.echo(result.model_dump_json())
        else:
            output.print_report(result)
        sys.stdout.flush()
        code = max(code, int(any(finding.holds for finding in result.findings)))
    return code if once else 0


def _print_waiting(workspace: "InternalWorkspace", as_json: bool) -> None:
    from driftdesk.cli.output import say

    for source, file in workspace.backlog():
        say(json.dumps({"source": source, "file": file}) if as_json else f"{source}  {file}")


@click.command(
    epilog=examples(
        "export orders -o orders.parquet",
        "export orders --incremental -o exports/orders",
        "export orders --since 57 -o changes.jsonl",
        "export orders --quarantined -o rejects.csv",
    )
)
@click.argument("source")
@click.option(
    "-o", "--out", "--output", type=click.Path(), help="A path or URL. Default: SOURCE.parquet."
)
@click.option(
    "--format", type=click.Choice(["parquet", "csv", "jsonl"]), help="Default: as --out ends."
)
@click.option("--quarantined", is_flag=True, help="The rows in quarantine, with their reasons.")
@click.option("--since", type=click.IntRange(0), metavar="COMMIT", help="Only the changes since.")
@click.option("--incremental", is_flag=True, help="Add a file of new changes to the folder --out.")
@click.option("--verbatim", is_flag=True, help="In CSV, put no ' before text like a formula.")
@options.reporting
def export(out: str | None, incremental: bool, folder: Path, as_json: bool, **what: Any) -> None:
    """Write a source's rows to Parquet, CSV or JSON Lines, for readers that must not lock it.

    Changes have the column _change: an upsert or a delete of the row with that _batch and _row.
    Sensitive fields are not masked.
    """
    from driftdesk.cli.output import say
    from driftdesk.engine.model.wording import counted

    if incremental and (what["since"] is not None or not out):
        raise click.UsageError("--incremental keeps its place in a folder: give --out, no --since.")
    stem = f"{what['source']}.quarantine" if what["quarantined"] else what["source"]
    name = f"{stem}.{what['format'] or 'parquet'}"
    done = open_workspace(folder).export_to(out=out or name, incremental=incremental, **what)
    if as_json:
        click.echo(done.model_dump_json())
    elif not done.file:
        say(f"{done.source} has not changed since commit {done.since}.")
    else:
        deletes = f" and {counted(done.deletes, 'delete')}" if done.deletes else ""
        say(f"{done.file}: {counted(done.rows, 'row')}{deletes}, as of commit {done.commit}")


@click.command(
    epilog=examples(
        "publish orders --to published",
        "publish orders --to s3://lake/clean",
        "publish orders --to kafka://broker:9092/orders.clean",
        "publish orders --to postgresql://loader@db/analytics",
    )
)
@click.argument("source")
@click.option("--to", metavar="FOLDER|URL", help="Default: as [publish] in driftdesk.toml says.")
@click.option("--whole", is_flag=True, help="Write every row again, not only what has changed.")
@options.reporting
def publish(source: str, to: str | None, whole: bool, folder: Path, as_json: bool) -> None:
    """Keep a copy of the landed rows current, in a folder, a bucket, Postgres or a topic.

    A folder also gets catalog.duckdb, which readers can keep open without blocking a load.
    Sensitive fields are not masked.
    """
    from driftdesk.cli.output import say
    from driftdesk.engine.model.wording import counted

    for done in open_workspace(folder).publish(source, to, whole=whole):
        written = f"{counted(done.rows, 'row')} written"
        said = "already current" if done.since == done.commit and not done.rows else written
        if as_json:
            click.echo(done.model_dump_json())
        else:
            say(f"{source} at {done.destination}: {said}, as of commit {done.commit}")


@click.command(epilog=examples("prune --dry-run", "prune orders --older-than 90d"))
@click.argument("source", required=False)
@click.option(
    "--older-than",
    metavar="PERIOD",
    help="Such as 90d. Default: [retention] in driftdesk.toml.",
)
@options.writing
def prune(source: str | None, older_than: str | None, dry_run: bool, **given: Any) -> None:
    """Remove old files from the archive, and old rows that have left quarantine.

    Landed rows stay, and so does all of a batch that is held, has rows in quarantine or is part of
    an open incident. This cannot be undone.
    """
    workspace = open_workspace(given["folder"])
    for pruned in workspace.prune(source, older_than=older_than, why=given["why"], dry_run=dry_run):
        if given["as_json"]:
            click.echo(pruned.model_dump_json())
        else:
            _print_pruned(pruned, "would remove" if dry_run else "removed")


def _print_pruned(pruned: "Pruned", verb: str) -> None:
    from rich.filesize import decimal

    from driftdesk.cli.output import say
    from driftdesk.engine.model.wording import counted, listed

    files = f"{counted(pruned.files, 'archived file')} ({decimal(pruned.bytes)})"
    if pruned.source is None:
        say(f"Never a batch: {verb} {files}.")
        return
    released = counted(pruned.settled_rows, "old quarantine row")
    say((pruned.source, "bold"), f": {verb} {files} and {released}.")
    if pruned.batches:
        say(
            f"  {listed(pruned.batches)} can no longer be rebuilt, repaired or replayed."
            f" Still in landing: {counted(pruned.landed_rows, 'row')}."
        )
    if pruned.settled_rows:
        say("  The commits that took those rows out of quarantine can no longer be undone.")
    if pruned.kept_open:
        say(f"  Kept, because still open: {listed(pruned.kept_open)}.")
