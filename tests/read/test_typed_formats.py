"""The same values land alike from Parquet and from Avro."""

import io
import random
import struct
from datetime import UTC, datetime

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from driftdesk.engine.model.settings import Limits
from driftdesk.engine.read import avro
from driftdesk.engine.read.stream import Stream


def as_avro(kind, values, codec="null"):
    schema = {"type": "record", "name": "r", "fields": [{"name": "v", "type": ["null", kind]}]}
    fastavro.writer(file := io.BytesIO(), schema, [{"v": v} for v in values], codec)
    return file.getvalue()


def as_parquet(kind, values):
    pq.write_table(pa.table({"v": pa.array(values, kind)}), file := io.BytesIO())
    return file.getvalue()


CHANCE = random.Random(5)
TEXTS = ["Zoë", "", "a\\b 'c'\n", "東京"]
BYTES = [*(text.encode() for text in TEXTS), b"\0a", None]
BYTES += [b"\xff" + CHANCE.randbytes(8) for _ in range(30)]
SINGLES = [0.1, 0.0, None, 2.0**24 + 2, 123456792.0]
SINGLES += [float(np.float32(CHANCE.lognormvariate(0, 15))) for _ in range(200)]
NANOS = {"type": "long", "logicalType": "timestamp-nanos"}
MILLIS = {"type": "long", "logicalType": "timestamp-millis"}
PAIRS = [
    ("bytes", pa.binary(), BYTES, "{type: string}"),
    ("bytes", pa.binary(), BYTES, "{type: json}"),
    ("float", pa.float32(), SINGLES, "{type: number}"),
    ({"type": "array", "items": "bytes"}, pa.list_(pa.binary()), [BYTES[:4], None], "{type: list}"),
    ({"type": "array", "items": "float"}, pa.list_(pa.float32()), [[0.1], []], "{type: list}"),
    (
        {"type": "map", "values": "bytes"},
        pa.map_(pa.string(), pa.binary()),
        [None, {"a": BYTES[0], "b": b"\xff"}],
        "{type: json}",
    ),
    (NANOS, pa.timestamp("ns", "UTC"), [-1000, 17 * 10**17, 1], "{type: timestamp}"),
]


@pytest.mark.parametrize(("in_avro", "in_arrow", "values", "field"), PAIRS)
def test_both_formats_land_the_same(load, in_avro, in_arrow, values, field):
    results = []
    for content in (as_avro(in_avro, values), as_parquet(in_arrow, values)):
        _, landed, failed = load(content, [f"v: {field}"], "a.bin")
        results.append((landed, [(row, rules) for row, _, rules in failed]))
    assert results[0] == results[1] and results[0][0]


def test_binary_text_is_text_and_other_bytes_are_not(load):
    _, landed, failed = load(as_parquet(pa.binary(), BYTES), ["v: {type: string}"], "a.parquet")
    assert ([v for (v,) in landed], len(failed)) == ([*TEXTS, None], 31)
    nested = as_parquet(pa.list_(pa.struct({"a": pa.binary()})), [[{"a": BYTES[0]}, None]])
    assert load(nested, ["v: {type: list}"], "a.parquet")[1] == [('[{"a":"Zoë"},null]',)]


@pytest.mark.parametrize("codec", ["deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_every_codec_of_the_standard_is_read(load, codec):
    assert load(as_avro("float", [0.1], codec), ["v: {type: number}"], "a.avro")[1] == [(0.1,)]


@pytest.mark.parametrize(
    ("stored", "logical", "good", "bad", "field"),
    [
        ("long", "timestamp-millis", 17 * 10**11, 17 * 10**14, "{type: timestamp}"),
        ("int", "date", 20_000, 2**31 - 1, "{type: date}"),
        ("long", "time-micros", 10**9, -1, "{type: string}"),
        ("string", "uuid", "0" * 32, "", "{type: string, may_be_empty: false}"),
    ],
)
def test_a_bad_logical_value_fails_only_its_row(load, stored, logical, good, bad, field):
    # The logical type is put in afterwards, because fastavro would refuse to write the value.
    content = as_avro({"type": stored, "logicalTyp_": logical}, [good, bad, good])
    _, landed, failed = load(content.replace(b"Typ_", b"Type"), [f"v: {field}"], "a.avro")
    assert (len(landed), [row for row, *_ in failed]) == (2, [2])


def test_a_file_that_was_loaded_before_keeps_its_spellings(tmp_path):
    moment = datetime(2025, 3, 1, tzinfo=UTC)
    kinds = {"type": "array", "items": ["float", "bytes", MILLIS]}
    (path := tmp_path / "a.avro").write_bytes(as_avro(kinds, [[0.1, BYTES[0], moment]]))
    old, new = (b"".join(avro.json_lines(Stream(path, "a", Limits()), n, None)) for n in (2, 3))
    assert old.decode() == f'{{"v": [0.10000000149011612, "ZoÃ«", "{moment.isoformat()}"]}}\n'
    assert new.decode() == f'{{"v": [0.1, "Zoë", "{moment.isoformat()}"]}}\n'


def test_an_avro_duration_keeps_its_months_apart_from_its_days(load):
    kind = {"type": "fixed", "name": "d", "size": 12, "logicalTyp_": "duration"}
    content = as_avro(kind, [struct.pack("<III", 1, 2, 3004)]).replace(b"Typ_", b"Type")
    assert load(content, ["v: {type: string}"], "a.avro")[1] == [("P1M2DT3.004S",)]
