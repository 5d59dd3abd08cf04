"""A copy in a Kafka topic: each landed row as JSON under its key, and a tombstone when that goes.

A topic cannot be asked what it holds. So the mark, and the key that each row was sent under, are in
the workspace. Keys are noted before they are sent and the mark after, so a crash only repeats.
"""

from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from driftdesk.engine.contract.paths import RESERVED
from driftdesk.engine.inputs.topic_position import TOPIC, key_of
from driftdesk.engine.ledger import batches, positions, publications
from driftdesk.engine.ledger.publications import LandedBatch
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.kafka import Kafka, Topic
from driftdesk.engine.model.report import batch_id
from driftdesk.engine.ops.publish.protocol import Change, Mark
from driftdesk.engine.system import files, kafka, sql
from driftdesk.engine.system.sql import ident, literal

# Java's partitioner, so that a key has the same partition as in the topics that it is joined to.
_PRODUCER = {"partitioner": "murmur2_random", "message.timeout.ms": "30000"}
_AT_ONCE = 10_000


class TopicCopy:
    def __init__(self, topic: Topic, settings: Kafka, notes: Path) -> None:
        """`notes` is the path that its two files have, but for their suffix."""
        self._topic, self._settings = topic, settings
        self._mark_file, self._keys_file = notes.with_suffix(".mark"), notes.with_suffix(".duckdb")
        self._reads: set[str] = set()
        self.mark: Mark | None = None
        with suppress(FileNotFoundError):
            self.mark = Mark.model_validate_json(self._mark_file.read_bytes())

    def damage(self, batches: list[LandedBatch], *, count_rows: bool) -> list[str]:
        return []  # Its retention is meant to remove messages.

    def stage(self, db: sql.Connection, change: Change) -> int:
        self._reads = set(positions.read(db, change.source, TOPIC))
        scope, is_new = "true", "true"
        if change.since is not None:
            numbers = publications.changed_batches(db, change.source, change.since)
            scope = sql.one_of("_batch", map(batch_id, numbers))
            is_new = f"_commit > {change.since:d}"
        rows = f'(SELECT *, {_key(change.mark)} AS "topic:key" FROM {change.table})'
        standing = f'SELECT _batch, _row, _key_hash, "topic:key" FROM {rows} WHERE {scope}'
        with closing(self._keys()) as keys:
            db.register("sent", keys.sql(f"FROM sent WHERE {scope}").to_arrow_reader())
            db.execute(f"CREATE TEMP TABLE gone AS FROM sent EXCEPT {standing}")
        db.execute(f"CREATE TEMP TABLE new AS {standing} AND {is_new}")
        # A key can have rows in several batches, of which the latest must be its last message.
        touched = "(FROM new UNION ALL FROM gone)"
        same_hash = f"coalesce(_key_hash, 0) IN (SELECT coalesce(_key_hash, 0) FROM {touched})"
        db.execute(
            f"""CREATE TEMP TABLE outgoing AS
            SELECT "topic:key", _batch, _row, {_value(change.mark)} AS "topic:value",
                "topic:arrival" FROM (
                FROM {rows} JOIN {batches.arrival_order(change.source)} USING (_batch)
                WHERE {same_hash if change.mark.key else scope}
                    AND "topic:key" IN (SELECT "topic:key" FROM {touched})
                QUALIFY {is_new} OR row_number() OVER (
                    PARTITION BY "topic:key" ORDER BY "topic:arrival" DESC, _row DESC) = 1)"""
        )
        db.execute(
            """INSERT INTO outgoing
            SELECT DISTINCT ON ("topic:key") "topic:key", _batch, _row, NULL, 0
            FROM gone ANTI JOIN outgoing USING ("topic:key") ORDER BY _batch DESC, _row DESC"""
        )
        return int(sql.scalar(db, "SELECT count(*) FROM outgoing"))

    def commit(self, db: sql.Connection, change: Change) -> None:
        with kafka.connected("Producer", self._topic, self._settings, _PRODUCER) as client:
            if key_of(self._topic.name, client.cluster) in self._reads:
                raise DriftdeskError(
                    f"{change.source} reads {self._topic}, and would read its own rows again."
                    " Publish to another topic."
                )
            self._note(db, "new", "INSERT INTO sent FROM given")
            query = 'SELECT * EXCLUDE "topic:arrival" FROM outgoing ORDER BY "topic:arrival", _row'
            for chunk in db.sql(query).to_arrow_reader(_AT_ONCE):
                self._send(client.handle, *(column.to_pylist() for column in chunk.columns))
        columns = ("_batch", "_row", "_key_hash", '"topic:key"')
        same = " AND ".join(f"sent.{name} IS NOT DISTINCT FROM given.{name}" for name in columns)
        self._note(db, "gone", f"DELETE FROM sent USING given WHERE {same}")
        with files.replacing(self._mark_file) as draft:
            draft.write_text(change.mark.but(columns={}).model_dump_json())
            files.share(draft)

    def _send(self, producer: Any, *columns: list[Any]) -> None:
        """Send some messages, and wait until the broker has them all."""
        from confluent_kafka import KafkaException

        failures: list[Any] = []
        send = partial(producer.produce, self._topic.name)

        def on_delivery(error: Any, _: object) -> None:
            if error:
                failures.append(error)

        for key, batch, row, value in zip(*columns, strict=True):
            headers = {"batch": batch, "row": str(row)}
            while True:
                try:
                    send(value, key, headers=headers, on_delivery=on_delivery)
                    break
                except BufferError:
                    producer.poll(0.1)
                except KafkaException as error:
                    if error.args[0].name() != "MSG_SIZE_TOO_LARGE":
                        raise
                    raise DriftdeskError(
                        f"Row {row} of {batch} is too large for {self._topic}, and later rows wait."
                        " Raise message.max.bytes in the table [kafka] and on the broker, or"
                        " retract the batch."
                    ) from None
        producer.flush()
        if failures:
            raise KafkaException(failures[0])

    def _keys(self) -> sql.Connection:
        with files.group_only():
            keys = duckdb.connect(self._keys_file, config=sql.OFFLINE)
        columns = '_batch VARCHAR, _row BIGINT, _key_hash BIGINT, "topic:key" VARCHAR'
        return keys.execute(f"CREATE TABLE IF NOT EXISTS sent ({columns})")

    def _note(self, db: sql.Connection, table: str, statement: str) -> None:
        """Change the stored keys, with a statement that reads one of our tables as `given`."""
        with closing(self._keys()) as keys:
            keys.register("given", db.sql(f"FROM {table}").to_arrow_reader())
            keys.execute(statement)


