"""An action changes only what it names, and says what it changed."""

import io

import pytest

from driftdesk import DriftdeskError
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.model.actions import RepairRows
from driftdesk.engine.model.fixes import Repair
from support import assert_sound, column, query, write_contract, write_csv

NUMBERS = "fields:\n  id: {type: integer}\n  v: {type: integer}\n"


@pytest.fixture
def declare(workspace):
    return lambda text: write_contract(workspace, "source: s\n" + text, "s")


@pytest.fixture
def send(workspace, tmp_path):
    def send(header, *rows, **options):
        file = tmp_path / f"{len(workspace.log())}.csv"
        write_csv(file, [dict(zip(header.split(), row, strict=True)) for row in rows])
        return workspace.ingest("s", file, **options)

    return send


def landed(workspace, columns="id, v"):
    return query(workspace, f"SELECT {columns} FROM landing.s ORDER BY _batch, _row")


def test_a_repair_leaves_other_fields_as_they_were_read(workspace, declare, send):
    text = "fields:\n  v: {type: integer}\n  cur: {type: string%s}\n"
    text += "  t: {type: timestamp, timezone: %s}\n"
    declare(text % (", aliases: [ccy]", "UTC"))
    send("v ccy t", (5, "USD", "2020-01-01 12:00:00"))
    declare(text % (", required: true, values: [EUR]", "Asia/Tokyo"))
    outcome = workspace.repair("1", "v", scale=100)
    assert landed(workspace, "v, cur, hour(t)") == [(500, "USD", 12)]
    [example] = outcome.landed_diff.examples
    assert (outcome.landed_diff.fields, example.before, example.after) == (
        {"v": 1},
        {"v": "5"},
        {"v": "500"},
    )
    assert workspace.log()[0].landed_diff == outcome.landed_diff

    declare(text % ("", "Asia/Tokyo"))
    workspace.replay("s", whole=True)
    assert landed(workspace, "v, cur, hour(t)") == [(500, "USD", 12)]
    workspace.replay("s", whole=True, field="t")
    assert landed(workspace, "v, cur, hour(t)") == [(500, "USD", 3)]
    assert_sound(workspace)


def test_a_dry_run_shows_the_same_diff(workspace, declare, send):
    declare(NUMBERS)
    send("id v note", (1, 5, "a"), (2, 6, ""))
    assert "--landed" in workspace.edit("s", adopt=("note", "string"), dry_run=True).notes[0]
    with pytest.raises(DriftdeskError, match="take b-000001 out of landing, for a wrong type"):
        workspace.edit("s", adopt=("note", "integer"), landed=True)
    tried, done = (
        workspace.edit("s", adopt=("note", "string"), landed=True, dry_run=dry)
        for dry in (True, False)
    )
    assert tried.landed_diff == done.landed_diff
    assert done.landed_diff.describe() == "1 row changed (note in 1)"
    assert not workspace.edit("s", adopt=("note", "string"), landed=True).changed
    assert workspace.undo(done.commit).landed_diff.examples[0].after == {"note": None}


def test_overlapping_repairs_are_merged_or_refused(workspace, declare, send):
    declare(NUMBERS)
    send("id v", (1, 12), (2, 3))
    send("id v", (3, 34), (4, 5))
    workspace.repair("2", "v", scale=100, where="v > 9")
    workspace.repair("1", "v", scale="1e2", where="id <> 2", onward=True)
    assert landed(workspace, "v") == [(1200,), (3,), (3400,), (500,)]
    workspace.repair("2", "v", sql="v + 1")
    with pytest.raises(DriftdeskError, match="b-000002 already has repair 3"):
        workspace.repair("1", "v", scale=10, onward=True)
    assert_sound(workspace)


def test_a_load_that_races_an_onward_repair_gets_it(workspace, declare, send):
    declare(NUMBERS)
    send("id v", (1, 5))
    raced = []

    def meanwhile(_):
        if not raced:
            raced.append(Workspace(workspace.path).ingest("s", [{"id": 2, "v": 6}]))

    steps = {"1": [Repair(op="scale", field="v", argument="100")]}
    workspace.perform(RepairRows(source="s", repairs=steps, onward=True), on_progress=meanwhile)
    assert landed(workspace) == [(1, 500), (2, 600)]


