"""The options and help layout that commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from driftdesk.engine.api import InternalWorkspace

Function = TypeVar("Function", bound=Callable[..., Any])

workspace = click.option(
    "-w",
    "--workspace",
    "folder",
    type=click.Path(path_type=Path),
    default=".",
    envvar="DRIFTDESK_WORKSPACE",
    metavar="DIR",
    help="The workspace. Default: $DRIFTDESK_WORKSPACE, else the current folder.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")
dry_run = click.option("--dry-run", is_flag=True, help="Show what would happen, and write nothing.")
why = click.option("--why", "--reason", metavar="TEXT", help="The reason, for the audit log.")
control = click.option(
    "--control",
    multiple=True,
    metavar="NAME=TOTAL",
    callback=lambda _, __, given: dict(_named_total(text) for text in given),
    help="The producer's figure for a reconcile check. Default: from FILE.control.json.",
)


def _named_total(text: str) -> tuple[str, str]:
    name, _, total = text.rpartition("=")
    if not name:
        raise click.BadParameter(f"{text!r} has no name. Write it like rows=240.")
    return name, total


def reporting(command: Function) -> Function:
    """Add the options of every command that reports: --json and --workspace."""
    return as_json(workspace(command))


def writing(command: Function) -> Function:
    """Add the options of every command that writes: those that report, --why and --dry-run."""
    return why(dry_run(reporting(command)))


def selecting(command: Function) -> Function:
    """Add the options that select quarantined rows."""
    for option in (
        click.option("--search", metavar="TEXT", help="Only rows with this text in the payload."),
        click.option("--row", "rows", type=int, multiple=True, help="Only this row of --batch."),
        click.option("--value", help="Only rows quarantined for this value."),
        click.option("--rule", help="Only rows that break this rule, such as values or type."),
        click.option("--field", help="Only rows quarantined for this field."),
        click.option("--batch", metavar="ID", help="Only this batch."),
    ):
        command = option(command)
    return command


def examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  driftdesk {line}" for line in lines)


def open_workspace(folder: Path, *, create: bool = False) -> "InternalWorkspace":
    from driftdesk.engine.api import InternalWorkspace

    return InternalWorkspace.create(folder) if create else InternalWorkspace(folder)


class Sections(click.Group):
    """Lists commands by task, in the order of the work."""

    def __init__(self, sections: dict[str, list[click.Command]], **settings: Any) -> None:
        commands = [command for section in sections.values() for command in section]
        super().__init__(commands=commands, **settings)
        self.sections = sections

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in self.sections.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{command.name:10}", command.get_short_help_str(80)) for command in commands]
                )
