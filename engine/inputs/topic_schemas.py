"""Finding the schema that each message was written with, before the messages are archived."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftdesk.engine.contract.load import read_text
from driftdesk.engine.inputs.registry import Registry
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.kafka import Kafka, Topic
from driftdesk.engine.read.lines import as_mask
from driftdesk.engine.read.messages import FRAME, InvalidSchema, WriterSchema, avro_reader

_STRAYS = 20
"""This many messages of a batch with one unknown schema come from a producer, and are no debris."""


@dataclass(frozen=True)
class Schemas:
    topic: Topic
    registry: Registry | None
    given: WriterSchema | None

    @classmethod
    def of(cls, topic: Topic, settings: Kafka, folder: Path) -> Self:
        """Take the registry and any schema's file from the URL, which is relative to `folder`."""
        url, given = topic.options.get("registry", settings.registry), None
        if file := topic.options.get("schema"):
            given = WriterSchema(text=read_text(folder / Path(file).expanduser()))
            avro_reader(given.text)
        return cls(topic, Registry(url, settings) if url else None, given)

    def added_to(self, messages: pa.Table) -> pa.Table:
        """Add the columns of schemas. Raises DriftdeskError where the batch must wait for one."""
        keys, values = _ids(messages["key"]), _ids(messages["value"])
        # A key that starts with a zero byte is as likely to be a plain integer.
        of_keys = {id: self._find(id) for id in np.unique(keys[keys > 0]).tolist()}
        of_keys = {id: schema for id, schema in of_keys.items() if not schema.problem}
        if self.given:
            values, of_values = as_mask(messages["value"].is_valid()).astype(int), {1: self.given}
        else:
            ids, counts = np.unique(values[values > 0], return_counts=True)
            of_values = {id: self._find(id) for id in ids.tolist()}
            for schema, count in zip(of_values.values(), counts.tolist(), strict=True):
                self._refuse_unreadable(schema, count, len(messages))
        messages = messages.append_column("key_schema", _column(keys, of_keys))
        return messages.append_column("value_schema", _column(values, of_values))

    def _find(self, id: int) -> WriterSchema:
        if not self.registry:
            problem = f"no registry is set, and the message has the schema id {id}"
        elif not (schema := self.registry.by_id(id)):
            problem = f"the registry does not know the schema id {id}"
        elif schema.type == "AVRO":
            try:
                avro_reader(schema.text, *schema.references)
            except InvalidSchema:
                return schema.but(problem=f"what has the schema id {id} is not valid Avro")
            return schema
        elif schema.type == "JSON":
            return schema
        else:
            problem = f"{schema.type.title()} is not read, and is the format of the schema id {id}"
            return schema.but(problem=problem)
        return WriterSchema(id=id, problem=problem)

    def _refuse_unreadable(self, schema: WriterSchema, count: int, among: int) -> None:
        """Stop for a wrong registry, which is easier to mend before the messages are archived."""
        is_meant = schema.text or count >= _STRAYS or (count > 1 and 2 * count > among)
        if schema.problem and is_meant and not self.topic.quarantines_unknown_schemas:
            advice = "Send Avro or JSON" if schema.text else "Give the right one with --registry"
            raise DriftdeskError(
                f"{self.topic} cannot be read on: {schema.problem}. {advice}. To pass such"
                " messages by, add ?unknown_schemas=quarantine to the topic's URL."
            )


def _ids(column: pa.ChunkedArray) -> NDArray[np.int64]:
    """Return the schema id in each message's framing, or 0 where it has none."""
    framed = pc.and_(
        pc.starts_with(column, "\0"), pc.greater_equal(pc.binary_length(column), FRAME)
    )
    rows, ids = as_mask(framed.fill_null(False)), np.zeros(len(column), np.int64)
    if rows.any():
        heads = pc.binary_slice(column.filter(rows), 1, FRAME).to_pylist()
        ids[rows] = np.frombuffer(b"".join(heads), ">u4")
    return ids


def _column(ids: NDArray[np.int64], schemas: dict[int, WriterSchema]) -> pa.Array:
    texts = pa.array([schema.model_dump_json() for schema in schemas.values()], pa.string())
    return pa.DictionaryArray.from_arrays(pc.index_in(ids, pa.array(schemas, pa.int64())), texts)