@pytest.mark.parametrize(("unit", "expected"), [("cents", [500, 600]), ("dollars", [500])])
def test_a_repair_follows_a_successor_field_in_the_same_unit(
    workspace, declare, send, unit, expected
):
    declare("fields:\n  v: {type: integer, unit: cents}\n")
    send("v", (5,))
    workspace.repair("1", "v", scale=100, onward=True)
    declare(f"fields:\n  w: {{type: number, unit: {unit}, aliases: [v]}}\n")
    report = send("v", (6,))
    assert column(workspace, "SELECT coalesce(v, w) FROM landing.s ORDER BY 1") == expected
    assert (report.repairs, [f.kind for f in report.findings if f.holds]) == (
        (["multiply w by 100"], []) if unit == "cents" else ([], ["unusable_repair"])
    )
    assert_sound(workspace)


def test_undo_refuses_rows_that_their_column_can_no_longer_hold(workspace, declare, send):
    declare("fields:\n  zip: {type: string}\n")
    send("zip", ("007",))
    commit = workspace.retract("1", why="a test").commit
    workspace.edit("s", set=("zip", "type", "integer"))
    with pytest.raises(DriftdeskError, match="type or unit of zip has changed"):
        workspace.undo(commit)
    workspace.edit("s", set=("zip", "type", "string"))
    workspace.undo(commit)
    assert landed(workspace, "zip") == [("007",)]


def test_a_key_changes_its_type_through_a_successor(workspace, declare, send):
    declare("key: [id]\n" + NUMBERS)
    send("id v", (1, 5), (2, 6))
    declare("key: [code]\nfields:\n  code: {type: string, aliases: [id]}\n  v: {type: integer}\n")
    assert send("id v", (1, 5), ("x3", 7)).rows.landed == 1
    assert_sound(workspace)
    workspace.replay("s", whole=True)
    assert landed(workspace, "id, code") == [(1, "1"), (2, "2"), (None, "x3")]
    assert_sound(workspace)


def test_an_empty_key_supersedes_nothing_and_a_loose_one_holds(workspace, declare, send):
    declare("key: [id]\non_repeat: latest\n" + NUMBERS)
    send("id v", (1, 5), (2, 5), (3, 6))
    workspace.edit("s", adopt=("uid", "string"), key=["uid"])
    assert send("id v uid", (4, 7, "")).rows.landed == 1
    assert (len(landed(workspace)), workspace.incidents()) == (4, [])

    workspace.edit("s", key=["v"])
    assert [each.finding.kind for each in workspace.incidents()] == ["repeated_keys"]
    wiping = send("id v uid", (5, 5, ""))
    assert (wiping.status, wiping.findings[0].kind, wiping.findings[0].rows) == (
        "held",
        "key_collision",
        2,
    )
    update = send("id v uid", (6, 6, ""))
    assert update.landed_diff.describe() == "1 row changed (id in 1)"
    workspace.undo(workspace.log()[0].commit)
    assert landed(workspace) == [(1, 5), (2, 5), (3, 6), (4, 7)]
    assert_sound(workspace)


def test_a_snapshot_is_advised_and_has_a_current_view(workspace, declare, send):
    declare("key: [id]\n" + NUMBERS)
    send("id v", *((n, n) for n in range(10)))
    second = send("id v", (0, 50), *((n, n) for n in range(1, 9)))
    assert "--option snapshot true" in second.findings[0].action
    workspace.fix(second.batch)
    assert query(workspace, "SELECT count(*), max(v) FROM current.s") == [(9, 50)]
    workspace.edit("s", adopt=("note", "string"))
    workspace.retract(second.batch, why="a test")
    assert workspace.sql("SELECT note FROM current.s").num_rows == 10


