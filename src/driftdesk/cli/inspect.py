"""Looking at a workspace without the console."""

import json
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftdesk.cli import options
from driftdesk.cli.acting import selection
from driftdesk.cli.options import examples, open_workspace

if TYPE_CHECKING:
    from driftdesk.engine.types import SourceStatus


@click.command(
    epilog=examples("status", "status orders --json", "status --prometheus driftdesk.prom")
)
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option(
    "--prometheus",
    is_flag=False,
    flag_value="-",
    metavar="[FILE.prom]",
    help="Print metrics instead, or replace that file with them atomically.",
)
@options.reporting
def status(sources: tuple[str, ...], prometheus: str | None, folder: Path, as_json: bool) -> int:
    """Show each source's health and open incidents.

    Also opens an incident for each overdue source and sends the alerts that are due, so it can run
    from cron. Exits 1 while anything is held, overdue or unreadable, and 2 for a broken contract.
    """
    from driftdesk.cli.output import say, state

    if prometheus not in (None, "-") and not str(prometheus).endswith(".prom"):
        raise click.UsageError("The textfile collector reads only files that end in .prom.")
    workspace = open_workspace(folder)
    found = [status for status in workspace.status() if not sources or status.source in sources]
    for unknown in set(sources) - {status.source for status in found}:
        workspace.contract(unknown)
    if prometheus == "-":
        click.echo(workspace.metrics(found), nl=False)
    elif prometheus:
        workspace.write_metrics(found, Path(prometheus))
    elif as_json:
        for status in found:
            click.echo(status.model_dump_json())
    elif not found:
        say("No sources yet. Next: driftdesk infer SOURCE FILE...")
    else:
        _print_statuses(found)
        if undelivered := len(workspace.alerts()):
            say(state("warn", 9), f" Undelivered alerts: {undelivered:,}. See `driftdesk alerts`.")
    if any(status.problem for status in found):
        return 2
    critical = any(status.health in ("critical", "broken") for status in found)
    return int(
        critical or any(status.held_batches or status.overdue or status.blocked for status in found)
    )


def _print_statuses(statuses: "list[SourceStatus]") -> None:
    from driftdesk.cli.output import Count, ago, state, table

    headings = ("source", "health", "last arrival", "batches", "landed", "quarantined", "held")
    rows = []
    for status in statuses:
        counts = status.batches, status.rows.landed, status.rows.quarantined, status.rows.held
        rows.append(
            [status.source, state(status.health), ago(status.last_arrival), *map(Count, counts)]
        )
    table(headings, rows)
    for status in statuses:
        _print_details(status)


def _print_details(status: "SourceStatus") -> None:
    """Print what is wrong with a source, and how current its published copies are."""
    from driftdesk.cli.output import ago, say, state
    from driftdesk.engine.model.wording import counted, listed

    if status.problem:
        say(state("broken", 9), f" {status.problem}")
    if status.blocked:
        say(state("critical", 9), f" {status.source}: {status.blocked}")
    if status.unchecked:
        label = "learning " if status.learning else "unchecked"
        say((label, "dim"), f" {status.source}: not yet checked: {'; '.join(status.unchecked)}.")
    for behind in status.lag:
        unread = f"{counted(behind.messages, 'message')} of {behind.topic} unread"
        say(("lag      ", "dim"), f" {status.source}: {unread}, seen {ago(behind.seen_at)}")
    for copy in status.published:
        lag = "not checked" if copy.problem else "current"
        if copy.commits_behind:
            commits = counted(copy.commits_behind, "commit")
            lag = f"{commits} behind, the first {ago(copy.behind_since)}"
        say(("published", "dim"), f" {status.source} at {copy.destination}: {lag}")
    for incident in status.incidents:
        where = f" ({incident.batch})" if incident.batch else ""
        answered = f" [{incident.acknowledged_by} is on it]" if incident.acknowledged_by else ""
        say(
            state(incident.severity, 9),
            (f" {incident.incident}", "bold"),
            f" {status.source}{where}: {incident.finding.message}{answered}",
        )
        if incident.consumers:
            say((f"{'':9} Reaches {listed(incident.consumers, 10)}.", "dim"))


@click.command(
    epilog=examples("report b-000042", "report 42 --json", "report 42 --markdown > ticket.md")
)
@click.argument("batch")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a ticket.")
@options.reporting
def report(batch: str, markdown: bool, folder: Path, as_json: bool) -> None:
    """Show a batch's report as it stands now.

    --markdown and --json add the schema diff, and each field against its baseline.
    """
    from driftdesk.cli import output
    from driftdesk.engine.views.layout.markdown import report_as_markdown
    from driftdesk.engine.views.layout.report import report_blocks

    if markdown and as_json:
        raise click.UsageError("Choose one of --markdown and --json.")
    workspace = open_workspace(folder)
    if as_json:
        click.echo(workspace.views.drift_report(batch).model_dump_json())
    elif markdown:
        click.echo(report_as_markdown(workspace.views.drift_report(batch)), nl=False)
    else:
        found = workspace.report(batch)
        output.print_blocks(report_blocks(found))
        output.print_fix_hint(found)
        if found.landed_diff:
            output.print_landed_diff(found.landed_diff)


