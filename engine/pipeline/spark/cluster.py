"""The driver's side: handing parts to executors, and merging what they measured."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from driftdesk.engine.gate.profile import Profile
from driftdesk.engine.gate.run import Gate, GateResult, Measured, Part, Staged, combine
from driftdesk.engine.gate.sample import Sample, merge_samples, sample_size
from driftdesk.engine.inputs.archive import Archive
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.pipeline.spark import tasks
from driftdesk.engine.read.records import Layout
from driftdesk.engine.system import sql
from driftdesk.engine.tables import parquet

Result = TypeVar("Result")


@dataclass(frozen=True)
class _Merged:
    """Profiles are small and stay apart, so that they merge in the same order as locally."""

    parts: dict[int, tuple[Layout, Profile] | DriftdeskError]
    sample: Sample | None


@dataclass(frozen=True)
class Cluster:
    session: Any

    def archive(self, paths: Sequence[Path], archive: Archive | None) -> list[tuple[str, Path]]:
        absolute = [path.absolute() for path in paths]
        with _spark_errors():
            each = self.session.sparkContext.parallelize(absolute, len(paths))
            return _unless_failed(each.map(lambda p: tasks.archive_part(p, archive)).collect())

    def validate(
        self, store: Store, db: sql.Connection, gate: Gate, parts: Sequence[Part], folder: Path
    ) -> GateResult:
        contract, size = gate.contract, sample_size(gate.contract)
        gate = replace(gate, on_progress=None)
        with _spark_errors():
            each = self.session.sparkContext.parallelize(enumerate(parts), len(parts))
            judged = each.map(lambda item: _judged(gate, item[0], item[1], folder))
            merged = judged.treeReduce(lambda a, b: _merged(a, b, size))
            results = _unless_failed([merged.parts[position] for position in range(len(parts))])
            keys = self._keys([folder])
            duplicates = keys.count() - keys.select("content").distinct().count()
            with store.reading(db):
                landed = parquet.landed_keys(db, contract, folder)
            suspects = self._suspects(keys, landed, folder) if contract.key else None
        table = sql.unique_name("judged")
        db.execute(
            f"""CREATE TEMP VIEW {table} AS FROM {parquet.scan(folder, "quarantine")}
            UNION ALL BY NAME FROM {parquet.scan(folder, "landing")}"""
        )
        profile = combine(db, table, contract, [profile for _, profile in results], duplicates)
        staged = Staged(folder, suspects, landed.as_of)
        return GateResult(
            table, [layout for layout, _ in results], Measured(profile, merged.sample), staged
        )

    def _keys(self, folders: Sequence[Path], name: str = "keys") -> Any:
        patterns = [f"{_address(folder)}/{name}-*.parquet" for folder in folders]
        return self.session.read.schema("key long, content long").parquet(*patterns)

    def _suspects(self, keys: Any, landed: parquet.LandedKeys, folder: Path) -> str:
        """A relation of the key hashes that repeat, within the batch or of a landed row."""
        own = keys.select("key").dropna()
        repeated = own.groupBy("key").count().where("count > 1").select("key")
        others = self._keys([folder], "local")
        if landed.folders:
            others = others.union(self._keys(landed.folders))
        repeated = repeated.union(own.join(others, "key", "left_semi"))
        target = folder / "suspects"
        repeated.write.mode("overwrite").parquet(f"file:{target}")
        return f"(SELECT key AS _key_hash FROM {parquet.scan(target, 'part')})"


def _judged(gate: Gate, position: int, part: Part, folder: Path) -> _Merged:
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
def connect(master: str) -> Iterator[Cluster]:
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
        yield Cluster(session)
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