def test_a_change_feed_is_advised_and_keeps_the_newest_state(workspace, declare, send):
    declare("key: [id]\nevent_time: day\n" + NUMBERS + "  day: {type: date}\n")
    send("id v day", (1, 2, "2025-03-04"), (2, 1, "2025-03-01"), (3, 1, "2025-03-01"))
    second = send("id v day", (1, 1, "2025-03-02"), (2, 2, "2025-03-05"))
    assert "--option order_by day" in second.findings[0].action
    [report] = workspace.edit("s", option=("on_repeat", "latest"), replay=True).reports[-1:]
    assert "out_of_order" in [finding.kind for finding in report.findings]
    workspace.fix(second.batch)
    assert sorted(landed(workspace)) == [(1, 2), (2, 2), (3, 1)]
    assert "out_of_order" not in [each.finding.kind for each in workspace.incidents()]
    assert send("id v day", (2, 0, "2025-03-03")).rows.discarded == 1
    assert_sound(workspace)


@pytest.mark.parametrize("on_repeat", ["quarantine", "latest"])
def test_the_repeated_hour_has_two_readings(workspace, declare, send, on_repeat):
    declare(
        f"key: [t]\non_repeat: {on_repeat}\n{NUMBERS}"
        "  t: {type: timestamp, timezone: Europe/Berlin}\n"
    )
    hours = [(f"2025-10-26 0{hour}:30:00", 5) for hour in (1, 2, 2, 3)]
    report = send("t v", *hours)
    assert report.rows.landed == 4
    send("t v", *hours[1:3])
    assert len(landed(workspace, "v")) == 4
    assert_sound(workspace)


def test_a_correction_keeps_the_place_of_its_batch(workspace, declare, send):
    declare("snapshot: true\n" + NUMBERS)
    send("id v", (1, 1))
    send("id v", (1, 2))
    workspace.repair("2", "v", scale=100, onward=True)
    assert send("id v", (1, 3), replaces="1").repairs == []
    assert column(workspace, "SELECT v FROM current.s") == [200]
    assert send("id v", (1, 4), replaces="2").repairs == ["multiply v by 100"]
    assert workspace.ingest("s", io.BytesIO(b"id,v\n")).status == "held"


def test_a_folder_that_gains_a_part_is_held_for_its_repair(workspace, declare, tmp_path):
    declare(NUMBERS)
    (day := tmp_path / "2025-03-01").mkdir()
    write_csv(day / "a.csv", [{"id": 1, "v": 12}])
    workspace.ingest("s", day)
    workspace.repair("1", "v", scale=100)
    write_csv(day / "b.csv", [{"id": 2, "v": 34}])
    assert workspace.ingest("s", day).findings[0].kind == "dropped_repair"
    assert landed(workspace) == [(1, 1200)]
    workspace.fix("2")
    assert (landed(workspace), workspace.incidents()) == ([(1, 1200), (2, 3400)], [])


def test_a_folder_is_held_while_one_of_its_parts_has_landed(workspace, declare, tmp_path):
    declare(NUMBERS)
    for id, origin in enumerate(["EWR", "JFK"]):
        (folder := tmp_path / f"dt=2025-03-01/origin={origin}").mkdir(parents=True)
        write_csv(folder / "part.csv", [{"id": id, "v": 5}])
        workspace.ingest("s", folder)
    report = workspace.ingest("s", folder.parent)
    assert (report.status, report.findings[0].kind) == ("held", "doubled_part")
    for batch in ("1", "2"):
        workspace.retract(batch, why="its folder has it")
    workspace.replay("s")
    assert landed(workspace) == [(0, 5), (1, 5)]


def test_repairing_the_order_decides_between_keys_again(workspace, declare, send):
    declare("key: [id]\non_repeat: latest\norder_by: v\n" + NUMBERS)
    send("id v", (1, 5))
    send("id v", (1, 3))
    workspace.repair("2", "v", scale=10)
    assert landed(workspace) == [(1, 30)]


def test_rows_that_land_and_leave_in_one_commit_are_not_in_its_diff(workspace, declare, send):
    declare(NUMBERS + "  c: {type: string, values: [a]}\n")
    send("id v c", (1, 1, "b"), (2, 2, "b"))
    send("id v c", (1, 3, "b"), replaces="1")
    outcome = workspace.edit("s", approve=("c", "b"), replay=True)
    assert outcome.landed_diff.describe() == "1 row entered"
