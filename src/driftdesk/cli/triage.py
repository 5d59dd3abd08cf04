"""Mending rows and batches."""

from typing import Any

import click

from driftdesk.cli import options
from driftdesk.cli.acting import act, selection
from driftdesk.cli.options import examples, open_workspace

_onward = click.option(
    "--onward", is_flag=True, help="Repair every later batch too, until the repair is stopped."
)


@click.command(epilog=examples("fix b-000042 --dry-run", "fix i-000007 --onward"))
@click.argument("target", metavar="BATCH|INCIDENT")
@_onward
@options.writing
def fix(target: str, onward: bool, **given: Any) -> int:
    """Apply the fix that a batch's or an incident's findings suggest, and replay."""

    workspace = open_workspace(given["folder"])
    return act(workspace, workspace.views.fix_for(target, onward), given)


@click.command(
    epilog=examples(
        "replay orders", "replay orders --batch b-000042", "replay orders --field currency"
    )
)
@click.argument("source")
@options.selecting
@click.option(
    "--whole",
    is_flag=True,
    help="Validate landed rows again too. With --field, only that can change.",
)
@options.writing
def replay(source: str, whole: bool, **given: Any) -> int:
    """Validate quarantined rows and held batches again, under the current contract.

    Rows that pass land in their own batch. Exits 1 if a batch is still held.
    """
    from driftdesk.engine.model.actions import Replay

    action = Replay.of(source, selection(given), whole)
    return act(open_workspace(given["folder"]), action, given | {"per_batch": True})


@click.command(
    epilog=examples(
        "repair b-000042 amount --scale 100",
        "repair b-000042 amount --scale 100 --where \"region = 'IN'\" --onward",
        "repair b-000042 placed_at --shift -4",
        "repair b-000042 sku --sql 'upper(trim(sku))'",
    )
)
@click.argument("batch")
@click.argument("field")
@click.option("--scale", metavar="FACTOR", help="Multiply, by a number or a fraction such as 1/60.")
@click.option("--shift", metavar="HOURS", help="Move a timestamp.")
@click.option("--zone", help="Read times that have no offset as being in this zone.")
@click.option("--set", metavar="VALUE", help="Replace with this value.")
@click.option("--sql", metavar="EXPR", help="Replace with a SQL expression over the row.")
@click.option("--swap", metavar="FIELD", help="Exchange with another field.")
@click.option("--where", metavar="EXPR", help="Only in rows where this SQL predicate holds.")
@click.option("--round", is_flag=True, help="Round the result to the field's decimals.")
@_onward
@options.writing
def repair(batch: str, field: str, onward: bool, **given: Any) -> int:
    """Record a fix to a field's values, and replay the batch with it.

    The archived file is never changed.
    """
    from driftdesk.engine.model.actions import RepairRows
    from driftdesk.engine.model.fixes import repair_from

    names = ("scale", "shift", "zone", "set", "sql", "swap", "where", "round")
    step = repair_from(field, {name: given[name] for name in names})
    workspace = open_workspace(given["folder"])
    source = workspace.batch(batch).source
    return act(workspace, RepairRows(source=source, repairs={batch: [step]}, onward=onward), given)


@click.command(epilog=examples("repairs orders", "repairs orders --stop 1"))
@click.argument("source")
@click.option("--stop", type=int, metavar="N", help="Apply this repair to no more batches.")
@options.writing
def repairs(source: str, stop: int | None, **given: Any) -> int:
    """List a source's repairs, or stop one."""
    from driftdesk.cli import output
    from driftdesk.engine.model.actions import StopRepair

    workspace = open_workspace(given["folder"])
    if stop is not None:
        return act(workspace, StopRepair(source=source, repair=stop), given)
    found = workspace.repairs(source)
    if given["as_json"]:
        for recorded in found:
            click.echo(recorded.model_dump_json())
    elif found:
        rows = [
            (
                recorded.id,
                f"{recorded.batch} onward" if recorded.onward else recorded.batch,
                "stopped" if recorded.stopped else "active",
                recorded.repair.describe(),
            )
            for recorded in found
        ]
        output.table(("repair", "for", "state", "what"), rows)
    else:
        output.say(f"{source} has no repairs.")
    return 0


@click.command(
    epilog=examples("accept b-000042 --why 'Black Friday'", "accept b-000042 --new-normal")
)
@click.argument("batch")
@click.option("--new-normal", is_flag=True, help="Restart the affected baselines from this batch.")
@click.option("--once", is_flag=True, help="Keep this batch out of the baseline.")
@click.option("--replaces", metavar="BATCH", help='Answer "add or replace?" by replacing BATCH.')
@options.writing
def accept(batch: str, new_normal: bool, once: bool, replaces: str | None, **given: Any) -> int:
    """Waive a batch's findings, and count it as normal.

    Its good rows land. Rows that break the contract stay in quarantine.
    """
    from driftdesk.engine.model.actions import Accept, baseline_policy

    workspace, policy = open_workspace(given["folder"]), baseline_policy(new_normal, once)
    source = workspace.batch(batch).source
    action = Accept(source=source, batches=[batch], policy=policy, replaces=replaces)
    return act(workspace, action, given | {"per_batch": True})


@click.command(
    epilog=examples(
        "discard orders --batch b-000042 --why 'sent by mistake'",
        "discard orders --field currency --value XXX --why 'test orders'",
    )
)
@click.argument("source")
@options.selecting
@click.option("--all", "everything", is_flag=True, help="Every row in the source's quarantine.")
@options.writing
def discard(source: str, everything: bool, **given: Any) -> int:
    """Give up on quarantined rows, or on a held batch. They are kept, and undo restores them."""
    from driftdesk.engine.model.actions import Discard

    return act(
        open_workspace(given["folder"]), Discard.of(source, selection(given), everything), given
    )


@click.command(epilog=examples("retract b-000042 --why 'loaded from staging'"))
@click.argument("batch")
@options.writing
def retract(batch: str, **given: Any) -> int:
    """Take a batch that proved bad out of landing, and free its keys."""
    from driftdesk.engine.model.actions import Retract

    return act(open_workspace(given["folder"]), Retract(batch=batch), given)


@click.command(epilog=examples("undo 57", "undo 57 --dry-run"))
@click.argument("commit", type=int)
@options.writing
def undo(commit: int, **given: Any) -> int:
    """Reverse a load or an operator's action, by its number in the log.

    Refuses, saying why, where later work depends on it.
    """
    from driftdesk.engine.model.actions import Undo

    return act(open_workspace(given["folder"]), Undo(commit=commit), given)