@click.command(
    epilog=examples("quarantine orders", "quarantine orders --field currency --limit 50")
)
@click.argument("source")
@options.selecting
@click.option("--limit", type=click.IntRange(0), default=5, help="Rows to show. Default: 5.")
@options.reporting
def quarantine(source: str, limit: int, **given: Any) -> None:
    """Show why a source's rows are in quarantine, and some of the rows."""
    from driftdesk.cli import output
    from driftdesk.cli.output import Count, say
    from driftdesk.engine.model.wording import shorten

    workspace = open_workspace(given["folder"])
    chosen = selection(given)
    page = workspace.views.quarantined(source, chosen, 0, limit)
    if given["as_json"]:
        for record in page.records:
            click.echo(record.model_dump_json(exclude={"cells"}))
        return
    if not page.total:
        say(f"No such rows in the quarantine of {source}.")
        return
    output.table(
        ("rows", "field", "rule", "value", "reason"),
        [
            (
                Count(group.rows),
                group.field or "",
                group.rule,
                f"({group.distinct:,} values)"
                if group.distinct > 1
                else shorten(group.value or "", 30),
                group.message,
            )
            for group in workspace.views.reason_groups(source, chosen)
        ],
    )
    for record in page.records:
        say()
        say((f"{record.batch} row {record.row}  ", "bold"), shorten(record.payload, 2000))
        for reason in record.reasons:
            value = "" if reason.value is None else f" is {shorten(reason.value)!r}, and"
            place = f"{reason.value}: " if reason.value else ""
            subject = f"{reason.field}{value} " if reason.field else place
            say((f"  {subject}{reason.message}", "yellow"))
    if page.total > len(page.records):
        say((f"{len(page.records):,} of {page.total:,} rows. Use --limit for more.", "dim"))


@click.command(epilog=examples("log", "log orders --limit 100 --json"))
@click.argument("source", required=False)
@click.option("-n", "--limit", type=click.IntRange(1), default=50, help="Default: 50.")
@options.reporting
def log(source: str | None, limit: int, folder: Path, as_json: bool) -> None:
    """Show the audit log, newest first: who did what, when and why."""
    from driftdesk.cli import output

    workspace = open_workspace(folder)
    entries = workspace.log(source, limit=limit)
    if source and not entries:
        workspace.contract(source)
    if as_json:
        for entry in entries:
            click.echo(entry.model_dump_json())
        return
    rows = []
    for entry in entries:
        what = f"{entry.summary} ({entry.why})" if entry.why else entry.summary
        if entry.undone:
            what += " [undone]"
        at = f"{entry.at:%Y-%m-%d %H:%M}"
        rows.append((entry.commit, at, entry.actor, entry.source or "", entry.action, what))
    output.table(("commit", "when (UTC)", "who", "source", "action", "what"), rows)


@click.command(
    epilog=examples(
        "sql 'select currency, sum(amount) from landing.orders group by 1'",
        "sql 'select batch, status, quarantined from ledger.batches' --json",
    )
)
@click.argument("query")
@options.reporting
def sql(query: str, folder: Path, as_json: bool) -> None:
    """Run a read-only query on the warehouse, taking its lock as driftdesk does."""
    from driftdesk.cli import output

    result = open_workspace(folder).sql(query)
    if as_json:
        for chunk in result.to_batches(10_000):
            for row in _rows(chunk):
                click.echo(
                    json.dumps(dict(zip(chunk.column_names, row, strict=True)), default=_as_json)
                )
        return
    shown = result.slice(0, 1000)
    output.table(result.column_names, _rows(shown))
    if len(result) > len(shown):
        click.echo(f"{len(shown):,} of {len(result):,} rows. --json prints them all.", err=True)


def _rows(table: Any) -> list[tuple[object, ...]]:
    def value(cell: Any) -> object:
        try:
            return cell.as_py()
        except OverflowError:  # Python's dates end with the year 9999.
            return str(cell.cast("string"))

    return list(zip(*([value(cell) for cell in column] for column in table.columns), strict=True))


def _as_json(value: object) -> object:
    if isinstance(value, Decimal):  # A number, unless a reader's float would change it.
        short = int(value) if value == value.to_integral_value() else float(value)
        return short if Decimal(repr(short)) == value else str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value.isoformat() if hasattr(value, "isoformat") else value)
