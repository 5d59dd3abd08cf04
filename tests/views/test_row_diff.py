import duckdb
import pytest

from driftdesk.engine.tables.diff import diff_rows


def relation(*rows):
    values = ", ".join(f"('b', {number}, {id}, {text!r})" for number, (id, text) in enumerate(rows))
    return f"(FROM (VALUES {values}) t(_batch, _row, id, note))"


@pytest.fixture
def db():
    with duckdb.connect() as db:
        yield db


def test_rows_pair_by_their_number_and_then_by_key(db):
    before = relation((1, "a"), (2, "b"), (3, "c"))
    after = f"(SELECT * REPLACE (_row * 10 AS _row) FROM {relation((1, 'x'), (3, 'y'), (4, 'd'))})"
    diff = diff_rows(db, before, after, ["id", "note"], ["id"])
    assert (diff.entered, diff.left, diff.changed, diff.fields) == (1, 1, 2, {"note": 2})
    assert [example.describe() for example in diff.examples] == [
        "changed: id = 1, note = a -> x",
        "changed: id = 3, note = c -> y",
        "left: id = 2, note = b",
        "entered: id = 4, note = d",
    ]


def test_equal_rows_cancel_one_for_one_wherever_they_lie(db):
    before = relation((1, "a"), (1, "a"), (2, "b"), (3, "c"))
    after = relation((3, "c"), (2, "z"), (1, "a"))
    keyed = diff_rows(db, before, after, ["id", "note"], ["id"], same_row="values")
    assert (keyed.entered, keyed.left, keyed.changed) == (0, 1, 1)
    keyless = diff_rows(db, before, after, ["id", "note"], same_row="values")
    assert (keyless.entered, keyless.left, keyless.changed) == (1, 2, 0)


def test_a_repeated_key_pairs_nothing(db):
    before, after = relation((1, "a"), (1, "b")), relation((1, "c"))
    diff = diff_rows(db, before, after, ["id", "note"], ["id"], same_row="values")
    assert (diff.entered, diff.left, diff.changed) == (1, 2, 0)
