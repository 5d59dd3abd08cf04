import json
from collections import Counter
from statistics import fmean

import pytest

from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.fixtures.lab import inventory
from driftdesk.fixtures.lab.rehearsal import rehearse
from support import run, write_csv, write_jsonl


def test_the_inventory_is_the_published_one():
    items = inventory.generate()
    rarities = Counter(item["rarity"] for item in items)
    assert [rarities[name] for name in ("common", "uncommon", "rare")] == [619, 236, 98]
    assert sum(item["equipped_slot"] is None for item in items) == 205
    assert fmean(item["attributes"]["durability"] for item in items) == pytest.approx(
        54.78, abs=0.01
    )


def test_driftdesk_catches_what_each_usual_detector_misses():
    results = json.loads(run("lab", "--json", "--clean-files", 3).stdout)
    trials = results["inventory"]
    assert [trial["unguarded"] for trial in trials] == [
        *("failed loudly", "failed loudly", "failed confusingly", "clean", "clean"),
        *("205 rows corrupt", "20 rows corrupt", "1,000 rows corrupt", "1,000 rows corrupt"),
    ]
    trials += results["orders"]
    caught = Counter(name for trial in trials for name, yes in trial["caught_by"].items() if yes)
    assert caught == {
        "schema": 6,
        "loose": 4,
        "strict": 7,
        "profile": 2,
        "standard": 1,
        "contract": 6,
    }
    assert [trial["finding"]["kind"] for trial in trials] == [
        *("renamed_field", "missing_field", "type_change", "new_field", "type_change"),
        *("null_rate", "new_value", "format_change", "unit_change"),
        *("distribution", "precision_loss", "new_value", "respelled_value", "type_change"),
        "unit_change",
    ]
    ours = results["sweep"][-1]
    assert (ours["detector"], ours["false_alarms"]) == ("driftdesk", 0)
    assert ours["smallest_shift"] <= 1.05


def with_one_batch(folder, write, suffix):
    def rows(first):
        return [{"id": n, "cost": 101 + n * 37 % 900} for n in range(first, first + 200)]

    workspace = Workspace.create(folder / "workspace")
    workspace.infer("costs", write(folder / f"sample{suffix}", rows(1000)))
    workspace.ingest("costs", write(folder / f"batch{suffix}", rows(2000)))
    return workspace


def test_a_rehearsal_shows_what_a_source_would_miss_and_writes_nothing(tmp_path):
    workspace = Workspace(with_one_batch(tmp_path, write_jsonl, ".jsonl").path)
    log = workspace.log()
    attempts = {each.fault: each for each in rehearse(workspace, "costs", ["cost"]).attempts}
    assert (attempts["x100"].finding.kind, attempts["x100"].by_rules) == ("unit_change", False)
    assert (attempts["renamed"].finding.kind, attempts["renamed"].by_rules) == (
        "renamed_field",
        True,
    )
    assert attempts["x1.2"].finding is None
    assert workspace.log() == log


def test_the_command_rehearses_on_a_source(tmp_path):
    workspace = with_one_batch(tmp_path, write_csv, ".csv")
    shown = run("lab", "--source", "costs", workspace=workspace).stdout
    assert "critical unit_change" in shown and "missed" in shown and "half the rows" in shown
