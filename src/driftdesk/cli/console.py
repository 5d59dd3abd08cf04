"""Opening the console."""

from pathlib import Path

import click

from driftdesk.cli import options


@click.command()
@options.workspace
def tui(workspace: Path) -> None:
    """Open the console."""
    raise click.ClickException(f"The console cannot open {workspace} yet. Use `driftdesk status`.")
