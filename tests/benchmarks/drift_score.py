"""Scoring drift detection on a feed: false alarms on its own batches, recall on injected faults.

The contract is inferred from the first batches and never tuned, and the rest arrive in order. At
intervals, each fault is put into a copy of a batch and checked. The real batch is then ingested. If
it is flagged, the contract edits that it offers for broken rules are made, and it is accepted.

    caught  the copy has a warning or worse that the real batch does not have
    named   that is its only one, of the right kind and with the right factor or hours
    wrong   it is given a factor or hours that are not the fault's
"""

import csv
import json
import random
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from driftdesk.engine.api import InternalWorkspace as Workspace

WARM_UP = 28
SOURCE = "feed"


@dataclass
class Feed:
    name: str
    batches: list
    """Each is its time of arrival and its rows."""
    faults: dict
    """Each has the kind that it should be reported as, the change, and its factor or hours."""
    every: int
    suffix: str = "csv"
    settings: str = ""
    """Added to the drafted contract."""


def cells(field, change, share=1, **segment):
    def spoil(rows):
        chance = random.Random(1)
        chosen = (segment.items() <= row.items() and chance.random() < share for row in rows)
        return [
            row | {field: change(row[field])} if hit and row[field] is not None else row
            for row, hit in zip(rows, chosen, strict=True)
        ]

    return spoil


def changed(kind, field, change, **which):
    return kind, cells(field, change, **which), None


def scaled(field, factor, digits=None, **which):
    return "unit_change", cells(field, lambda v: round(float(v) * factor, digits), **which), factor


def shifted(field, hours, **which):
    def shift(text):
        return stamp(datetime.fromisoformat(text) + timedelta(hours=hours))

    return "time_shift", cells(field, shift, **which), hours


def swapped(one, other):
    return "swapped_fields", lambda rows: [r | {one: r[other], other: r[one]} for r in rows], None


def shuffled(field):
    def spoil(rows):
        others = random.Random(1).sample(rows, len(rows))
        return [row | {field: other[field]} for row, other in zip(rows, others, strict=True)]

    return "broken_relation", spoil, None


def without(**segment):
    return (
        "vanished_value",
        lambda rows: [r for r in rows if not segment.items() <= r.items()],
        None,
    )


def renamed(old, new):
    def spoil(rows):
        return [{new if name == old else name: text for name, text in r.items()} for r in rows]

    return "renamed_field", spoil, None


def cut_to(share):
    return "volume", lambda rows: rows[: int(len(rows) * share)], None


def repeated(step):
    return "duplicates", lambda rows: rows + rows[::step], None


def stamp(moment):
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def written(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
    return path


def alarms(report):
    return [finding for finding in report.findings if finding.alarming]


def verdict(findings, kind, amount):
    amounts = [each.factor or each.hours for each in findings if each.factor or each.hours]
    right = [found for found in amounts if amount and abs(found / amount - 1) < 0.02]
    named = [each.kind for each in findings] == [kind] and bool(right) == bool(amount)
    return Counter(tried=1, caught=bool(findings), named=named, wrong=right != amounts)


def walk(feed, folder):
    paths = (folder / f"{at:%Y-%m-%dT%H}.{feed.suffix}" for at, _ in feed.batches)
    files = [written(path, rows) for path, (_, rows) in zip(paths, feed.batches, strict=True)]
    workspace = Workspace.create(folder / "workspace")
    with workspace.infer(SOURCE, files[:WARM_UP]).open("a", encoding="utf-8") as contract:
        contract.write(feed.settings)
    real, faults = Counter(), defaultdict(Counter)
    for number, ((at, rows), file) in enumerate(zip(feed.batches, files, strict=True), -WARM_UP):
        if number >= 0 and number % feed.every == 0:
            anyway = {finding.cause for finding in alarms(workspace.check(SOURCE, file, at))}
            for name, (kind, spoil, amount) in feed.faults.items():
                copy = written(folder / f"copy.{feed.suffix}", spoil(rows))
                new = [
                    f for f in alarms(workspace.check(SOURCE, copy, at)) if f.cause not in anyway
                ]
                faults[name] += verdict(new, kind, amount)
        report = workspace.ingest(SOURCE, file, at)
        real.update(batches=number >= 0, held=report.status == "held")
        if found := alarms(report):
            real.update(flagged=number >= 0)
            print(f"  {file.stem} {found[0].severity}: {found[0].message}")
            if all(f.quarantined and f.fix and not f.fix.repairs for f in found):
                workspace.fix(report.batch)
            if alarms(workspace.report(report.batch)):
                workspace.accept(report.batch)
    return real, faults


def score(feeds):
    """Print each feed's alarms, misses and figures, and return the figures by the feed's name."""
    figures = {}
    for feed in feeds:
        with tempfile.TemporaryDirectory() as folder:
            real, faults = walk(feed, Path(folder))
        for name, n in faults.items():
            if n["named"] < n["tried"]:
                print(f"  {name}: {n['caught']} of {n['tried']} caught, {n['named']} named")
        figures[feed.name] = sum(faults.values(), real)
        print(summary(feed.name, figures[feed.name]), flush=True)
    print(summary("all", sum(figures.values(), Counter())))
    return figures


def summary(name, n):
    return (
        f"{name}: {n['batches']} batches, {n['flagged']} flagged, {n['held']} held;"
        f" {n['tried']} faults, {n['caught']} caught, {n['named']} named, {n['wrong']} wrong"
    )