def _as_json(name: str, kind: str) -> str:
    """Return SQL for a column as JSON, with times as in RFC 3339, and decimals with every digit."""
    column = ident(name)
    if kind.startswith("TIMESTAMP"):
        return f"""to_json(replace(replace({column}::VARCHAR, ' ', 'T'), '+00', 'Z'))::VARCHAR"""
    is_bare = kind == "JSON" or kind.startswith("DECIMAL")
    return f"{column}::VARCHAR" if is_bare else f"to_json({column})::VARCHAR"


def _object(columns: dict[str, str]) -> str:
    members = ", ".join(
        f"to_json({literal(name)})::VARCHAR || ':' || coalesce({_as_json(name, kind)}, 'null')"
        for name, kind in columns.items()
    )
    return f"'{{' || concat_ws(',', {members}) || '}}'"


def _value(mark: Mark) -> str:
    return _object({name: kind for name, kind in mark.columns.items() if name not in RESERVED})


def _key(mark: Mark) -> str:
    """Return SQL for a message's key: one field's text, several as JSON, or the row's place."""
    place = "_batch || ':' || _row"
    if not mark.key:
        return place
    key = {name: mark.columns[name] for name in mark.key}
    if len(key) > 1:
        return _object(key)
    [(name, kind)] = key.items()
    text = (
        f"{_as_json(name, kind)} ->> '$'"
        if kind.startswith("TIMESTAMP")
        else f"{ident(name)}::VARCHAR"
    )
    return f"coalesce({text}, {place})"
