"""What every writing command does with its action."""

from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from driftdesk.engine import Action, Desk, Selection


def act(desk: "Desk", action: "Action", given: dict[str, Any]) -> int:
    """Perform or preview it, print the outcome, and give 1 if a replayed batch is still held."""
    from driftdesk.cli import output
    from driftdesk.engine import Replay

    with output.progress("Working") as advance:
        if given["dry_run"]:
            outcome = desk.preview(action, given["why"])
        else:
            outcome = desk.perform(action, given["why"], on_progress=advance)
    replayed = isinstance(action, Replay)
    if given["as_json"] and given.get("per_batch"):
        for report in outcome.reports:
            click.echo(report.model_dump_json())
    elif given["as_json"]:
        click.echo(outcome.model_dump_json(exclude={"basis"}))
    else:
        output.print_outcome(outcome, dry_run=given["dry_run"])
        if isinstance(action, Replay) and not action.replay and outcome.commit:
            output.say((f"To judge waiting rows again: driftdesk replay {action.source}", "dim"))
    return int(replayed and any(report.status == "held" for report in outcome.reports))


def selection(desk: "Desk", given: dict[str, Any]) -> "Selection":
    from driftdesk.engine import Selection

    if given["rows"] and not given["batch"]:
        raise click.UsageError("--row needs --batch: rows are numbered within their batch.")
    rows = [(desk.batch(given["batch"]).batch, row) for row in given["rows"]]
    named = {name: given[name] for name in ("batch", "field", "rule", "value", "search")}
    return Selection(rows=rows or None, **named)
