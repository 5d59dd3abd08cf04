"""Watching the tables that a team already has."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftdesk.cli import options
from driftdesk.cli.options import examples, open_workspace

if TYPE_CHECKING:
    from driftdesk.engine.inputs.protocol import Input


@click.command(
    epilog=examples(
        "monitor orders --from shop.duckdb --table shop.orders --batch-by _dlt_load_id",
        "monitor orders --from postgresql://app@db/shop --table orders --quarantine-table rejects",
        "monitor orders --write",
        "monitor",
    )
)
@click.argument("source", required=False)
@click.option("--from", "database", metavar="DB", help="A DuckDB file or a postgresql:// URL.")
@click.option("--table", help="The landing table.")
@click.option(
    "--batch-by", metavar="EXPR", help="One batch per value of this. Default: a load id or a date."
)
@click.option("--quarantine-table", metavar="TABLE", help="Where the loader puts what it rejects.")
@click.option("--write", is_flag=True, help="Let fixes run in that database, until the next run.")
@click.option(
    "--full", is_flag=True, help="Compare every batch, though none seems to have changed."
)
@options.reporting
def monitor(source: str | None, full: bool, folder: Path, as_json: bool, **given: Any) -> int:
    """Check the new and changed batches of your own table, where it is.

    Nothing is copied or held: a critical finding (exit 1) is about rows that have already landed.
    Later runs need only SOURCE, and with none, every monitored source is read.
    """
    from driftdesk.cli import output
    from driftdesk.engine.model.errors import DriftdeskError
    from driftdesk.engine.model.report import Report
    from driftdesk.engine.ops.monitor import monitored_sources, run_monitor
    from driftdesk.text import printable

    workspace, code = open_workspace(folder), 0
    if not source and any(given.values()):
        raise click.UsageError("Name the SOURCE that these options are for.")
    if not (sources := [source] if source else workspace.view(monitored_sources)):
        raise click.UsageError("No source is monitored yet. Start with: driftdesk infer --from DB")
    for name in sources:
        seen = False
        try:
            for each in workspace.view(run_monitor, name, given, full=full):
                reports, seen = [each] if isinstance(each, Report) else each.reports, True
                if as_json:
                    for report in reports:
                        click.echo(report.model_dump_json())
                elif isinstance(each, Report):
                    output.print_report(each)
                else:
                    output.print_outcome(each, dry_run=False)
                code = max(code, int(any(f.holds for r in reports for f in r.findings)))
        except DriftdeskError as error:
            if source:
                raise
            click.echo(f"error: {name}: {printable(error)}", err=True)
            code = max(code, error.exit_code)
            continue
        if not (seen or as_json):
            still = ", ".join(each.incident for each in workspace.incidents(name))
            output.say(f"{name}: no new batches." + f" Still open: {still}." * bool(still))
    return code


def table_samples(given: "Input") -> "Input":
    """A table that could be monitored is sampled as `monitor` would read it."""
    from driftdesk.engine.inputs import delta
    from driftdesk.engine.inputs.database import DatabaseTable
    from driftdesk.engine.monitor.discover import TableSamples

    if not isinstance(given, DatabaseTable):
        return given
    location = str(given.location)
    if not location.startswith("postgres") and delta.is_table(location):
        return given
    return TableSamples(location, given.table, given.batch_by)


def next_command(source: str, samples: "Input") -> str:
    from driftdesk.engine.model.urls import without_passwords
    from driftdesk.engine.monitor.discover import TableSamples

    if not isinstance(samples, TableSamples):
        return f"driftdesk ingest {source} FILE..."
    words = ["--from", without_passwords(samples.location).replace(":***@", "@")]
    words += ["--table", samples.table]
    words += ["--batch-by", samples.batch_by] if samples.batch_by else []
    return f"driftdesk monitor {source} {shlex.join(words)}"


def infer_tables(
    database: str, schema: str | None, folder: Path, force: bool, dry_run: bool
) -> int:
    """Draft a contract for each table, and name them all in driftdesk.toml."""
    from tempfile import TemporaryDirectory

    from driftdesk.cli.output import say
    from driftdesk.engine.model.errors import DriftdeskError
    from driftdesk.engine.model.settings import FILE
    from driftdesk.engine.model.wording import counted
    from driftdesk.engine.monitor.discover import TableSamples, find_monitors
    from driftdesk.engine.ops.monitor import add_to_settings

    location = database if "://" in database else str(Path(database).expanduser().absolute())
    found, drafted = find_monitors(location, schema, None), {}
    with TemporaryDirectory() as unused:
        workspace = open_workspace(Path(unused) if dry_run else folder, create=True)
        for source, each in found.items():
            samples = TableSamples(location, each.table, each.batch_by, most_rows=1_000_000)
            try:
                draft = workspace.draft(source, samples, {}, overwrite=force, dry_run=dry_run)
            except DriftdeskError as error:
                say((f"{source}  ", "bold"), (f"not drafted: {error}", "yellow"))
                continue
            contract, drafted[source] = draft.document.contract, each
            facts = [
                counted(len(contract.fields), "field"),
                f"key {', '.join(contract.key)}" if contract.key else "no key",
                f"batches by {each.batch_by}" if each.batch_by else "each state is one batch",
                *([f"rejects in {each.quarantine_table}"] if each.quarantine_table else []),
            ]
            say((f"{source}  ", "bold"), f"{each.table}: {', '.join(facts)}")
        workspace.view(add_to_settings, drafted)
    if dry_run:
        say("Dry run, nothing written.")
    elif drafted:
        say(f"Drafted {counted(len(drafted), 'contract')}, and named the tables in {FILE}.")
        say("Read them over, then: driftdesk monitor (once), or driftdesk watch")
    return 0 if drafted else 2
