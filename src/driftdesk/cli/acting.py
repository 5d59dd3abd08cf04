"""What every writing command does with its action."""

from typing import TYPE_CHECKING, Any

import click

from driftdesk.cli.progress import progress

if TYPE_CHECKING:
    from driftdesk.engine.api import InternalWorkspace
    from driftdesk.engine.model.actions import Action, Selection


def act(workspace: "InternalWorkspace", action: "Action", given: dict[str, Any]) -> int:
    """Perform or preview an action and print its outcome. Returns 1 if a batch is still held."""
    from driftdesk.cli import output
    from driftdesk.engine.model.actions import EditContract, Revalidating

    with progress("Working") as advance:
        outcome = workspace.perform(
            action, given["why"], dry_run=given["dry_run"], on_progress=advance
        )
    if given["as_json"] and given.get("per_batch"):
        for report in outcome.reports:
            click.echo(report.but(landed_diff=outcome.landed_diff).model_dump_json())
    elif given["as_json"]:
        click.echo(outcome.model_dump_json())
    else:
        output.print_outcome(outcome, dry_run=given["dry_run"])
        if (
            isinstance(action, EditContract)
            and not (action.replay or action.landed)
            and outcome.commit
        ):
            output.say((f"To validate waiting rows again: driftdesk replay {action.source}", "dim"))
    return int(
        isinstance(action, Revalidating)
        and any(report.status == "held" for report in outcome.reports)
    )


def selection(given: dict[str, Any]) -> "Selection":
    """Build the selection of rows that a command's options name."""
    from driftdesk.engine.model.actions import Selection

    return Selection.of(
        **{n: given[n] for n in ("batch", "rows", "field", "rule", "value", "search")}
    )
