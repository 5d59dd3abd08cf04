"""Listing incidents, and answering them."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from driftdesk.cli import options
from driftdesk.cli.acting import act
from driftdesk.cli.options import examples, open_workspace


@click.command(epilog=examples("incidents", "incidents orders --since 2025-03-04 --json"))
@click.argument("source", required=False)
@click.option("--all", "everything", is_flag=True, help="The resolved ones too.")
@click.option("--since", metavar="TIME", help="Those too that were resolved after this time.")
@options.reporting
def incidents(
    source: str | None, everything: bool, since: str | None, folder: Path, as_json: bool
) -> None:
    """List the incidents that need a person, worst first."""
    from driftdesk.cli.output import say, state, table

    found = open_workspace(folder).incidents(source, all=everything, since=since)
    if as_json:
        for incident in found:
            click.echo(incident.model_dump_json())
    elif found:
        table(
            ("incident", "source", "severity", "state", "since", "what"),
            [
                (
                    incident.incident,
                    incident.source,
                    state(incident.severity),
                    f"{incident.state}, waiting for SQL"
                    if incident.waiting_for
                    else incident.state,
                    f"{incident.since:%Y-%m-%d %H:%M}",
                    incident.finding.message,
                )
                for incident in found
            ],
        )
    else:
        say("No incidents." if everything or since else "No open incidents.")


@click.command(epilog=examples("incident i-000007", "incident i-000007 --markdown > incident.md"))
@click.argument("name", metavar="INCIDENT")
@click.option("--markdown", is_flag=True, help="Write it up, for its producer or a postmortem.")
@options.reporting
def incident(name: str, markdown: bool, folder: Path, as_json: bool) -> None:
    """Show an incident: its finding, its batches, and who has done what."""
    from driftdesk.cli.output import print_blocks, say
    from driftdesk.engine.model.wording import listed
    from driftdesk.engine.views.layout.report import finding_entry

    if markdown and as_json:
        raise click.UsageError("Give --markdown or --json, not both.")
    workspace = open_workspace(folder)
    if markdown:
        return click.echo(workspace.views.write_up(name), nl=False)
    found = workspace.incident(name)
    if as_json:
        return click.echo(found.model_dump_json())
    say(
        (found.incident, "bold"),
        f"  {found.source}  {found.state}, since {found.since:%Y-%m-%d %H:%M} UTC",
    )
    print_blocks([finding_entry(found.finding)])
    if found.waiting_for:
        say(f"  waiting for someone to run {found.waiting_for}")
    if found.batches:
        say(f"  batches: {listed(found.batches, 10)}")
    if found.consumers:
        say(f"  read by: {', '.join(found.consumers)}")
    for entry in reversed(workspace.views.incident_log(name)):
        why = f": {entry.why}" if entry.why else ""
        say((f"  {entry.at:%Y-%m-%d %H:%M}  {entry.actor}  ", "dim"), f"{entry.summary}{why}")
    return None


@click.command(epilog=examples("handover", "handover --since 8h > handover.md"))
@click.option(
    "--since",
    metavar="TIME",
    help="List the changes after this time, or of the last 8h, 2d and so on. Default: 24h.",
)
@options.workspace
def handover(since: str | None, folder: Path) -> None:
    """Write one page of Markdown for the next shift: what is open, changed, in force and due."""
    click.echo(open_workspace(folder).handover(since), nl=False)


@click.command(epilog=examples("dismiss i-000007 --why 'the shop was closed that day'"))
@click.argument("incident")
@options.writing
def dismiss(incident: str, **given: Any) -> int:
    """Close an incident, and leave its rows as they are. The baseline learns nothing from it."""
    from driftdesk.engine.model.actions import Respond

    return act(
        open_workspace(given["folder"]), Respond(incident=incident, response="dismissed"), given
    )


@click.command(epilog=examples("ack i-000007"))
@click.argument("incident")
@options.writing
def ack(incident: str, **given: Any) -> int:
    """Acknowledge an incident: someone is on it."""
    from driftdesk.engine.model.actions import Respond

    action = Respond(incident=incident, response="acknowledged")
    return act(open_workspace(given["folder"]), action, given)


@click.command(epilog=examples("snooze i-000007 8h"))
@click.argument("incident")
@click.argument("duration")
@options.writing
def snooze(incident: str, duration: str, **given: Any) -> int:
    """Stop an incident's reminders for a time, unless it gets worse."""
    from driftdesk.engine.model.actions import Respond
    from driftdesk.engine.model.times import length_of

    until = datetime.now(UTC) + length_of(duration)
    action = Respond(incident=incident, response="snoozed", until=until)
    return act(open_workspace(given["folder"]), action, given)


@click.command(epilog=examples("note i-000007 'checkout will resend at 09:00'"))
@click.argument("incident")
@click.argument("text")
@options.dry_run
@options.reporting
def note(incident: str, text: str, **given: Any) -> int:
    """Add a note to an incident."""
    from driftdesk.engine.model.actions import Respond

    action = Respond(incident=incident, response="noted")
    return act(open_workspace(given["folder"]), action, given | {"why": text})
