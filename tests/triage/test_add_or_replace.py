"""The table of evidence, and each answer to the question that it can leave open."""

from pathlib import Path

import duckdb
import pytest

from driftdesk.engine.pipeline.evidence import EVIDENCE
from support import assert_sound, column, write_contract

FIELDS = "source: s\nfields:\n  id: {type: integer}\n  v: {type: string}\n"
KEYED, SNAPSHOT = "key: [id]\n", "key: [id]\nsnapshot: true\n"
LATEST, REPLACE = KEYED + "on_repeat: latest\n", "redelivery: replace\n"
DAY, NEXT_DAY = "2025-03-01.csv", "2025-03-02.csv"


def rows(first, count, value="x"):
    return [(n, f"{value}{n}") for n in range(first, first + count)]


A, B, GROWN, REVALUED = rows(1, 12), rows(21, 12), rows(1, 14), rows(1, 12, "y")
MENDED = [(1, "mended"), *A[1:]]

# The settings, the deliveries as a name (with `#` before an id) and rows, and what must land.
DECIDED = {
    "a retry": ("", [("a.csv", A), ("a.csv", A)], A),
    "new rows every night": ("", [("a.csv", A), ("a.csv", B)], A + B),
    "another part": ("", [("dt=1/p-x.csv", A), ("dt=1/p-y.csv", B)], A + B),
    "two regions": (REPLACE, [("eu/a.csv", A), ("us/a.csv", B), ("eu/a.csv", MENDED)], MENDED + B),
    "a grown file": ("", [("a.csv", A), ("a.csv", GROWN)], GROWN),
    "a grown file under an id": ("", [("a.csv#1", A), ("b.csv#1", GROWN)], GROWN),
    "most rows": ("", [(DAY, A), (DAY, MENDED)], MENDED),
    "most keys": (KEYED, [("dt=1/a.csv", A), ("dt=1/a.csv", REVALUED)], REVALUED),
    "a retry of what was corrected": ("", [(DAY, A), (DAY, MENDED), (DAY, A)], MENDED),
    "empty files": ("", [(DAY, []), (NEXT_DAY, []), (DAY, A), (DAY, [])], A),
    "an unchanged snapshot": (SNAPSHOT, [(DAY, A), (NEXT_DAY, A)], A + A),
    "a copy under a key": (KEYED, [("a.csv", A), ("b.csv", A)], A),
    "changes loaded twice": (LATEST, [("a.csv", A), ("b.csv", REVALUED), ("a.csv", A)], REVALUED),
}
# The same, with what must land if the last one adds, and if it replaces.
ASKED = {
    "id": ("", [("a.csv#1", A), ("a.csv#1", B)], A + B, B),
    "dated": ("", [(DAY, A), (DAY, B)], A + B, B),
    "rows": ("", [("a.csv", A), ("a.csv", GROWN[::-1])], A + GROWN, GROWN),
    "rows, nearly all": ("", [("a.csv", A), ("a.csv", MENDED)], A + MENDED, MENDED),
    "rows, a window": ("", [("a.csv", A), ("a.csv", rows(4, 12))], A + rows(4, 12), rows(4, 12)),
    "rows, a few": ("", [("a.csv", A[:4]), ("a.csv", MENDED[:4])], A[:4] + MENDED[:4], MENDED[:4]),
    "rows, of a part": ("", [("dt=1/p-x.csv", A), ("dt=1/p-y.csv", MENDED)], A + MENDED, MENDED),
    "dated, by region": ("", [("r=eu/a.csv", A), ("r=eu/a.csv", MENDED)], A + MENDED, MENDED),
    "renamed": ("", [("a.csv", A), ("a (1).csv", A)], A + A, A),
    "elsewhere": ("", [("eu/a.csv", A), ("us/a.csv", A)], A + A, A),
    "old_file": (LATEST, [("a.csv", A), ("a.csv", REVALUED), ("a.csv", A)], A, A),
}


