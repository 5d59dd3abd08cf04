"""Watching the tables that a team already has."""

import shlex
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftdesk.cli import options
from driftdesk.cli.options import examples, open_workspace

if TYPE_CHECKING:
    from driftdesk.engine.model.settings import Monitor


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

    Nothing is moved or held: a critical finding (exit 1) is about rows that have already landed.
    Later runs need only SOURCE, and with none, every monitored source is read.
    """
    from driftdesk.cli import output
    from driftdesk.engine.model.errors import DriftdeskError
    from driftdesk.engine.model.report import Report
    from driftdesk.engine.views.layout.report import finding_entry
    from driftdesk.engine.views.layout.text import printable

    workspace, code = open_workspace(folder), 0
    if not source and any(given.values()):
        raise click.UsageError("Name the SOURCE that these options are for.")
    if not (sources := [source] if source else workspace.monitored_sources()):
        raise click.UsageError("No source is monitored yet. Start with: driftdesk infer --from DB")
    for name in sources:
        seen, began = False, datetime.now(UTC)
        try:
            for result in workspace.scan(name, full=full, **given):
                seen = True
                reports = [result] if isinstance(result, Report) else result.reports
                if as_json:
                    for report in reports:
                        click.echo(report.model_dump_json())
                elif isinstance(result, Report):
                    output.print_report(result)
                else:
                    output.print_outcome(result, dry_run=False)
                code = max(
                    code,
                    int(any(finding.holds for report in reports for finding in report.findings)),
                )
        except DriftdeskError as error:
            if source:
                raise
            click.echo(f"error: {name}: {printable(error)}", err=True)
            code = max(code, error.exit_code)
            continue
        unresolved = workspace.incidents(name)
        for incident in unresolved:
            if not (incident.batch or incident.by_the_clock) and incident.opened_at >= began:
                code = max(code, int(incident.finding.holds))  # No report has shown it.
                if not as_json:
                    output.print_blocks([finding_entry(incident.finding)])
        if seen:
            continue
        code = max(code, int(any(incident.by_the_clock for incident in unresolved)))
        if not as_json:
            still = ", ".join(i.incident for i in unresolved if not i.by_the_clock)
            output.say(f"{name}: no new batches.", f" Still open: {still}." if still else "")
            output.print_missed_deadlines(unresolved)
    return code


def next_command(source: str, monitor: "Monitor | None") -> str:
    """Spell out the command that starts a source whose contract was just drafted."""
    from driftdesk.engine.model.urls import storable

    if not monitor:
        return f"driftdesk ingest {source} FILE..."
    words = ["--from", storable(monitor.database)]
    words += ["--table", monitor.table]
    if monitor.batch_by:
        words += ["--batch-by", monitor.batch_by]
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

    drafted = 0
    with TemporaryDirectory() as unused:
        workspace = open_workspace(Path(unused) if dry_run else folder, create=True)
        drafts = workspace.draft_tables(database, schema, overwrite=force, dry_run=dry_run)
        for source, draft in drafts:
            if isinstance(draft, DriftdeskError):
                say((f"{source}  ", "bold"), (f"not drafted: {draft}", "yellow"))
                continue
            drafted += 1
            contract, found = draft.document.contract, draft.monitor
            assert found
            facts = [
                counted(len(contract.fields), "field"),
                f"key {', '.join(contract.key)}" if contract.key else "no key",
                f"batches by {found.batch_by}" if found.batch_by else "each state is one batch",
            ]
            if found.quarantine_table:
                facts.append(f"rejects in {found.quarantine_table}")
            say((f"{source}  ", "bold"), f"{found.table}: {', '.join(facts)}")
    if dry_run:
        say("Dry run, nothing written.")
    elif drafted:
        say(f"Drafted {counted(drafted, 'contract')}, and named the tables in {FILE}.")
        say("Read them over, then: driftdesk monitor (once), or driftdesk watch")
    return 0 if drafted else 2
