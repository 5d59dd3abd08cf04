"""Frames as people have them."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from driftdesk import InputError, Workspace, validate

NOON = datetime(2025, 3, 4, 12, tzinfo=UTC)
LONG = Decimal("12345678901234567890.12")
BAD = object()
"""Stands for a value that must be refused."""


def objects(*values):
    return pd.Series(values, dtype=object)


COLUMNS = {
    "nullable integers": (
        pd.Series([2**60 + 1, None], dtype="Int64"),
        "integer",
        [2**60 + 1, None],
    ),
    "integers made floats": (pd.Series([1, None, 1.5]), "integer", [1, None, BAD]),
    "small integers": (pd.Series([1, 2], dtype="uint8"), "integer", [1, 2]),
    "nullable booleans": (pd.Series([True, None], dtype="boolean"), "boolean", [True, None]),
    "arrow dtype": (pd.Series([1, None], dtype="int32[pyarrow]"), "integer", [1, None]),
    "python strings": (pd.Series(["a", None], dtype="string[python]"), "string", ["a", None]),
    "sparse": (pd.Series([1.5, None], dtype="Sparse[float]"), "number", [1.5, None]),
    "categories": (pd.Series(["a", None], dtype="category"), "string", ["a", None]),
    "no categories": (pd.Series([None], dtype="category"), "string", [None]),
    "mixed categories": (pd.Series([1, "a", None], dtype="category"), "integer", [1, BAD, None]),
    "cut": (pd.cut(pd.Series([1, 9]), [0, 5]), "string", ["(0, 5]", None]),
    "intervals": (pd.Series(pd.interval_range(0, 1)), "string", ["(0, 1]"]),
    "months": (pd.Series(["2025-03", None], dtype="period[M]"), "string", ["2025-03", None]),
    "days": (pd.Series(["2025-03-04"], dtype="period[D]"), "date", [NOON.date()]),
    "times as dates": (
        pd.Series([datetime(2025, 3, 4), datetime(2025, 3, 4, 1)]),
        "date",
        [NOON.date(), BAD],
    ),
    "zones": (pd.Series([NOON, None]).dt.tz_convert("Asia/Tokyo"), "timestamp", [NOON, None]),
    "nanoseconds": (
        pd.Series([NOON, pd.Timestamp(NOON) + pd.Timedelta(1)]),
        "timestamp",
        [NOON, BAD],
    ),
    "durations": (pd.Series(pd.to_timedelta(["1h", None])), "string", ["01:00:00", None]),
    "complex": (pd.Series([1j]), "number", [BAD]),
    "decimals": (objects(LONG, np.nan, Decimal("0.001")), "decimal", [LONG, None, BAD]),
    "mixed decimals": (objects(LONG, 1, "x", Decimal("Inf")), "decimal", [LONG, 1, BAD, BAD]),
    "truth among numbers": (objects(1.5, True, pd.NA, np.int8(2)), "number", [1.5, BAD, None, 2]),
    "numbers among text": (objects("é\n", 7, "", "null"), "string", ["é\n", BAD, "", "null"]),
    "bytes among text": (objects("a", "é".encode(), b"\xff"), "string", ["a", "é", BAD]),
    "huge": (objects(1, 2**70), "integer", [1, BAD]),
    "time among dates": (
        objects(date(2025, 3, 4), datetime(2025, 3, 4, 1)),
        "date",
        [NOON.date(), BAD],
    ),
    "naive among zoned": (objects(NOON, datetime(2025, 3, 4), 5), "timestamp", [NOON, BAD, BAD]),
    "only naive and zoned": (objects(NOON, datetime(2025, 3, 4)), "timestamp", [NOON, BAD]),
    "lists": (objects([1, "a"], None, 5), "list", [[1, "a"], None, BAD]),
    "ragged dicts": (objects({"a": 1}, {"b": 2}), "json", [{"a": 1}, {"b": 2}]),
    "polars enum": (pl.Series(["a", None], dtype=pl.Enum(["a"])), "string", ["a", None]),
    "polars categories": (pl.Series(["a", None], dtype=pl.Categorical), "string", ["a", None]),
    "polars nan": (pl.Series([1.0, float("nan")]), "number", [1.0, BAD]),
    "polars objects": (pl.Series([1, "a"], dtype=pl.Object), "integer", [1, BAD]),
    "polars wide integers": (pl.Series([1, 2**70], dtype=pl.Int128), "integer", [1, BAD]),
    "polars nulls": (pl.Series([None]), "integer", [None]),
    "polars lists": (
        pl.Series([["a"], None], dtype=pl.List(pl.Categorical)),
        "list",
        [["a"], None],
    ),
    "arrow views": (pa.array(["a", None], pa.string_view()), "string", ["a", None]),
    "arrow from polars": (
        pa.chunked_array(pl.Series(["a"], dtype=pl.Categorical)),
        "string",
        ["a"],
    ),
    "arrow from pandas": (
        pa.array(pd.Series(["2025-03"], dtype="period[M]")),
        "string",
        ["2025-03"],
    ),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_each_value_keeps_its_meaning(name):
    column, kind, expected = COLUMNS[name]
    make = {pd.Series: pd.DataFrame, pl.Series: pl.DataFrame}.get(type(column), pa.table)
    spec = {"type": kind} | ({"scale": 2} if kind == "decimal" else {})
    result = validate(make({"x": column}), {"fields": {"x": spec}})
    good = result.good["x"]
    if make is pd.DataFrame:
        values, bad = good.astype(object).where(good.notna(), None).tolist(), result.bad.index
    else:
        values, bad = pa.chunked_array(good).to_pylist(), result.bad["_index"].to_numpy()
    assert values == [value for value in expected if value is not BAD]
    assert list(bad) == [index for index, value in enumerate(expected) if value is BAD]


def test_every_kind_of_column_can_be_archived_and_read_again(tmp_path):
    workspace = Workspace.create(tmp_path)
    (tmp_path / "contracts/s.yaml").write_text("source: s\nfields: {n: {type: integer, min: 1}}")
    for library in (pd, pl):
        own = {
            name: column[:1]
            for name, (column, _, _) in COLUMNS.items()
            if isinstance(column, library.Series)
        }
        assert workspace.ingest("s", library.DataFrame(own | {"n": [0]})).rows.quarantined == 1
    workspace.edit("s", set=("n", "min", 0), replay=True)
    assert workspace.quarantine("s") == []


def test_a_pandas_index_stays_and_its_named_levels_are_fields():
    fields = {"id": {"type": "integer", "min": 2}, "v": {"type": "integer", "required": True}}
    frame = pd.DataFrame({"v": [5.0, 6.0, 7.0]}, index=pd.RangeIndex(1, 4, name="id"))
    result = validate(frame, {"fields": fields})
    expected = pd.DataFrame({"v": [6, 7]}, index=pd.Index([2, 3], name="id", dtype="Int64"))
    pd.testing.assert_frame_equal(result.good, expected)
    pd.testing.assert_frame_equal(
        result.bad.drop(columns="_reasons"), frame[:1], check_index_type=False
    )

    nested = frame.set_index(pd.Index(["a", "a", "b"]), append=True)
    assert validate(nested, {"fields": fields}).good.index.tolist() == [(2, "a"), (3, "b")]
    repeated = frame.reset_index().set_axis(["r", "r", "q"])
    assert validate(repeated, {"fields": fields}).good.index.tolist() == ["r", "q"]
    both = frame.reset_index().set_index("id", drop=False)
    assert validate(both, {"fields": fields}).good["id"].tolist() == [2, 3]


def test_column_names_need_not_be_text():
    number = {"type": "number", "required": True}
    assert len(validate(pd.DataFrame([[1, 2]]), {"fields": {0: number, 1: number}}).good) == 1
    grouped = pd.DataFrame({"k": [1, 1], "v": [2, -9]}).groupby("k").agg(["min", "max"])
    fields = {"k": number, "v.min": number | {"min": 0}, "v.max": number}
    [[reason]] = validate(grouped.reset_index(), {"fields": fields}).bad["_reasons"]
    assert reason["field"] == "v.min"


@pytest.mark.parametrize("values", [[{"b": 1}, {"b": -1}], [{"b": 1, "c": 1}, {"b": "x"}]])
def test_a_field_is_found_inside_dicts(values):
    result = validate(
        pd.DataFrame({"a": values}), {"fields": {"a.b": {"type": "integer", "min": 0}}}
    )
    assert (result.good["a.b"].tolist(), result.bad["a"].tolist()) == ([1], values[1:])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"x": []}),
        pd.DataFrame(),
        pl.DataFrame(schema={"x": pl.Int64}),
        pl.DataFrame(),
        pa.table({"x": pa.array([], pa.int64())}),
        [],
    ],
)
def test_an_empty_frame_has_no_rows_of_either_kind(frame):
    result = validate(frame, {"key": "x", "fields": {"x": {"type": "integer", "required": True}}})
    assert (result.ok, len(result.good), len(result.bad)) == (True, 0, 0)


def test_a_series_and_a_stream_are_frames_too():
    contract = {"fields": {"x": {"type": "integer"}}}
    for data in (pd.Series([1], name="x"), pl.Series("x", [1]), pa.table({"x": [1]}).to_reader()):
        assert len(validate(data, contract).good) == 1


def test_the_bad_rows_can_be_mended_and_validated_again():
    contract = {"fields": {"x": {"type": "integer", "min": 0}}}
    bad = validate(pl.DataFrame({"x": [1, -1, -5]}), contract).bad
    again = validate(bad.with_columns(pl.col("x") + 1), contract)
    assert (again.good["x"].to_list(), again.bad.columns) == ([0], bad.columns)
    assert again.good.to_dicts() == [{"x": 0, "_index": 1}]


def test_nanoseconds_are_not_blamed_on_the_zone():
    frame = pd.DataFrame({"at": pd.to_datetime(["2011-01-10 09:07:00.000000001"] * 30)})
    report = validate(frame, {"fields": {"at": {"type": "timestamp", "timezone": "UTC"}}}).report
    assert "iso_ns" in report.findings[0].fix.describe()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "two columns named 'x'"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "two columns named '1'"),
        ([pd.DataFrame({"x": [1]})], "a list of DataFrame"),
        ([b'{"x": 1}'], "a list of bytes"),
        ({"x": [1]}, "Cannot read a dict"),
    ],
)
def test_what_is_no_frame_is_refused_by_name(data, cause):
    with pytest.raises(InputError, match=cause):
        validate(data, {"fields": {"x": {"type": "integer"}}})


def test_a_column_that_one_bad_cell_made_text_is_read_by_its_number_format():
    frame = pd.DataFrame({"x": ["1.5", "oops", "2"], "note": "a"})
    result = validate(
        frame, {"fields": {"x": {"type": "number", "number_format": {"decimal": "."}}}}
    )
    assert result.good.to_dict("list") == {"x": [1.5, 2], "note": ["a", "a"]}
    assert "note is new, with a value in 100% of rows, and is not in the contract." in str(result)


def test_a_float_is_an_integer_only_if_it_is_whole_and_fits():
    draw = np.random.default_rng(1)
    edges = [
        0.0,
        -0.0,
        1e-20,
        2.0**53 + 2,
        2.0**63,
        -(2.0**63),
        2.0**63 - 1024,
        1e30,
        np.inf,
        np.nan,
    ]
    numbers = [*edges, *(draw.integers(-99, 99, 200) * 2.0 ** draw.integers(-3, 62, 200)).tolist()]
    result = validate(pa.table({"x": numbers}), {"fields": {"x": {"type": "integer"}}})
    whole = [
        int(number) for number in numbers if number.is_integer() and -(2**63) <= number < 2**63
    ]
    assert result.good["x"].to_pylist() == whole