@pytest.fixture
def send(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr("driftdesk.engine.inputs.writers._AT_REST", 0)

    def send(name, content):
        name, _, id = name.partition("#")
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("id,v\n" + "".join(f"{n},{v}\n" for n, v in content))
        return workspace.ingest("s", path, id=id or None)

    return send


def landed(workspace, schema="landing"):
    return sorted((row["id"], row["v"]) for row in workspace.sql(f"FROM {schema}.s").to_pylist())


def test_the_docs_print_the_table():
    results = {"skip": "Skipped.", "replace": "A correction.", "ask": "Held, and asks."}
    table = "".join(f"| {row.delivery} | {results[row.verdict]} |\n" for row in EVIDENCE)
    assert f"|---|\n{table}\n" in (Path(__file__).parents[2] / "docs/guides/loading.md").read_text()


@pytest.mark.parametrize("story", DECIDED)
def test_what_the_evidence_decides_is_not_asked(workspace, send, story):
    settings, deliveries, expected = DECIDED[story]
    write_contract(workspace, FIELDS + settings, "s")
    assert "held" not in [send(*delivery).status for delivery in deliveries]
    assert landed(workspace) == sorted(expected)


@pytest.mark.parametrize("answer", ["add", "replace once", "new", "replace"])
@pytest.mark.parametrize("doubt", ASKED)
def test_each_answer_lands_what_it_says(workspace, send, doubt, answer):
    settings, (*earlier, last), added, replaced = ASKED[doubt]
    write_contract(workspace, FIELDS + settings, "s")
    old = [send(*delivery) for delivery in earlier][-1].batch
    before, held = landed(workspace), send(*last)
    assert [finding.kind for finding in held.findings if finding.holds] == ["redelivery"]
    assert workspace.batch(held.batch).question.doubt == doubt.partition(",")[0]
    assert (send(*last).status, landed(workspace)) == ("skipped", before)

    # An answer that was undone leaves no trace.
    asking = workspace.batch(held.batch)
    workspace.accept(held.batch, replaces=old)
    workspace.undo(workspace.log()[0].commit)
    assert workspace.batch(held.batch).but(reported_in=asking.reported_in) == asking

    if answer in ("new", "replace"):
        workspace.edit("s", option=("redelivery", answer), replay=True)
    else:
        workspace.accept(held.batch, replaces=None if answer == "add" else old)
    if (doubt, answer) == ("elsewhere", "replace"):
        assert workspace.report(held.batch).status == "held"
        return
    replaces = answer.startswith("replace")
    assert landed(workspace) == sorted(replaced if replaces else added)
    assert workspace.report(old).status == ("retracted" if replaces else "landed")
    assert (send(*last).status, workspace.incidents()) == ("skipped", [])
    assert_sound(workspace)


@pytest.mark.parametrize(
    ("answer", "expected"), [("new", A + rows(21, 14)), ("replace", rows(21, 14))]
)
def test_a_held_file_that_grows_keeps_its_question(workspace, send, answer, expected):
    write_contract(workspace, FIELDS, "s")
    statuses = [send(DAY, content).status for content in (A, B, rows(21, 14))]
    assert statuses == ["landed", "held", "held"]
    workspace.edit("s", option=("redelivery", answer), replay=True)
    assert (landed(workspace), workspace.incidents()) == (expected, [])


def test_a_name_is_the_same_however_the_file_is_given(workspace, send, tmp_path, monkeypatch):
    write_contract(workspace, FIELDS, "s")
    assert send("in/eu/a.csv", A).file == "in/eu/a.csv"
    (tmp_path / "link").symlink_to(tmp_path / "in")
    monkeypatch.chdir(tmp_path / "in/eu")
    for path in ("a.csv", "../eu/a.csv", tmp_path / "link/eu/a.csv"):
        assert workspace.ingest("s", path).status == "skipped"


def test_the_current_snapshot_is_for_the_latest_period(workspace, send):
    write_contract(workspace, FIELDS + SNAPSHOT, "s")
    for delivery in ((NEXT_DAY, REVALUED), (DAY, A), (DAY, MENDED)):
        assert send(*delivery).status == "landed"
        assert landed(workspace, "current") == REVALUED


@pytest.mark.parametrize(
    ("again", "statuses"),
    [
        ({"table": "T", "batch_by": "id // 10"}, ["skipped"] * 2),
        ({"table": "t", "batch_by": "id//10"}, ["skipped", "held"]),
        ({"table": "t"}, ["held"]),
        ({"table": "t", "cursor": "id"}, ["held"]),
    ],
)
def test_a_table_that_is_read_in_another_way(workspace, tmp_path, again, statuses):
    write_contract(workspace, FIELDS, "s")
    with duckdb.connect(shop := tmp_path / "shop.duckdb") as db:
        db.execute("CREATE TABLE t AS SELECT range AS id, 'x' || range AS v FROM range(20)")
    list(workspace.load("s", database=shop, table="t", batch_by="id // 10"))
    if "held" in statuses:
        with duckdb.connect(shop) as db:
            db.execute("UPDATE t SET v = 'y' WHERE id = 15")
    assert [report.status for report in workspace.load("s", database=shop, **again)] == statuses
    workspace.edit("s", option=("redelivery", "replace"), replay=True)
    assert column(workspace, "SELECT count(*) FROM landing.s") == [20]


@pytest.mark.parametrize("name", ["a_2025-{}.csv", "year=2025/month={}/a.csv"])
def test_a_late_month_does_not_become_the_current_snapshot(workspace, send, name):
    write_contract(workspace, FIELDS + SNAPSHOT, "s")
    send(name.format(11), A)
    send(name.format(10), MENDED)
    assert landed(workspace, '"current"') == A


def test_the_rows_of_an_earlier_night_are_known_too(workspace, send):
    write_contract(workspace, FIELDS, "s")
    first, _, held = (send("a.csv", content) for content in (A, B, MENDED))
    workspace.accept(held.batch, replaces=workspace.batch(held.batch).question.batch)
    assert (workspace.report(first.batch).status, landed(workspace)) == ("retracted", MENDED + B)


def test_what_an_earlier_format_landed_twice_gets_an_incident(workspace, send):
    file = write_contract(workspace, FIELDS + "redelivery: new\ndrift: {mute: stale}\n", "s")
    twice = [("n.csv", A), ("n.csv", MENDED), ("a.csv", B), ("b.csv", B)]
    old = [send(*each).batch for each in twice]
    file.write_text(FIELDS)
    send("c.csv", rows(50, 12))
    with duckdb.connect(workspace.path / "warehouse.duckdb") as db:
        db.execute("UPDATE ledger.batches SET context = '{}'")
        db.execute("INSERT INTO ledger.unreviewed VALUES ('s')")
    before = landed(workspace)
    workspace.status()
    [incident] = workspace.incidents()
    assert (incident.batches, landed(workspace)) == (old[::2], before)
    for batch in incident.batches:
        workspace.retract(batch, why="it landed twice")
    assert (landed(workspace), workspace.incidents()) == (MENDED + B + rows(50, 12), [])
    assert_sound(workspace)
