"""Proving that the tables are what the archive and the ledger say."""

from pathlib import Path

import click

from driftdesk.cli import options
from driftdesk.cli.options import examples, open_workspace


@click.command(epilog=examples("verify", "verify orders --json"))
@click.argument("source", required=False)
@options.reporting
def verify(source: str | None, folder: Path, as_json: bool) -> int:
    """Check the archive's hashes, the row accounting, and landing against a rebuild.

    Exits 1 if anything disagrees.
    """
    from driftdesk.cli.output import say, state
    from driftdesk.engine.model.wording import counted

    results = open_workspace(folder).verify(source)
    for result in results:
        if as_json:
            click.echo(result.model_dump_json())
            continue
        checked = (
            f"{counted(result.batches, 'batch', 'batches')}, {counted(result.rows, 'row')} rebuilt"
        )
        say(state("broken" if result.problems else "ok"), f"  {result.source}: {checked}")
        for line in (*result.problems, *result.notes):
            say(f"  {line}")
    return int(any(result.problems for result in results))


@click.command(
    epilog=examples(
        "rebuild orders --as-of 2025-03-04T09:00Z", "rebuild orders --as-of 57 -o then.parquet"
    )
)
@click.argument("source")
@click.option("--as-of", metavar="TIME|COMMIT", help="As the table stood then. Default: now.")
@click.option(
    "-o", "--out", "--output", type=click.Path(path_type=Path), help="Default: SOURCE.parquet."
)
@options.reporting
def rebuild(source: str, as_of: str | None, out: Path | None, folder: Path, as_json: bool) -> None:
    """Write the landing table as it once stood, from the archive and the ledger, to Parquet."""
    from driftdesk.cli.output import say
    from driftdesk.engine.model.wording import counted

    point = int(as_of) if as_of and as_of.isdigit() else as_of
    done = open_workspace(folder).rebuild(source, out or Path(f"{source}.parquet"), as_of=point)
    if as_json:
        click.echo(done.model_dump_json())
    else:
        say(
            f"{done.file}: {counted(done.rows, 'row')} as of commit"
            f" {done.commit}, sha256 {done.sha256}"
        )
