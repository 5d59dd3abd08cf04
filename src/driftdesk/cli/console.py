"""Opening the console, on a workspace or on the demo."""

import gc
import sys
from pathlib import Path

import click
from click.core import ParameterSource

from driftdesk.cli import options
from driftdesk.cli.options import examples
from driftdesk.cli.progress import progress

_DEMO_FOLDER = "driftdesk-demo"
_ascii = click.option("--ascii", is_flag=True, help="Draw with ASCII characters only.")


def _in_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


@click.command(epilog=examples("tui", "tui -w /srv/feeds --incident i-000007", "tui --read-only"))
@click.option("--incident", metavar="ID", help="Open on this incident.")
@click.option("--read-only", is_flag=True, help="Look, with every action turned off.")
@_ascii
@options.workspace
def tui(folder: Path, ascii: bool, read_only: bool, incident: str | None) -> int:
    """Open the console."""
    if not _in_terminal():
        options.open_workspace(folder)
        raise click.ClickException(
            "The console needs a terminal. Over SSH, add -t. In a script, use `driftdesk status`."
        )
    gc.disable()  # Imports make no garbage. The console turns it on again.
    from driftdesk.tui.launch import launch

    return launch(folder, ascii=ascii, read_only=read_only, incident=incident)


@click.command(epilog=examples("demo", "demo -w /tmp/playground --no-open"))
@click.option("--no-open", is_flag=True, help="Only build it.")
@_ascii
@click.option(
    "-w",
    "--workspace",
    "folder",
    type=click.Path(path_type=Path),
    default=_DEMO_FOLDER,
    envvar="DRIFTDESK_WORKSPACE",
    metavar="DIR",
    help=f"A new folder, or an earlier demo's. Default: ./{_DEMO_FOLDER}.",
)
@click.pass_context
def demo(context: click.Context, folder: Path, ascii: bool, no_open: bool) -> int:
    """Build a demo workspace with incidents to fix, and open it.

    An earlier demo in the folder is replaced. Anything else is left alone.
    """
    from driftdesk.cli import output
    from driftdesk.fixtures.demo.build import build, is_free

    from_shell = context.get_parameter_source("folder") is ParameterSource.ENVIRONMENT
    if from_shell and not is_free(folder):
        folder = Path(_DEMO_FOLDER)
    with progress("Loading weeks of history") as advance:
        build(folder, advance)
    output.say(f"The demo is in {folder}. To open it: driftdesk tui -w {folder}")
    if no_open or not _in_terminal():
        return 0
    return int(context.invoke(tui, folder=folder, ascii=ascii))
