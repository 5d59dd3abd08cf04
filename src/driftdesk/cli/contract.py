"""Contracts as files: comparing, testing, documenting and exchanging them."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from driftdesk.cli import options
from driftdesk.cli.options import examples, open_workspace

if TYPE_CHECKING:
    from driftdesk.engine.types import Contract, ContractDiff, Trial

_path = click.Path(path_type=Path, dir_okay=False)
_output = click.option("-o", "--output", type=_path, help="Write to this file, not to stdout.")
_VERDICTS = {
    "full": "fully compatible: either side can upgrade first",
    "backward": "backward compatible only: upgrade consumers first",
    "forward": "forward compatible only: upgrade producers first",
    "none": "neither backward nor forward compatible",
}


@click.group(invoke_without_command=True)
@click.pass_context
def contract(context: click.Context) -> None:
    """Compare, test, document, import and export contracts.

    A CONTRACT is a file, which needs no workspace, or the name of a source in the workspace.
    """
    if not context.invoked_subcommand:
        click.echo(context.get_help())


@contract.command(
    epilog=examples(
        "contract diff old/orders.yaml contracts/orders.yaml",
        "contract diff v1.yaml v2.yaml v3.yaml --require backward",
        "contract diff orders proposed.yaml --all",
        "contract diff orders.yaml order.avsc",
    )
)
@click.argument("contracts", nargs=-1, metavar="OLD... NEW")
@click.option("--all", "every", is_flag=True, help="Also against each version in the workspace.")
@click.option(
    "--require",
    type=click.Choice(["backward", "forward", "full"]),
    help="Exit 1 unless this holds, instead of where consumers break.",
)
@options.reporting
def diff(
    contracts: tuple[str, ...], every: bool, require: str | None, folder: Path, as_json: bool
) -> int:
    """Say what changed and whom it breaks. Exit 1 where consumers of OLD would break."""
    from driftdesk.engine.contract_tools import compare_contracts

    if len(contracts) < (1 if every else 2):
        raise click.UsageError("Name the OLD contract and the NEW one.")
    base = next((_load(name, folder) for name in contracts[::-1] if not _is_avro(name)), None)
    *earlier, new = (_load(name, folder, base) for name in contracts)
    if every:
        recorded = open_workspace(folder).views.contract_versions(new.source)
        earlier = [version.document.contract for version in recorded] + earlier
    if not earlier:
        raise click.UsageError(f"The workspace has recorded no version of {new.source}. Name OLD.")
    result = compare_contracts(earlier, new, datetime.now(UTC).date())
    if as_json:
        click.echo(result.model_dump_json())
    else:
        _print_diff(result)
    return int(
        result.compatibility not in (require, "full") if require else result.breaks_consumers
    )


@contract.command(
    epilog=examples(
        "contract test orders.yaml build/orders.csv",
        "contract test orders.yaml build/*.parquet --junit report.xml",
        "contract test orders.yaml order.avsc",
    )
)
@click.argument("name", metavar="CONTRACT")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--junit", type=_path, help="Also write JUnit XML to this file.")
@options.control
@options.reporting
def test(
    name: str,
    files: tuple[str, ...],
    junit: Path | None,
    control: dict[str, str],
    folder: Path,
    as_json: bool,
) -> int:
    """Test files against a contract, as its producer. Exit 1 if anything in them breaks it."""
    from driftdesk.engine.contract_tools import junit_xml, try_files

    trials = []
    for trial in try_files(_load(name, folder), files, control):
        trials.append(trial)
        if as_json:
            click.echo(trial.model_dump_json())
        else:
            _print_trial(trial)
    if junit:
        _write(junit_xml(trials), junit)
    return max(0 if trial.passed else 1 if trial.report else 2 for trial in trials)


@contract.command(epilog=examples("contract show orders -o orders.md"))
@click.argument("name", metavar="CONTRACT")
@_output
@options.workspace
def show(name: str, output: Path | None, folder: Path) -> None:
    """Write a Markdown page of what is consumed, and by whom."""
    from driftdesk.engine.contract_tools import page_of

    _write(page_of(_load(name, folder)), output)


@contract.command(
    "import",
    epilog=examples(
        "contract import orders.odcs.yaml -o contracts/orders.yaml",
        "contract import order.schema.json --source orders",
        "contract import order.avsc",
        "contract import orders-value --registry http://registry:8081",
        "contract import models/schema.yml --table orders",
        "contract import app/events.py:Order",
    ),
)
@click.argument("file", type=_path)
@click.option("--source", help="The source's name. Default: the table's, or the schema's title.")
@click.option("--table", help="Which table, for an ODCS or dbt file that has several.")
@click.option("--registry", metavar="URL", help="Take FILE for a subject in this schema registry.")
@_output
@click.option("--force", is_flag=True, help="Replace the output file if it exists.")
@options.dry_run
@options.reporting
def import_(
    file: Path,
    source: str | None,
    table: str | None,
    registry: str | None,
    output: Path | None,
    force: bool,
    dry_run: bool,
    folder: Path,
    as_json: bool,
) -> None:
    """Make a contract from ODCS, JSON Schema, Avro, dbt's schema.yml or a Pydantic model.

    Each rule that cannot be carried over is listed, on stderr and at the top of the contract. A
    Pydantic model's file is run.
    """
    from driftdesk.engine.contract_tools import import_contract, import_subject
    from driftdesk.engine.model.settings import load_settings
    from driftdesk.engine.views.layout.text import printable

    if output and output.exists() and not force:
        raise click.UsageError(f"{output} exists. Pass --force to replace it.")
    if registry:
        imported = import_subject(str(file), registry, load_settings(folder).kafka, source)
    else:
        imported = import_contract(file, source, table)
    if output and not dry_run:
        _write(imported.text, output)
    elif not as_json:
        _write(imported.text, None)
    if as_json:
        click.echo(imported.model_dump_json())
        return
    for note in imported.not_carried:
        click.echo(f"not carried over: {printable(note)}", err=True)


@contract.command(
    epilog=examples(
        "contract export orders --odcs 3.2 -o orders.odcs.yaml",
        "contract export orders --dbt -o models/sources.yml",
    )
)
@click.argument("name", metavar="CONTRACT")
@click.option(
    "--odcs",
    type=click.Choice(["3.1", "3.2"]),
    default="3.1",
    show_default=True,
    help="The standard's version.",
)
@click.option("--dbt", is_flag=True, help="Write dbt's sources.yml for the published copy instead.")
@_output
@options.workspace
def export(
    name: str, odcs: Literal["3.1", "3.2"], dbt: bool, output: Path | None, folder: Path
) -> None:
    """Write a contract in the Open Data Contract Standard. Importing it loses no setting."""
    from driftdesk.engine.contract_tools import export_odcs, sources_yaml
    from driftdesk.engine.model.kafka import is_topic
    from driftdesk.engine.model.settings import load_settings

    found = _load(name, folder)
    if dbt:
        places = load_settings(folder).destinations_of(found.source)
        _write(sources_yaml(found, *[to for to in places if not is_topic(to)][:1]), output)
    else:
        _write(export_odcs(found, odcs), output)


@contract.command(epilog=examples("contract schema -o contracts/contract.schema.json"))
@_output
@options.workspace
def schema(output: Path | None, folder: Path) -> None:
    """Write the JSON Schema of the contract format, for editors."""
    from driftdesk.engine.contract_tools import editor_schema

    _write(editor_schema(), output)


@contract.command(epilog=examples("contract patch orders | git apply"))
@click.argument("source")
@options.workspace
def patch(source: str, folder: Path) -> None:
    """Print the edits made in this workspace, for git apply."""

    if text := open_workspace(folder).views.local_patch(source):
        _write(text, None)
        return
    click.echo(
        f"{source} has no edits since its file was last deployed. If that deploy dropped one,"
        " apply it again with `driftdesk fix INCIDENT` first.",
        err=True,
    )


def _is_avro(name: str) -> bool:
    return name.endswith(".avsc")


def _load(name: str, folder: Path, base: "Contract | None" = None) -> "Contract":
    """Read a contract. An Avro schema takes from `base` all that a schema cannot say."""
    from driftdesk.engine.contract_tools import load as load_contract

    path = Path(name)
    if _is_avro(name):
        from driftdesk.engine.contract_tools import contract_from_schema

        return contract_from_schema(path, base)
    if path.suffix or len(path.parts) > 1 or path.is_file():
        return load_contract(path).contract
    return open_workspace(folder).contract(name).contract


def _write(text: str, output: Path | None) -> None:
    if output is None:
        click.echo(text.encode(), nl=False)
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(text, encoding="utf-8")


def _print_diff(result: "ContractDiff") -> None:
    from driftdesk.cli.output import say

    for comparison in result.against:
        say((f"{result.source}: version {comparison.version} to {result.version}", "bold"))
        for change in comparison.changes:
            who = "both" if len(change.breaks) > 1 else "".join(change.breaks)
            label = (f"breaks {who}", "bold red") if who else ("safe", "green")
            readers = f" (affects {', '.join(change.consumers)})" if change.consumers else ""
            say("  ", (label[0].ljust(18), label[1]), change.message + readers)
        if not comparison.changes:
            say(("  no changes", "dim"))
    scope = f" against all {len(result.against)} versions" if len(result.against) > 1 else ""
    say((f"Verdict{scope}: ", "bold"), _VERDICTS[result.compatibility] + ".")
    if result.breaks_consumers:
        who = ", ".join(result.consumers) or "any that read these fields without declaring it"
        say(f"Consumers would break: {who}.")


def _print_trial(trial: "Trial") -> None:
    from driftdesk.cli.output import print_blocks, say
    from driftdesk.engine.model.wording import counted
    from driftdesk.engine.views.layout.report import finding_entry, headline
    from driftdesk.engine.views.layout.text import printable

    if trial.report is None:
        click.echo(f"error: {printable(trial.cases[0].message)}", err=True)
        return
    verdict = ("passed", "green") if trial.passed else ("failed", "bold red")
    size = "" if _is_avro(trial.file) else f"  {counted(trial.report.rows.read, 'row')}"
    say(verdict, f"  {trial.file}{size}")
    for finding in trial.report.findings:
        print_blocks([finding_entry(finding) if finding.alarming else headline(finding)])
    for case in trial.cases:
        if case.outcome == "skipped":
            say(("  skipped  ", "dim"), f"{case.name} {case.message}")
