"""What `infer` says of a file is what `ingest` does with it, on reports made at random."""

import csv
import random
import re

import openpyxl
import pytest

from support import column

TITLES = ["HARBOUR BOARD", "Review of crossings, 2025", 'The "summer" season', "Run on: 4 March"]
NOTES = ["Source: the board (draft)", "* Provisional", "Note: in tonnes,\nless ballast"]
MARKS = ["", " *", "r", " (p)", " [note 1]", "¹", ".0"]


def report(chance):
    """Make a table with titles and notes. Return its rows, its header and its count of records."""

    def lone(texts):
        chosen = chance.sample(texts, chance.randint(0, 3))
        return [[chance.choice(["", "  ", "      "]) + text] for text in chosen]

    years = sorted(chance.sample(range(2000, 2025), 4), reverse=chance.random() < 0.5)
    marked = [f"{year}{mark}" if (mark := chance.choice(MARKS)) else year for year in years]
    header = chance.choice([[], ["name", "a", "b", "c", "d"], ["name", *marked]])
    count = chance.choice([24, 700])
    records = [
        [
            f"route {chr(97 + n % 26)}{chr(97 + n // 27)}",
            *(chance.randint(3000, 90_000) for _ in years),
        ]
        for n in range(count)
    ]
    # It starts as a note does, and in a long file it is far from both ends.
    records[count // 2][0] = "Source: ferry"
    rows = [*lone(TITLES), [], *filter(None, [header]), *records, [], *lone(NOTES)]
    return rows, header, count


def written(rows, path):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(row + [""] * (5 - len(row)) for row in rows)
    return path


@pytest.mark.parametrize("seed", range(12))
def test_ingest_does_what_the_draft_says(workspace, tmp_path, seed):
    rows, header, count = report(random.Random(seed))
    file = written(rows, tmp_path / ("a.csv", "a.xlsx")[seed % 2])
    draft = workspace.draft("s", [file])
    text = draft.path.read_text()
    done = workspace.ingest("s", file)
    assert (done.status, done.rows.read, done.rows.landed) == ("landed", count, count), text
    assert f"Drafted from {count} rows" in text and not draft.problems
    if header:
        assert list(draft.document.contract.fields) == [*map(str, header)]
    said = re.search(r"not records: lines? (.*?)( and \d+ more)?\n", text)
    skipped = set(map(int, re.findall(r"\d+", said[1]))) if said else set()
    assert skipped.isdisjoint(column(workspace, "SELECT _row FROM landing.s"))
