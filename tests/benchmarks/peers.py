"""The same load in other tools: `python peers.py NAME OUT_FOLDER FILE...` prints its bad rows.

DuckDB loads each file in a commit of its own, and checks nothing. With dataframely the file is
copied, checked against the same rules and key, and its good and bad rows are loaded into DuckDB.
Neither profiles a batch or looks at earlier ones. The `split_by` functions are the peers of
`validate`, on a frame in memory.
"""

import shutil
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


def duckdb_unchecked(out, file, *more):
    import duckdb

    with duckdb.connect(out / "plain.duckdb") as db:
        db.execute(f"CREATE TABLE items AS FROM '{file}'")
        for each in more:
            db.execute(f"INSERT INTO items FROM '{each}'")
    return 0


def read_frame(file):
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


def dataframely_schema():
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
    return type("Items", (dy.Schema,), columns)


def pandera_schema():
    from pandera.pandas import Check, Column, DataFrameSchema

    columns = {
        "item_id": Column(int, Check.ge(1), unique=True),
        "item_name": Column(str),
        "category": Column(str, Check.isin(CATEGORIES)),
        "rarity": Column(str, Check.isin(RARITIES)),
        "equipped_slot": Column(str, Check.isin(SLOTS), nullable=True),
        "acquired_at": Column("datetime64[us, UTC]"),
        "tradeable": Column(bool),
        "bound": Column(bool),
        **{name: Column(int, Check.in_range(*limits)) for name, limits in RANGES.items()},
    }
    return DataFrameSchema(columns)


def split_by_dataframely(schema, frame):
    good, failed = schema.filter(frame, cast=True)
    return good, failed.invalid()


def split_by_pandera(schema, frame):
    from pandera.errors import SchemaErrors

    try:
        return schema.validate(frame, lazy=True), frame[:0]
    except SchemaErrors as errors:
        is_bad = frame.index.isin(errors.failure_cases["index"])
        return frame[~is_bad], frame[is_bad]


def dataframely(out, file):
    import duckdb

    shutil.copy(file, out)
    good, bad = split_by_dataframely(dataframely_schema(), read_frame(file))
    with duckdb.connect(out / "checked.duckdb") as db:
        for name, rows in {"landing": good, "quarantine": bad}.items():
            db.register("rows", rows.to_arrow())
            db.execute(f"CREATE TABLE {name} AS FROM rows")
    return len(bad)


def bare_consumer(out, topic):
    """`topic` is HOST:PORT/NAME."""
    import duckdb
    import pyarrow as pa
    from confluent_kafka import Consumer, TopicPartition

    broker, name = topic.parts
    settings = {"group.id": "bare", "enable.partition.eof": True, "fetch.queue.backoff.ms": 10}
    consumer = Consumer({"bootstrap.servers": broker, "fetch.wait.max.ms": 20} | settings)
    unread = set(consumer.list_topics(name, timeout=30).topics[name].partitions)
    consumer.assign([TopicPartition(name, partition, 0) for partition in unread])
    values, statement = [], "CREATE TABLE items AS"
    with duckdb.connect(out / "plain.duckdb") as db:
        while unread:
            for message in consumer.consume(20_000, 0.02):
                if message.error():
                    unread.discard(message.partition())
                else:
                    values.append(message.value())
            if len(values) >= 100_000 or (values and not unread):
                db.register("messages", pa.table({"value": pa.array(values, pa.string())}))
                [(shape,)] = db.execute(
                    "SELECT json_group_structure(value::JSON) FROM (FROM messages LIMIT 100)"
                ).fetchall()
                rows = f"SELECT unnest(from_json(value, '{shape}')) FROM messages"
                db.execute(f"{statement} {rows}")
                values, statement = [], "INSERT INTO items"
    consumer.close()
    return 0


PEERS = {peer.__name__: peer for peer in (duckdb_unchecked, dataframely, bare_consumer)}

if __name__ == "__main__":
    print(PEERS[sys.argv[1]](*map(Path, sys.argv[2:])))
