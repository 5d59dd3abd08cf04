"""The same job in other tools: `python peers.py NAME FILE OUT_FOLDER` prints its bad rows.

Each validator reads the file, checks the same rules and the key, and writes good and bad rows as
Parquet. None archives, profiles, looks at earlier batches or commits. DuckDB checks nothing.
"""

import sys
from pathlib import Path

CATEGORIES = ["weapon", "armor", "consumable", "accessory"]
RARITIES = ["common", "uncommon", "rare", "epic", "legendary"]
SLOTS = ["head", "chest", "legs", "main_hand", "off_hand"]
RANGES = {
    "player_id": (1, 2**62),
    "level": (1, 50),
    **dict.fromkeys(["attack", "defense", "speed"], (0, 100)),
    "durability": (10, 100),
}


def duckdb_unchecked(file, out):
    import duckdb

    with duckdb.connect(out / "plain.duckdb") as db:
        db.execute(f"CREATE TABLE items AS FROM '{file}'")
    return 0


def _frame(file):
    import polars as pl

    if file.suffix == ".csv":
        frame = pl.read_csv(file).rename(lambda name: name.split(".")[-1])
    else:
        read = pl.read_parquet if file.suffix == ".parquet" else pl.read_ndjson
        frame = read(file).unnest("stats", "attributes")
    if frame.schema["acquired_at"] == pl.String:
        parsed = pl.col("acquired_at").str.to_datetime("%Y-%m-%dT%H:%M:%SZ", strict=False)
        frame = frame.with_columns(parsed.dt.replace_time_zone("UTC"))
    return frame


def dataframely(file, out):
    import dataframely as dy

    def one_of(values, nullable=False):
        return dy.String(nullable=nullable, check=lambda column: column.is_in(values))

    columns = {
        "item_id": dy.Int64(primary_key=True, min=1),
        "item_name": dy.String(nullable=False),
        "category": one_of(CATEGORIES),
        "rarity": one_of(RARITIES),
        "equipped_slot": one_of(SLOTS, nullable=True),
        "acquired_at": dy.Datetime(nullable=False, time_zone="UTC"),
        "tradeable": dy.Bool(nullable=False),
        "bound": dy.Bool(nullable=False),
        **{n: dy.Int64(nullable=False, min=low, max=high) for n, (low, high) in RANGES.items()},
    }
    good, failed = type("Items", (dy.Schema,), columns).filter(_frame(file), cast=True)
    good.write_parquet(out / "good.parquet")
    failed.invalid().write_parquet(out / "bad.parquet")
    return len(failed)


def pandera(file, out):
    import pandera.polars as pa
    import polars as pl

    schema = pa.DataFrameSchema(
        {
            "item_id": pa.Column(int, pa.Check.ge(1), unique=True),
            "item_name": pa.Column(str),
            "category": pa.Column(str, pa.Check.isin(CATEGORIES)),
            "rarity": pa.Column(str, pa.Check.isin(RARITIES)),
            "equipped_slot": pa.Column(str, pa.Check.isin(SLOTS), nullable=True),
            "acquired_at": pa.Column(pl.Datetime("us", "UTC")),
            "tradeable": pa.Column(bool),
            "bound": pa.Column(bool),
            **{name: pa.Column(int, pa.Check.in_range(*limits)) for name, limits in RANGES.items()},
        }
    )
    frame, failing = _frame(file), []
    try:
        schema.validate(frame, lazy=True)
    except pa.errors.SchemaErrors as errors:
        failing = errors.failure_cases["index"].drop_nulls().unique().to_list()
    bad = pl.int_range(pl.len()).is_in(failing)
    frame.filter(~bad).write_parquet(out / "good.parquet")
    frame.filter(bad).write_parquet(out / "bad.parquet")
    return len(failing)


def pydantic(file, out):
    import csv
    from typing import Literal

    import pyarrow as pa
    import pyarrow.parquet as pq
    from pydantic import AwareDatetime, Field, ValidationError, create_model

    def ranged(*names):
        return {name: (int, Field(ge=RANGES[name][0], le=RANGES[name][1])) for name in names}

    item = create_model(
        "Item",
        item_id=(int, Field(ge=1)),
        item_name=str,
        category=Literal[tuple(CATEGORIES)],
        rarity=Literal[tuple(RARITIES)],
        acquired_at=AwareDatetime,
        equipped_slot=Literal[tuple(SLOTS)] | None,
        stats=create_model("Stats", **ranged("attack", "defense", "speed")),
        attributes=create_model("Attributes", tradeable=bool, bound=bool, **ranged("durability")),
        **ranged("player_id", "level"),
    )

    def nested(row):
        record = {"stats": {}, "attributes": {}}
        for name, text in row.items():
            parent, _, key = name.rpartition(".")
            (record[parent] if parent else record)[key] = text or None
        return record

    if file.suffix == ".parquet":
        records = (
            row for chunk in pq.ParquetFile(file).iter_batches() for row in chunk.to_pylist()
        )
    else:
        records = map(nested, csv.DictReader(file.open())) if file.suffix == ".csv" else file.open()
    validate = item.model_validate_json if file.suffix == ".jsonl" else item.model_validate
    good, bad, keys = [], [], set()
    for record in records:
        try:
            row = validate(record)
        except ValidationError as error:
            bad.append({"record": str(record), "reasons": str(error)})
            continue
        if row.item_id in keys:
            bad.append({"record": str(record), "reasons": "repeated key"})
        else:
            keys.add(row.item_id)
            good.append(row.model_dump())
    pq.write_table(pa.Table.from_pylist(good), out / "good.parquet")
    pq.write_table(pa.Table.from_pylist(bad), out / "bad.parquet")
    return len(bad)


PEERS = {peer.__name__: peer for peer in (duckdb_unchecked, dataframely, pandera, pydantic)}

if __name__ == "__main__":
    print(PEERS[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3])))
