"""The drift lab."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftdesk.cli.options import examples, open_workspace, reporting
from driftdesk.cli.progress import progress

if TYPE_CHECKING:
    from driftdesk.engine.model.report import Finding
    from driftdesk.fixtures.lab.experiments import Results, Trial
    from driftdesk.fixtures.lab.rehearsal import Rehearsal


@click.command(epilog=examples("lab", "lab --source orders", "lab --source orders --field amount"))
@click.option("--source", metavar="NAME", help="Put faults into this source's latest batch.")
@click.option("--field", "fields", multiple=True, help="With --source, only into this field.")
@click.option(
    "--clean-files",
    type=click.IntRange(1),
    default=200,
    show_default=True,
    help="How many clean files to count false alarms on.",
)
@reporting
def lab(
    source: str | None, fields: tuple[str, ...], clean_files: int, folder: Path, as_json: bool
) -> None:
    """See which kinds of drift are caught, and which are missed.

    Runs two experiments on generated data, with driftdesk beside the usual detectors. With
    --source, checks faulty copies of your own latest batch instead. Writes nothing.
    """
    if fields and not source:
        raise click.UsageError("--field needs --source.")
    if source:
        from driftdesk.fixtures.lab.rehearsal import rehearse

        with progress("Checking faulty copies") as advance:
            rehearsal = rehearse(open_workspace(folder), source, list(fields), advance)
        if as_json:
            return _print_json(rehearsal)
        return _print_rehearsal(source, rehearsal)
    from driftdesk.fixtures.lab.experiments import run

    with progress("Running the experiments") as advance:
        results = run(clean_files, advance)
    return _print_json(results) if as_json else _print_results(results)


def _print_json(result: Any) -> None:
    click.echo(json.dumps(asdict(result), default=lambda model: model.model_dump(mode="json")))


def _verdict(finding: "Finding | None") -> str:
    return f"{finding.severity} {finding.kind}" if finding else "missed"


def _print_trials(title: str, trials: "list[Trial]") -> None:
    from driftdesk.cli.output import say, table

    detectors = list(trials[0].caught_by)
    rows: list[list[object]] = [
        [
            trial.drift,
            trial.unguarded,
            *("yes" if trial.caught_by[d] else "-" for d in detectors),
            _verdict(trial.finding),
        ]
        for trial in trials
    ]
    caught = [sum(trial.caught_by[name] for trial in trials) for name in detectors]
    caught.append(sum(trial.finding is not None for trial in trials))
    rows.append([f"caught of {len(trials)}", "", *map(str, caught)])
    say((title, "bold"))
    table(("drift", "with no gate", *detectors, "driftdesk"), rows)
    say()


def _print_results(results: "Results") -> None:
    from driftdesk.cli.output import say, table

    _print_trials("Game inventory, 1,000 rows", results.inventory)
    say(f"A rule of 10 to 100 would stop {results.out_of_range} of the rows with durability x10.")
    say()
    _print_trials("Orders, 240 rows", results.orders)
    say((f"False alarms on {results.clean_files} clean inventories", "bold"))
    table(
        ("detector", "false alarms", "catches durability from"),
        [
            (
                alarms.detector,
                alarms.false_alarms,
                f"x{alarms.smallest_shift:g}" if alarms.smallest_shift else "-",
            )
            for alarms in results.sweep
        ],
    )


def _print_rehearsal(source: str, rehearsal: "Rehearsal") -> None:
    from driftdesk.cli.output import say, table

    attempts = rehearsal.attempts
    table(
        ("field", "fault", "rules", "driftdesk"),
        [
            (
                ", ".join(attempt.fields),
                attempt.fault,
                "yes" if attempt.by_rules else "-",
                _verdict(attempt.finding),
            )
            for attempt in attempts
        ],
    )
    caught = sum(attempt.finding is not None for attempt in attempts)
    by_rules = sum(attempt.by_rules for attempt in attempts)
    say()
    say(
        (f"{caught} of {len(attempts)} faults in {source} {rehearsal.batch} are caught", "bold"),
        f", and {by_rules} by the contract's rules alone.",
    )
    if rehearsal.learning:
        say("The baseline is still learning, so more will be caught after a week of batches.")
    if caught < len(attempts):
        say(("To catch more, declare values, min, max or a pattern, or a band under drift.", "dim"))
