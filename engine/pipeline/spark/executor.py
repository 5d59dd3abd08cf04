"""The driver's side: handing parts to executors, and merging what they measured."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.many import Job
from driftdesk.engine.gate.profile import Profile
from driftdesk.engine.gate.run import Gate, GateResult, Measured, Part, combine
from driftdesk.engine.gate.sample import Sample, merge_samples, sample_size
from driftdesk.engine.inputs.archive import Archive
from driftdesk.engine.ledger import batches, contracts, moves, parquet_files
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.moves import RowNumbers
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import State
from driftdesk.engine.pipeline.executor import Failures, NewRows, Output
from driftdesk.engine.pipeline.spark import tasks
from driftdesk.engine.pipeline.spark.staging import staging
from driftdesk.engine.read.records import Layout
from driftdesk.engine.system import sql
from driftdesk.engine.tables import parquet
from driftdesk.engine.tables.columns import key_types
from driftdesk.engine.tables.parquet import NewFiles
from driftdesk.engine.tables.warehouse import WarehouseTables

Result = TypeVar("Result")


@dataclass(frozen=True)
class _Merged:
    """Profiles are small and stay apart, so that they merge in the same order as locally."""

    parts: dict[int, tuple[Layout, Profile] | DriftdeskError]
    sample: Sample | None


@dataclass(frozen=True)
class SparkOutput(Output):
    """In Parquet files, which the gate's result is a view of."""

    folder: Path
    repeated: str | None
    keys_as_of: int | None
    """The commit at which `repeated` was worked out."""

    def repeated_hashes(self, db: sql.Connection, landed: str) -> str | None:
        current = self.keys_as_of == batches.last_changed(db, self.gate.contract.source)
        return self.repeated if current else super().repeated_hashes(db, landed)

    def new_rows(
        self, commit: Commit, batch: str, places: Mapping[State, RowNumbers], failures: Failures
    ) -> Sequence[NewRows | NewFiles]:
        """Adopt the files, less the rows that they have in the wrong place or for other reasons."""
        amended = moves.NO_ROWS
        if failures.amended:
            gated = f"SELECT _row, _reasons FROM {self.result.table} WHERE _reasons IS NOT NULL"
            query = f"SELECT _row FROM (FROM {failures.relation} EXCEPT {gated})"
            amended = moves.numbers(commit.db, query)
        withdrawn = moves.union([amended, places.get("discarded", moves.NO_ROWS)])
        files = NewFiles(batch, self.folder, "landed" in places, withdrawn)
        return [files, *super().new_rows(commit, batch, {"quarantined": amended}, failures)]


@dataclass(frozen=True)
class SparkExecutor:
    session: Any

    def archive(self, paths: Sequence[Path], archive: Archive | None) -> list[tuple[str, Path]]:
        absolute = [path.absolute() for path in paths]
        with _spark_errors():
            each = self.session.sparkContext.parallelize(absolute, len(paths))
            return _unless_failed(each.map(lambda p: tasks.archive_part(p, archive)).collect())

    @contextmanager
    def validate(
        self, store: Store, db: sql.Connection, jobs: Sequence[Job]
    ) -> Iterator[Iterator[Output]]:
        [job] = jobs  # Only a new batch goes to the cluster.
        with staging(store, job.gate.contract.source) as folder:
            yield iter([self._validate(store, db, job.gate, job.parts, folder)])

    def _validate(
        self, store: Store, db: sql.Connection, gate: Gate, parts: Sequence[Part], folder: Path
    ) -> SparkOutput:
        contract, size = gate.contract, sample_size(gate.contract)
        gate = replace(gate, on_progress=None)
        with _spark_errors():
            each = self.session.sparkContext.parallelize(enumerate(parts), len(parts))
            validated = each.map(lambda item: _validate_part(gate, item[0], item[1], folder))
            merged = validated.treeReduce(lambda a, b: _merged(a, b, size))
            results = _unless_failed([merged.parts[position] for position in range(len(parts))])
            keys = self._keys([folder])
            duplicates = keys.count() - keys.select("content").distinct().count()
            with store.reading(db):
                landed, as_of = _landed_keys(db, contract, folder)
            suspects = self._suspects(keys, landed, folder) if contract.key else None
        table = sql.unique_name("validated")
        db.execute(
            f"""CREATE TEMP VIEW {table} AS SELECT *, NULL AS _structure
            FROM (FROM {parquet.scan(folder, "quarantine")}
                UNION ALL BY NAME FROM {parquet.scan(folder, "landing")})"""
        )
        profile = combine(db, table, contract, [profile for _, profile in results], duplicates)
        layouts = [layout for layout, _ in results]
        result = GateResult(table, layouts, Measured(profile, merged.sample))
        return SparkOutput(gate, parts, result, folder, suspects, as_of)

    def _keys(self, folders: Sequence[Path], name: str = "keys") -> Any:
        patterns = [f"{_address(folder)}/{name}-*.parquet" for folder in folders]
        return self.session.read.schema("key long, content long").parquet(*patterns)

    def _suspects(self, keys: Any, landed: list[Path], folder: Path) -> str:
        """A relation of the key hashes that repeat, within the batch or of a landed row."""
        own = keys.select("key").dropna()
        repeated = own.groupBy("key").count().where("count > 1").select("key")
        others = self._keys([folder], "local")
        if landed:
            others = others.union(self._keys(landed))
        repeated = repeated.union(own.join(others, "key", "left_semi"))
        target = folder / "suspects"
        repeated.write.mode("overwrite").parquet(f"file:{target}")
        return f"(SELECT key AS _key_hash FROM {parquet.scan(target, 'part')})"


