"""Changing a contract."""

from collections.abc import Callable
from typing import Any

import click

from driftdesk.cli import options
from driftdesk.cli.acting import act
from driftdesk.cli.options import examples, open_workspace

_replay = click.option("--replay", is_flag=True, help="Replay waiting rows in the same commit.")


@click.command(
    epilog=examples("approve orders currency CAD", "approve orders currency CAD MXN --replay")
)
@click.argument("source")
@click.argument("field")
@click.argument("values", nargs=-1, required=True, metavar="VALUE...")
@_replay
@options.writing
def approve(source: str, field: str, values: tuple[str, ...], replay: bool, **given: Any) -> int:
    """Add values to a field's list, as a new contract version."""
    from driftdesk.engine.model.actions import EditContract
    from driftdesk.engine.model.fixes import Approve

    edits: list[Any] = [Approve(field=field, values=list(values))]
    return act(
        open_workspace(given["folder"]),
        EditContract(source=source, edits=edits, replay=replay),
        given,
    )


def _step(name: str, metavar: str, help: str) -> Callable[[options.Function], options.Function]:
    return click.option(name, nargs=len(metavar.split()), multiple=True, metavar=metavar, help=help)


@click.command(
    epilog=examples(
        "edit orders --alias amount amount_cents --replay",
        "edit orders --map currency usd USD --adopt coupon string --landed --dry-run",
        "edit orders --set note required false",
        "edit orders",
    )
)
@click.argument("source")
@_step("--approve", "FIELD VALUE", "Add a value to the field's list.")
@_step("--map", "FIELD FROM TO", "Read one value as another.")
@_step("--alias", "FIELD NAME", "Read the field from a new name too.")
@_step("--adopt", "FIELD TYPE", "Add a field that the feed has gained.")
@_step("--format", "FIELD FORMAT", "Allow a date format, such as %d/%m/%Y.")
@_step("--null-token", "FIELD TOKEN", "Read this text as null.")
@_step("--set", "FIELD SETTING VALUE", "Set any setting of a field.")
@_step("--option", "SETTING VALUE", "Set one of the contract's own, such as csv.decimal.")
@click.option("--key", metavar="FIELD,...", help="Change the key. Empty for none.")
@_replay
@click.option("--landed", is_flag=True, help="Give the edits to landed rows too, and replay.")
@options.writing
def edit(source: str, replay: bool, landed: bool, **given: Any) -> int:
    """Make any number of edits to a contract, as one version.

    With no edit given, opens the contract in $EDITOR and checks it on return.
    """
    from driftdesk.engine.model.actions import EditContract
    from driftdesk.engine.model.errors import DriftdeskError
    from driftdesk.engine.model.fixes import edits_from

    workspace = open_workspace(given["folder"])
    named = {
        n: given[n] for n in ("adopt", "approve", "map", "alias", "format", "null_token", "key")
    }
    named |= {n: [(*where, _typed(value)) for *where, value in given[n]] for n in ("set", "option")}
    if edits := edits_from(named):
        return act(
            workspace, EditContract(source=source, edits=edits, replay=replay, landed=landed), given
        )
    document = workspace.contract(source)
    text = _in_editor(document.text)
    action = EditContract(
        source=source, text=text, based_on=document.hash, replay=replay, landed=landed
    )
    try:
        return act(workspace, action, given)
    except DriftdeskError as error:
        from tempfile import NamedTemporaryFile

        with NamedTemporaryFile("w", prefix=f"{source}-", suffix=".yaml", delete=False) as kept:
            kept.write(text)
        raise type(error)(f"{error} Your text is in {kept.name}.") from None


def _in_editor(text: str) -> str:
    import os
    import sys

    if not sys.stdin.isatty() and not (os.environ.get("VISUAL") or os.environ.get("EDITOR")):
        raise click.UsageError("Name an edit, such as --alias FIELD NAME.")
    return click.edit(text, extension=".yaml", require_save=False) or text


def _typed(text: str) -> bool | int | float | str:
    if text in ("true", "false"):
        return text == "true"
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text
