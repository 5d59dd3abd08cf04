"""Our framers against Python's csv and json, on random files cut into random blocks.

FUZZ_ROUNDS=3000 makes a long run.
"""

import csv
import io
import json
import os
from random import Random

import pytest

from driftdesk.engine.contract.model import CsvOptions
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.settings import Limits
from driftdesk.engine.read import stream
from driftdesk.engine.read.formats import open_records, without_fields

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))
PIECES = [*"ab1 ,;|\t\"'\\\n\r{}[]:é€😀", "\r\n", '""', "\\\\"]


@pytest.fixture
def read(tmp_path, monkeypatch):
    def read(chance, name, content, **settings):
        (path := tmp_path / name).write_bytes(content)
        monkeypatch.setattr(stream, "BLOCK", chance.choice([7, 40, 150, 4096]))
        records = open_records(stream.Stream(path, name, Limits()), without_fields(**settings))
        return [row for chunk in records.chunks for row in chunk.to_pylist()]

    return read


def text(chance):
    return "".join(chance.choices(PIECES, k=chance.randrange(5)))


def damaged(chance, content, start=0):
    at = chance.randrange(start, len(content))
    return content[:at] + chance.choice([b"", b'"', b"\xff", b"\n", b",", b"]"]) + content[at + 1 :]


def table(chance):
    """Random rows, as csv writes them in a random dialect, and the options that declare it."""
    options = CsvOptions(
        delimiter=chance.choice(",;|\t"),
        quote=chance.choice("\"'"),
        escape=chance.choice([None, "\\"]),
        encoding=chance.choice(["utf-8", "utf-16", "gb18030"]),
        header_row=1,
    )
    rows = [[f"r{n}", *"-" * 7, text(chance), text(chance)] for n in range(chance.randrange(1, 9))]
    written = io.StringIO(newline="")
    csv.writer(
        written,
        delimiter=options.delimiter,
        quotechar=options.quote,
        escapechar=options.escape,
        doublequote=not options.escape,
        quoting=chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows([list("cdefghijkl"), *rows])
    return rows, written.getvalue(), options


def test_csv_reads_what_python_wrote(read):
    for seed in range(ROUNDS):
        rows, written, options = table(chance := Random(seed))
        found = read(chance, "a.csv", written.encode(options.encoding), csv=options)
        assert [[*row.values()][3:] for row in found] == rows, seed


def test_damaged_csv_loses_no_record_and_agrees_with_python_on_the_sound_ones(read):
    for seed in range(ROUNDS):
        rows, written, options = table(chance := Random(seed))
        content = damaged(chance, written.encode(), start=written.index("\n") + 1)
        options = options.model_copy(update={"encoding": "utf-8", "escape": None})
        found = read(chance, "a.csv", content, csv=options)
        kept = b"".join(row["_raw"] for row in found)
        assert all(kept.count(row[0].encode()) == content.count(row[0].encode()) for row in rows)
        for row in (row for row in found if not row["_fault"]):
            line = io.StringIO(row["_raw"].decode(), newline="")
            [cells] = csv.reader(line, delimiter=options.delimiter, quotechar=options.quote)
            assert [*row.values()][3:] == cells[:10] and not any(cells[10:]), seed


def value(chance, depth=2):
    size = chance.randrange(3)
    match chance.randrange(5 if depth else 3):
        case 0 | 1:
            return text(chance)
        case 2:
            return chance.choice([None, True, -1, 2.5e-9])
        case 3:
            return [value(chance, depth - 1) for _ in range(size)]
    return {text(chance): value(chance, depth - 1) for _ in range(size)}


def document(chance):
    """Random records in a random layout, and the path that finds them."""
    records = [{"n": n, "v": value(chance)} for n in range(chance.randrange(1, 8))]
    style = {"indent": chance.choice([None, 1]), "ensure_ascii": chance.random() < 0.5}
    decoy = {"x": {"data": [{"n": -1}]}, "y": value(chance)}
    by_id = {f"{record['n']}{text(chance)}": record for record in records}
    match chance.randrange(6):
        case 0:
            return records, "\n".join(json.dumps(each, **style) for each in records), None
        case 1:
            return records, json.dumps(records, **style), None
        case 2:
            return records, json.dumps(decoy | {"data": records, "z": decoy}, **style), "data"
        case 3:
            return records, json.dumps([decoy, records], **style), "[]"
        case 4:
            pages = (
                json.dumps({"a": {"data": part}}, **style) for part in (records[:2], records[2:])
            )
            return records, "\n".join(pages), "a.data"
    keyed = [{"_key": key} | record for key, record in by_id.items()]
    return keyed, json.dumps({"data": by_id} | decoy, **style), "data.*"


def test_json_reads_what_python_wrote(read):
    for seed in range(ROUNDS):
        records, written, path = document(chance := Random(seed))
        found = read(chance, "a.json", written.encode(), records=path)
        assert [json.loads(row["_text"]) for row in found] == records, seed


def test_damaged_json_is_refused_or_loses_no_record(read):
    for seed in range(ROUNDS):
        records, written, path = document(chance := Random(seed))
        content = damaged(chance, written.encode())
        try:
            found = read(chance, "a.json", content, records=path)
        except InputError:
            continue
        kept = b"".join(row["_raw"] for row in found)
        assert kept.count(b'"v"') == content.count(b'"v"') or _is_other_json(content, records), seed


def _is_other_json(content, records):
    try:
        return json.loads(content) != records
    except ValueError:
        return False
