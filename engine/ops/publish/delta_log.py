"""Entries and checkpoints of a Delta log, at the protocol's first reader version.

The deltalake package can write these too, but it first reads the log back to a checkpoint. A copy
for plain Parquet readers has none, so each publish would make more requests than the last.
"""

import json
import time
from typing import Any

import pyarrow as pa

from driftdesk.engine.model.version import VERSION
from driftdesk.engine.ops.publish.parts import Manifest, Part, Staged

Action = dict[str, Any]

_PROTOCOL = {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}
_TYPES = {
    "VARCHAR": "string",
    "JSON": "string",
    "BIGINT": "long",
    "TIMESTAMP WITH TIME ZONE": "timestamp",
}


def entry(table_id: str, old: Manifest | None, staged: Staged, notes: dict[str, Any]) -> bytes:
    """Return the log entry that takes the table from `old` to `staged`, with `notes` kept in it."""

    def changes_data(part: Part) -> bool:
        """A streaming reader stops where data is removed, and reads all that is added."""
        return part.rows > 0 and part.name not in staged.rearranged

    new = staged.manifest
    now = _now()
    info = {"timestamp": now, "operation": "WRITE", "engineInfo": f"driftdesk/{VERSION}"}
    actions: list[Action] = [{"commitInfo": info | {"driftdesk": notes}}]
    if not old or old.mark.columns != new.mark.columns:
        actions += [_PROTOCOL, _metadata(table_id, new)]
    actions += [
        {"remove": {"path": part.name, "deletionTimestamp": now, "dataChange": changes_data(part)}}
        for part in (old.parts if old else ())
        if part.name not in new.names
    ]
    actions += [_add(part, changes_data(part)) for part in staged.new]
    return "".join(json.dumps(action) + "\n" for action in actions).encode()


def own_notes(content: bytes) -> dict[str, Any] | None:
    """Return the `notes` of a log entry, or None if driftdesk did not write it."""
    try:
        return dict(json.loads(content.partition(b"\n")[0])["commitInfo"]["driftdesk"])
    except (ValueError, KeyError):
        return None


def checkpoint(table_id: str, manifest: Manifest) -> tuple[bytes, int]:
    """Return the Parquet bytes of a checkpoint of the manifest, and its number of actions."""
    import pyarrow.parquet

    text, texts, long = pa.string(), pa.map_(pa.string(), pa.string()), pa.int64()
    format = pa.struct({"provider": text, "options": texts})
    schema = {
        "protocol": {"minReaderVersion": pa.int32(), "minWriterVersion": pa.int32()},
        "metaData": {"id": text, "format": format, "schemaString": text}
        | {"partitionColumns": pa.list_(text), "configuration": texts},
        "add": {"path": text, "partitionValues": texts, "size": long}
        | {"modificationTime": long, "dataChange": pa.bool_(), "stats": text},
        "remove": {"path": text, "deletionTimestamp": long, "dataChange": pa.bool_()},
    }
    actions = [_PROTOCOL, _metadata(table_id, manifest), *map(_add, manifest.parts)]
    table = pa.Table.from_pylist(actions, pa.schema({k: pa.struct(v) for k, v in schema.items()}))
    content = pa.BufferOutputStream()
    pyarrow.parquet.write_table(table, content)
    return content.getvalue().to_pybytes(), len(actions)


def _metadata(table_id: str, manifest: Manifest) -> Action:
    fields = [
        {"name": name, "type": _TYPES.get(kind, kind.lower()), "nullable": True, "metadata": {}}
        for name, kind in manifest.mark.columns.items()
    ]
    return {
        "metaData": {
            "id": table_id,
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json.dumps({"type": "struct", "fields": fields}),
            "partitionColumns": [],
            "configuration": {},
        }
    }


def _add(part: Part, changes_data: bool = False) -> Action:
    file = {"path": part.name, "size": part.bytes, "stats": json.dumps({"numRecords": part.rows})}
    file_state = {"partitionValues": {}, "modificationTime": _now(), "dataChange": changes_data}
    return {"add": file | file_state}


def _now() -> int:
    return time.time_ns() // 10**6
