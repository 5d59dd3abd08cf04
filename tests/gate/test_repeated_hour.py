"""Local times are made from known moments with zoneinfo, and must land as those or not at all."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from driftdesk.engine.gate.passes import passes_of
from driftdesk.engine.read import delimited
from support import assert_sound, query, write_contract

CHANGES = {
    "America/New_York": datetime(2025, 11, 2, 6, tzinfo=UTC),
    "Europe/London": datetime(2025, 10, 26, 1, tzinfo=UTC),
    "Australia/Lord_Howe": datetime(2025, 4, 5, 15, tzinfo=UTC),
    "America/Havana": datetime(2025, 11, 2, 5, tzinfo=UTC),
}
NEW_YORK = "America/New_York"


def declare(workspace, zone=NEW_YORK, key="id"):
    fields = (
        f"id: {{type: integer}}, v: {{type: integer}}, t: {{type: timestamp, timezone: {zone}}}"
    )
    write_contract(workspace, f"source: orders\nkey: [{key}]\nfields: {{{fields}}}\n")


def around(zone, minutes, count):
    return [CHANGES[zone] + timedelta(minutes=minutes * n) for n in range(-count, count)]


def local(moment, zone=NEW_YORK):
    return moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None)


def load(workspace, path, times, ids=None):
    rows = [{"id": n, "v": 1, "t": t} for n, t in zip(ids or range(len(times)), times, strict=True)]
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        path.write_text("id,v,t\n" + "".join(f"{row['id']},1,{row['t']}\n" for row in rows))
    return workspace.ingest("orders", path)


def landed(workspace):
    return [t for (t,) in query(workspace, "SELECT t FROM landing.orders ORDER BY _batch, _row")]


def test_no_time_is_placed_wrongly_and_those_in_order_are_placed():
    for seed in range(1500):
        chance, disorder = random.Random(seed), seed % 3
        seconds = sorted(chance.sample(range(-4 * 3600, 4 * 3600), chance.choice([60, 200, 600])))
        if disorder == 1:
            seconds.sort(key=lambda second: second + chance.uniform(0, 300))
        elif disorder == 2:
            chance.shuffle(seconds)
        moments = np.array(seconds[:: chance.choice([1, -1])])
        clock = np.where(moments < 0, moments + 3600, moments)
        twice = (clock >= 0) & (clock < 3600)
        passes = passes_of(clock, twice * 3600, np.zeros_like(clock))
        truth = np.where(moments < 0, 1, 2) * twice
        assert ((passes == truth) | (passes == 0)).all(), seed
        if not disorder and len(seconds) >= 200:
            assert (passes == truth).all(), seed


@pytest.mark.parametrize(
    ("zone", "name"), [(NEW_YORK, "a.parquet"), *((zone, "a.csv") for zone in CHANGES)]
)
def test_times_in_order_land_as_their_moments_however_they_are_read_again(
    workspace, tmp_path, zone, name
):
    declare(workspace, zone)
    moments = around(zone, 10, 20)
    load(workspace, tmp_path / name, [local(moment, zone) for moment in moments])
    assert landed(workspace) == moments
    # The second delivery takes a few keys, so that only some rows of the first are read again.
    contract = workspace.path / "contracts" / "orders.yaml"
    contract.write_text(contract.read_text() + "on_repeat: latest\n")
    taken = list(range(20, 26))
    load(workspace, tmp_path / "b.csv", [moments[n].isoformat() for n in taken], taken)
    assert_sound(workspace)
    workspace.repair("1", "t", shift=24)
    assert landed(workspace)[:20] == [moment + timedelta(days=1) for moment in moments[:20]]
    assert_sound(workspace)


def test_each_series_of_a_key_is_placed_by_itself(workspace, tmp_path):
    declare(workspace, key="id, t")
    moments = [moment for moment in around(NEW_YORK, 60, 4) for _ in range(3)]
    load(workspace, tmp_path / "a.csv", [*map(local, moments)], [0, 1, 2] * 8)
    assert landed(workspace) == moments


@pytest.mark.parametrize("first_pass", [True, False])
def test_a_time_that_the_order_does_not_place_waits_for_an_answer(workspace, tmp_path, first_pass):
    declare(workspace)
    moments = around(NEW_YORK, 60, 30)
    del moments[30 if first_pass else 29]
    report = load(workspace, tmp_path / "a.csv", [*map(local, moments)])
    assert (report.rows.landed, report.rows.quarantined) == (58, 1)
    [incident] = workspace.incidents()
    where = incident.finding.fix.repairs[0].where
    assert f"shift t by -1 hours where {where}" in incident.finding.action
    workspace.replay("orders")
    assert len(landed(workspace)) == 58
    if first_pass:
        workspace.repair("1", "t", shift=-1, where=where)
    else:
        workspace.fix(incident.incident)
    assert (landed(workspace), workspace.incidents()) == (moments, [])
    assert_sound(workspace)


def test_a_zone_given_by_a_repair_is_placed_too(workspace, tmp_path):
    declare(workspace, "UTC")
    moments = around(NEW_YORK, 20, 10)
    load(workspace, tmp_path / "a.csv", [*map(local, moments)])
    workspace.repair("1", "t", zone=NEW_YORK)
    assert landed(workspace) == moments
    assert_sound(workspace)


def test_a_file_that_an_earlier_release_read_keeps_its_values(workspace, tmp_path, monkeypatch):
    declare(workspace)
    with monkeypatch.context() as earlier:
        earlier.setattr(delimited, "REVISION", 2)
        load(workspace, tmp_path / "a.csv", [*map(local, around(NEW_YORK, 60, 3))])
    assert len(set(landed(workspace))) == 5
    assert_sound(workspace)
