"""Alert routes, and the alerts that have not reached them."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from driftdesk.cli import options
from driftdesk.cli.options import examples, open_workspace

if TYPE_CHECKING:
    from driftdesk.engine.api import InternalWorkspace

_NO_ROUTES = "driftdesk.toml has no routes, so nobody is alerted. Add a [routes.NAME] section."


@click.group(invoke_without_command=True, epilog=examples("alerts", "alerts test pager"))
@options.reporting
@click.pass_context
def alerts(context: click.Context, folder: Path, as_json: bool) -> int:
    """Show the alert routes, and the alerts that are undelivered (exit 1)."""
    if context.invoked_subcommand:
        # Ignoring a -w here would page through another workspace's routes.
        if ParameterSource.COMMANDLINE in map(context.get_parameter_source, context.params):
            raise click.UsageError(f"Put the options after `{context.invoked_subcommand}`.")
        return 0
    workspace = open_workspace(folder)
    if not as_json:
        _print_routes(workspace)
    return _print_undelivered(workspace, as_json)


@alerts.command("test", epilog=examples("alerts test pager", "alerts test"))
@click.argument("routes", nargs=-1, metavar="[ROUTE]...")
@options.reporting
def try_routes(routes: tuple[str, ...], folder: Path, as_json: bool) -> int:
    """Send a test alert to each route named, or to all. Exits 1 if one fails.

    On PagerDuty this is a real page, which is resolved at once.
    """
    from driftdesk.cli.output import say

    workspace, code = open_workspace(folder), 0
    if not workspace.settings.routes:
        raise click.ClickException(_NO_ROUTES)
    for name in routes or workspace.settings.routes:
        problem = workspace.test_route(name)
        code = max(code, int(bool(problem)))
        if as_json:
            click.echo(json.dumps({"route": name, "delivered": not problem, "problem": problem}))
        else:
            say(f"{name}: ", (f"failed: {problem}", "red") if problem else ("delivered", "green"))
    return code


@alerts.command(epilog=examples("alerts retry", "alerts retry pager"))
@click.argument("route", required=False)
@options.reporting
def retry(route: str | None, folder: Path, as_json: bool) -> int:
    """Try undelivered alerts again now, even those that a service rejected."""
    workspace = open_workspace(folder)
    workspace.retry_alerts(route)
    return _print_undelivered(workspace, as_json)


@alerts.command(epilog=examples("alerts dismiss chat --why 'channel archived'"))
@click.argument("route", required=False)
@options.writing
def dismiss(route: str | None, why: str | None, dry_run: bool, folder: Path, as_json: bool) -> None:
    """Give up on undelivered alerts. Their incidents stay open, and go on reminding."""
    from driftdesk.cli.output import say
    from driftdesk.engine.model.wording import counted

    entries = open_workspace(folder).dismiss_alerts(route, why=why, dry_run=dry_run)
    if as_json:
        for entry in entries:
            click.echo(entry.model_dump_json())
    else:
        say(f"{'Would dismiss' if dry_run else 'Dismissed'} {counted(len(entries), 'alert')}.")


def _print_routes(workspace: "InternalWorkspace") -> None:
    from driftdesk.cli.output import say, state, table

    if not (routes := workspace.settings.routes):
        say(_NO_ROUTES)
        return
    owners = {status.source: status.owner.team for status in workspace.views.statuses()}
    covered = {
        name: [source for source, team in owners.items() if route.takes(source, team, "critical")]
        for name, route in routes.items()
    }
    table(
        ("route", "type", "from", "sources"),
        [
            (name, route.type, route.severity, ", ".join(covered[name]) or "-")
            for name, route in routes.items()
        ],
    )
    if missed := sorted(set(owners).difference(*covered.values())):
        say(state("warn"), f" No route takes {', '.join(missed)}.")


def _print_undelivered(workspace: "InternalWorkspace", as_json: bool) -> int:
    from driftdesk.cli.output import ago, say, table

    entries = workspace.alerts()
    if as_json:
        for entry in entries:
            click.echo(entry.model_dump_json())
    elif entries:
        table(
            ("undelivered to", "incident", "event", "raised", "state", "tries", "problem"),
            [
                (
                    entry.route,
                    entry.alert.incident,
                    entry.alert.event,
                    ago(entry.alert.at),
                    entry.state,
                    entry.attempts,
                    entry.problem or "waiting its turn",
                )
                for entry in entries
            ],
        )
        say(("Once the cause is put right: driftdesk alerts retry", "dim"))
    elif workspace.settings.routes:
        say("No alert is undelivered.")
    return int(bool(entries))
