"""What an executor does with one part. A retried task writes the same files again."""

import uuid
from dataclasses import dataclass
from pathlib import Path

from driftdesk.engine.gate.run import Gate, Measured, Part, validate_part
from driftdesk.engine.inputs.archive import Archive
from driftdesk.engine.inputs.files import keep_file
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.read.records import Layout
from driftdesk.engine.system import files, sql
from driftdesk.engine.system.failures import plain_errors

_UNSTORED = "_texts, _kinds, _structure, _hash"


@dataclass(frozen=True)
class PartResult:
    layout: Layout
    measured: Measured


# An expected failure is returned: raised, it would be retried and come back as a Java trace.
def archive_part(path: Path, archive: Archive | None) -> tuple[str, Path] | DriftdeskError:
    try:
        with plain_errors():
            return keep_file(path, archive)
    except DriftdeskError as error:
        return error


def gate_part(gate: Gate, part: Part, position: int, folder: Path) -> PartResult | DriftdeskError:
    try:
        with plain_errors(), sql.scratch() as db:
            db.execute("SET threads = 1")  # Spark runs one task per core.
            result = validate_part(db, gate, part, position, None, True)
            table = result.table
            outputs = {
                "landing": f"""SELECT * EXCLUDE ({_UNSTORED}, _reasons, _raw, _payload)
                    FROM {table} WHERE _reasons IS NULL""",
                "quarantine": f"""SELECT * EXCLUDE ({_UNSTORED})
                    FROM {table} WHERE _reasons IS NOT NULL""",
                "keys": f"""SELECT CASE WHEN _reasons IS NULL THEN _key_hash END AS key,
                    (_hash >> 1)::BIGINT AS content FROM {table} WHERE _parsed""",
            }
            for name, query in outputs.items():
                _write(db, query, folder / f"{name}-{position:06d}.parquet")
    except DriftdeskError as error:
        return error
    assert result.measured is not None
    return PartResult(result.layouts[0], result.measured)


def _write(db: sql.Connection, query: str, path: Path) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    db.execute(f"COPY ({query}) TO {sql.literal(str(draft))} (FORMAT parquet)")
    files.sync(draft)
    files.share(draft)
    files.publish(draft, path)
