import pytest

from support import assert_sound, query, write_contract

LAST_COLUMNS = {
    "integer": lambda n: str(1000 + n * 37 % 900),
    "number": lambda n: f"{n * 7 % 120}.{11 + n % 9}",
    "string": lambda n: ("Rome", "London", "Ulm", "Stockholm")[n % 4],
}


def text(day, kind="integer"):
    return "id,a\n" + "".join(f"{day * 100 + n},{LAST_COLUMNS[kind](n)}\n" for n in range(60))


@pytest.fixture
def load(workspace, tmp_path):
    def load(day, content, kind="integer"):
        fields = f"id: {{type: integer}}, a: {{type: {kind}, nullable: true}}"
        write_contract(workspace, f"source: orders\nkey: [id]\nfields: {{{fields}}}\n")
        path = tmp_path / f"day-{day}.csv"
        path.write_text(content)
        return workspace.ingest("orders", path)

    return load


def last_value(workspace, day):
    return query(workspace, f"SELECT a FROM landing.orders WHERE id = {day * 100 + 59}")


@pytest.mark.parametrize("kind", LAST_COLUMNS)
def test_a_cut_anywhere_in_the_last_value_lands_no_part_of_it(workspace, load, kind):
    load(0, text(0, kind), kind)
    for cut in range(len(LAST_COLUMNS[kind](59)) + 1, 0, -1):
        report = load(cut, text(cut, kind)[:-cut], kind)
        whole = cut == 1  # Only the line end is gone.
        assert (report.rows.landed, report.rows.quarantined) == (59 + whole, 1 - whole), cut
    assert_sound(workspace)


def test_a_feed_that_never_ends_its_last_line_is_believed(workspace, load):
    for day, cut in enumerate((3, 1, 3)):
        assert load(day, text(day)[:-cut]).rows.landed == 60


@pytest.mark.parametrize("answer", ["the whole file", "a repair"])
def test_the_row_waits_for_its_value(workspace, load, answer):
    load(0, text(0))
    [finding] = [each for each in load(1, text(1)[:-3]).findings if each.quarantined]
    assert "seems cut off" in finding.message
    workspace.replay("orders")
    assert last_value(workspace, 1) == []
    if answer == "a repair":
        workspace.repair("2", "a", set="1383", where="id = 159")
    else:
        load(1, text(1))
    assert (last_value(workspace, 1), workspace.incidents()) == ([(1383,)], [])
    assert_sound(workspace)


def test_a_repair_of_other_rows_does_not_let_it_in(workspace, load):
    load(0, text(0))
    load(1, text(1)[:-3])
    workspace.repair("2", "a", set="1001", where="id = 100")
    workspace.replay("orders")
    assert last_value(workspace, 1) == []


def test_the_row_is_still_known_after_its_discard_is_undone(workspace, load):
    load(0, text(0))
    load(1, text(1)[:-3])
    workspace.undo(workspace.discard("orders", all=True, why="testing").commit)
    workspace.replay("orders")
    assert last_value(workspace, 1) == []
