"""A batch of a topic's messages as a file: an Arrow stream that has all it takes to decode them."""

import io
import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from driftdesk.engine.model.errors import InputError, needs_extra
from driftdesk.engine.model.values import Value
from driftdesk.engine.read import avro, avro_schema
from driftdesk.engine.read.lines import Mask, as_mask
from driftdesk.engine.read.stream import Stream

FRAME = 5
"""The registry's framing is a zero byte, and then four with the schema's id."""
COLUMNS = pa.schema(
    {
        "partition": pa.int32(),
        "offset": pa.int64(),
        "time": pa.timestamp("ms", "UTC"),
        "key": pa.binary(),
        "value": pa.binary(),
        "headers": pa.list_(pa.struct({"name": pa.string(), "value": pa.binary()})),
    }
)
"""A file also has `key_schema` and `value_schema`: a `WriterSchema` as JSON, or null."""
_MARK = b"driftdesk.topic"


class InvalidSchema(InputError):
    """A text that is given as an Avro schema is not one."""


class WriterSchema(Value):
    id: int | None = None
    """None for a schema that the user gave, whose messages have no framing."""
    type: str = "AVRO"
    text: str = ""
    references: list[str] = Field(default=[])
    """The schemas that it refers to, each after those that it needs itself."""
    problem: str | None = None
    """Why its messages cannot be decoded."""

    @property
    def documents(self) -> list[Any]:
        return [json.loads(text) for text in (*self.references, self.text)]


def write(messages: pa.Table, topic: str, path: Path) -> None:
    """Write the file. The same messages give the same bytes, however they were fetched."""
    table = messages.combine_chunks().replace_schema_metadata({_MARK: topic})
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(str(path), table.schema, options=options) as writer:
        writer.write_table(table)


def are_in(stream: Stream) -> bool:
    return stream.head.startswith(b"\xff\xff\xff\xff") and _MARK in stream.head[:512]


def load(stream: Stream) -> pa.Table:
    try:
        with pa.OSFile(str(stream.path)) as file:
            return pa.ipc.open_stream(file).read_all()
    except (pa.ArrowException, OSError) as error:
        raise stream.damaged(error) from None


def completed(messages: pa.Table, texts: Mapping[str, str]) -> pa.Table:
    """Give the messages that were archived without their schema the one of its id among these."""

    def known(stored: str) -> str:
        schema = _parsed(stored)
        if not (schema.problem and (text := texts.get(str(schema.id)))):
            return stored
        # Avro has no type called `object`, which is what a JSON Schema calls a record.
        kind = "JSON" if re.search(r'"type"\s*:\s*"object"', text) else "AVRO"
        return WriterSchema(id=schema.id, type=kind, text=text).model_dump_json()

    column = messages["value_schema"].combine_chunks()
    schemas = pa.array(map(known, column.dictionary.to_pylist()), pa.string())
    column = pa.DictionaryArray.from_arrays(column.indices, schemas)
    return messages.drop_columns("value_schema").append_column("value_schema", column)


def schemas_in(messages: pa.Table, part: str = "value") -> list[tuple[WriterSchema, Mask]]:
    """List the schemas of the messages' values or keys, each with the messages that have it."""
    column = messages[f"{part}_schema"].combine_chunks()
    return [
        (_parsed(column.dictionary[index].as_py()), as_mask(pc.equal(indices, index)))
        for indices in [column.indices.fill_null(-1)]
        for index in pc.unique(column.indices.drop_null()).to_pylist()
    ]


@lru_cache(256)
def _parsed(text: str) -> WriterSchema:
    return WriterSchema.model_validate_json(text)


def avro_fields(schemas: Iterable[WriterSchema]) -> avro_schema.Written:
    """Gather what those of the schemas that are Avro say of each field."""
    found: avro_schema.Written = {}
    for schema in schemas:
        if schema.type == "AVRO" and not schema.problem:
            avro_reader(schema.text, *schema.references)  # It refuses one that is not valid.
            found |= avro_schema.fields_of(schema.documents)
    return found


def decode(messages: pa.Table, part: str = "value") -> tuple[pa.Array, dict[int, str]]:
    """Return the values or the keys as JSON text, and by position, why some cannot be decoded."""
    texts, faults = messages[part].combine_chunks(), dict[int, str]()
    for schema, own in schemas_in(messages, part):
        bodies = texts.filter(own)
        if schema.id is not None:
            bodies = pc.binary_slice(bodies, FRAME, 2**31 - 1)
        if schema.problem:
            faults |= dict.fromkeys(np.flatnonzero(own).tolist(), schema.problem)
        elif schema.type == "AVRO":
            decoded = list(map(avro_reader(schema.text, *schema.references), bodies.to_pylist()))
            failed = np.flatnonzero(own)[[text is None for text in decoded]].tolist()
            faults |= dict.fromkeys(failed, "the message does not follow its Avro schema")
            bodies = pa.array([text or b"" for text in decoded], pa.binary())
        texts = pc.replace_with_mask(texts, pa.array(own), bodies)
    return texts, faults


@lru_cache(256)
def avro_reader(text: str, *references: str) -> Callable[[bytes], bytes | None]:
    """Make a function from a message to its JSON, or to None if it does not follow the schema."""
    try:
        import fastavro
    except ImportError:
        raise needs_extra("Avro", "kafka", InputError) from None
    named: dict[str, Any] = {}
    try:
        for document in (*references, text):
            schema = avro.parse_schema(json.loads(document), named)
    except Exception as error:  # fastavro has no one class for a wrong schema or message.
        raise InvalidSchema(f"The Avro schema is not valid ({error}). Check it.") from None

    def read(body: bytes) -> bytes | None:
        source = io.BytesIO(body)
        try:
            record = fastavro.schemaless_reader(
                source, schema, None, handle_unicode_errors="surrogateescape"
            )
            return avro.as_json(record) if source.tell() == len(body) else None
        except Exception:
            return None

    return read