def _landed_keys(
    db: sql.Connection, contract: Contract, folder: Path
) -> tuple[list[Path], int | None]:
    """The folders with landed key hashes. Those of ordinary rows are first written to `folder`.

    Also the commit that they stand at: None where they are of another key, and so prove nothing.
    """
    source, head = contract.source, contracts.head_hash(db, contract.source)
    files, local = parquet_files.find(db, source), "(SELECT 0::BIGINT AS _key_hash LIMIT 0)"
    if head and contract.key_scope == "source":
        local = (parquet.ParquetTables if files else WarehouseTables)(db, source).table("landing")
    target = sql.literal(str(folder / "local-0.parquet"))
    db.execute(f"COPY (SELECT _key_hash AS key FROM {local}) TO {target} (FORMAT parquet)")
    found = [each for each in files if each.landing and contract.key_scope == "source"]
    digests = filter(None, {head, *(each.contract for each in found)})
    same_key = all(key_types(contracts.by_hash(db, d)) == key_types(contract) for d in digests)
    return [each.folder for each in found], batches.last_changed(db, source) if same_key else None


def _validate_part(gate: Gate, position: int, part: Part, folder: Path) -> _Merged:
    result = tasks.gate_part(gate, part, position, folder)
    if isinstance(result, DriftdeskError):
        return _Merged({position: result}, None)
    return _Merged({position: (result.layout, result.measured.profile)}, result.measured.sample)


def _merged(one: _Merged, other: _Merged, size: int) -> _Merged:
    samples = [each.sample for each in (one, other) if each.sample is not None]
    return _Merged(one.parts | other.parts, merge_samples(samples, size) if samples else None)


def _unless_failed(results: Sequence[Result | DriftdeskError]) -> list[Result]:
    for result in results:
        if isinstance(result, DriftdeskError):
            raise result
    return [result for result in results if not isinstance(result, DriftdeskError)]


def _address(folder: Path) -> str:
    return "file:" + re.sub(r"([\\*?\[\]{}])", r"\\\1", str(folder))


@contextmanager
def connect(master: str) -> Iterator[SparkExecutor]:
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        raise DriftdeskError(
            "--spark needs the spark extra: in driftdesk's folder, run pip install '.[spark]'."
        ) from None
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    with _spark_errors():
        builder = SparkSession.builder.master(master).appName("driftdesk")
        builder.config("spark.log.level", "ERROR").config("spark.ui.showConsoleProgress", "false")
        session = builder.getOrCreate()
    try:
        yield SparkExecutor(session)
    finally:
        session.stop()


@contextmanager
def _spark_errors() -> Iterator[None]:
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    try:
        yield
    except (Py4JError, PySparkException) as error:
        causes = re.findall(
            r"^(?:Caused by: |: )?[\w.]*(?:Error|Exception): (.+)", str(error), re.M
        )
        cause = causes[-1] if causes else str(error).splitlines()[0]
        raise DriftdeskError(
            f"Spark failed, and nothing was loaded: {cause.rstrip('.')}."
            " Check Java and the master, and"
            " that executors have driftdesk and the workspace under the same paths."
        ) from None
