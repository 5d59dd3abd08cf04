"""The command line. Commands import the engine when they run, so that help is instant."""

import atexit
import io
import os
import sys
import traceback
from contextlib import suppress
from pathlib import Path

import click

from driftdesk.cli import (
    alerts,
    audit,
    console,
    contract,
    edit,
    incidents,
    inspect,
    lab,
    load,
    monitor,
    triage,
    unattended,
)
from driftdesk.cli.options import Sections
from driftdesk.engine.model.startup import start_quickly

SECTIONS = {
    "Start": [console.tui, console.demo, load.init, load.infer],
    "Load": [load.ingest, load.check, monitor.monitor],
    "Look": [inspect.status, inspect.report, inspect.quarantine, inspect.log, inspect.sql],
    "Change the contract": [edit.approve, edit.edit, contract.contract],
    "Mend rows": [
        triage.fix,
        triage.replay,
        triage.repair,
        triage.repairs,
        triage.accept,
        triage.discard,
        triage.retract,
        triage.undo,
    ],
    "Answer an incident": [
        incidents.incidents,
        incidents.incident,
        incidents.ack,
        incidents.snooze,
        incidents.note,
        incidents.dismiss,
        incidents.handover,
    ],
    "Run unattended": [
        unattended.watch,
        alerts.alerts,
        unattended.publish,
        unattended.export,
        unattended.prune,
    ],
    "Keep it sound": [audit.verify, audit.rebuild, lab.lab],
}


def _print_version(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        import driftdesk

        click.echo(f"driftdesk {driftdesk.__version__}")
        context.exit()


@click.group(
    cls=Sections,
    sections=SECTIONS,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "--version", is_flag=True, expose_value=False, callback=_print_version, help="Show the version."
)
def cli() -> None:
    """Check each batch against its contract and its own history, and triage what fails.

    With no command, opens the console. Exit codes: 0 done, 1 held, overdue or breaking, 2 bad
    usage, contract or input, 3 internal error, 75 workspace busy.
    """


def main() -> None:
    arguments = sys.argv[1:]
    if not arguments or (arguments[0].startswith("-") and not _about_driftdesk(arguments)):
        arguments = ["tui", *arguments]
    start_quickly()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Data outside the locale is no crash.
    outcome: list[int] = []
    atexit.register(_leave, outcome)  # First in, so that it runs after every other handler.
    outcome.append(_run(arguments))
    sys.exit(outcome[0])


def _leave(outcome: list[int]) -> None:
    """End the process at once: files are closed, and taking DuckDB apart takes up to 0.2 s."""
    with suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    if outcome:
        os._exit(outcome[0])


def _about_driftdesk(arguments: list[str]) -> bool:
    return arguments[0] in ("-h", "--help", "--version")


def _run(arguments: list[str]) -> int:
    try:
        code = cli.main(arguments, "driftdesk", standalone_mode=False)
        sys.stdout.flush()
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "driftdesk"
        return _fail(f"{error.format_message()} See `{command} --help`.", 2)
    except click.ClickException as error:
        return _fail(error.format_message(), 2)
    except click.Abort:
        return _fail("interrupted. What was committed stands: `driftdesk log` lists it.", 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        return _report(error)
    return code if isinstance(code, int) else 0


def _report(error: Exception) -> int:
    from driftdesk.engine.model.errors import DriftdeskError

    if isinstance(error, DriftdeskError):
        return _fail(str(error), error.exit_code)
    if isinstance(error, OSError) and error.filename:
        return _fail(f"{error.filename}: {error.strerror}.", 2)
    if os.environ.get("DRIFTDESK_DEBUG"):
        traceback.print_exception(error)
    what = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    return _fail(f"internal error ({what}). Set DRIFTDESK_DEBUG=1 for details, and report it.", 3)


def _fail(message: str, code: int) -> int:
    from driftdesk.engine.model.urls import redact
    from driftdesk.engine.views.layout.text import printable

    message = redact(message)
    here = f"{Path.cwd()}{os.sep}"
    click.echo(
        f"error: {printable(message.replace(here, '') if len(here) > 2 else message)}", err=True
    )
    return code
