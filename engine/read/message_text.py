"""A file of messages as the text of JSON records. A message's number is its place in the file."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.read import json_records, message_keys, messages, plain_values
from driftdesk.engine.read.json_records import JsonText
from driftdesk.engine.read.lines import Spans, as_mask
from driftdesk.engine.read.records import Records
from driftdesk.engine.read.stream import BLOCK, Stream

SCHEMA = pa.schema(
    [
        *json_records.SCHEMA,
        ("_message", pa.binary()),
        ("_partition", pa.int32()),
        ("_offset", pa.int64()),
    ]
)
_SPREAD = 200


def spread_over(table: pa.Table) -> list[int]:
    """Choose messages from first to last, and of each schema, since a deploy can come anywhere."""
    valued = np.flatnonzero(as_mask(table["value"].is_valid()))
    evenly = np.linspace(0, len(valued) - 1, min(_SPREAD, len(valued))).astype(int)
    firsts = (int(own.argmax()) for _, own in messages.schemas_in(table))
    return sorted({*valued[evenly].tolist(), *firsts})


@dataclass(kw_only=True)
class MessageText(JsonText):
    table: pa.Table
    contract: Contract

    @classmethod
    def of(cls, stream: Stream, contract: Contract) -> "MessageText":
        table = messages.completed(messages.load(stream), contract.schemas)
        return cls(stream, stream.blocks, False, table=table, contract=contract)

    def first_records(self, most: int, alike: int) -> list[tuple[int, Any]]:
        """Parse and number some messages. One that is too wide must not stop the whole batch."""
        chosen, found = spread_over(self.table), []
        texts, _ = messages.decode(self.table.take(pa.array(chosen, pa.int64())))
        for position, text in zip(chosen, texts.to_pylist(), strict=True):
            with suppress(ValueError, RecursionError):
                record = json.loads(text)
                if isinstance(record, dict) and not self._is_too_large(record):
                    found.append((position + 1, record))
        return found[:most]

    def _is_too_large(self, record: dict[str, Any]) -> bool:
        objects, limits, fields = [record], self.stream.limits, 0
        for _ in range(limits.depth):
            values = [value for members in objects for value in members.values()]
            fields += len(values)
            if not (objects := [value for value in values if isinstance(value, dict)]):
                return fields > limits.fields
        return True

    def finish(self, records: Records) -> Records:
        schemas = [schema for schema, _ in messages.schemas_in(self.table)]
        ids = sorted(schema.id or 0 for schema in schemas)
        for name, settings in messages.avro_fields(schemas).items():
            if settings["type"] == "json" and name in records.cells:
                records.cells[name] = plain_values.marked_binary(records.cells[name])
        layout = records.layout().but(schemas=ids, fields_inside=None)
        return replace(
            records,
            layout=lambda: layout,
            schema=SCHEMA,
            chunks=self._chunks(),
            raw="coalesce(_message, ''::BLOB)",
            payload="coalesce(_text, _message::VARCHAR, 'null')",
            fewest_lines=len(self.table),
            place="'partition ' || _partition || ', offset ' || _offset",
            deletes="_message IS NULL" if self.table["value"].null_count else None,
        )

    def _chunks(self) -> Iterator[pa.RecordBatch]:
        step = max(BLOCK * len(self.table) // max(self.table["value"].nbytes, 1), 1)
        for start in range(0, len(self.table), step):
            yield self._chunk(self.table.slice(start, step), start)
            if self.stream.on_progress:
                self.stream.on_progress(min((start + step) / len(self.table), 1))

    def _chunk(self, some: pa.Table, start: int) -> pa.RecordBatch:
        texts, faults = messages.decode(some)
        if texts.null_count:
            texts = self._with_tombstones(some, texts, faults)
        offsets = np.append(0, np.cumsum(pc.binary_length(texts).to_numpy()))
        block = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), b"")[0].as_py()
        spans = Spans(block, offsets, np.arange(len(texts)) + start + 1)
        chunk = json_records.chunk_of(texts, spans.numbers, spans.count(b'"'), block, self.stream)
        columns = dict(zip(chunk.schema.names, chunk.columns, strict=True))
        if faults:
            own = pa.array(map(faults.get, range(len(some))), pa.string())
            columns["_fault"] = pc.coalesce(own, chunk["_fault"])
            columns["_text"] = pc.if_else(own.is_valid(), None, chunk["_text"])
        extras = (some[name].combine_chunks() for name in ("value", "partition", "offset"))
        return pa.RecordBatch.from_arrays([*columns.values(), *extras], schema=SCHEMA)

    def _with_tombstones(self, some: pa.Table, texts: pa.Array, faults: dict[int, str]) -> pa.Array:
        """Make each tombstone a record of its key alone, or add to `faults` why it cannot be."""
        contract, empty, records = self.contract, texts.is_null(), []
        keys = message_keys.keys_of(some.filter(empty))
        for position, key in zip(np.flatnonzero(as_mask(empty)).tolist(), keys, strict=True):
            values = message_keys.key_values(key, contract) if contract.key else None
            if not contract.key:
                faults[position] = "a tombstone deletes its key, and the contract has no key"
            elif not values or self._has_other_key:
                faults[position] = "a tombstone deletes its key, which is not the contract's key"
            records.append(message_keys.as_record(values or {}, contract))
        return pc.replace_with_mask(texts, empty, pa.array(records, pa.binary()))

    @cached_property
    def _has_other_key(self) -> bool:
        some = self.table.take(pa.array(spread_over(self.table), pa.int64()))
        return message_keys.has_other_key(message_keys.keyed_samples(some), self.contract)
