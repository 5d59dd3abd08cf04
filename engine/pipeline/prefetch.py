"""An executor for a long run of small files, which validates the next ones in a second process.

The gate's result depends only on a file's bytes, its name and the gate. So it can be worked out
early, and is used only if the steps ask for just those. Anything else is validated as usual.

A thread would gain little, as much of the work holds Python's interpreter lock. `multiprocessing`
would import the user's own script again, and a fork would inherit the warehouse's lock.
"""

import pickle
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import pyarrow as pa

from driftdesk.engine.gate.many import Job, validate_many
from driftdesk.engine.gate.run import Gate, GateResult, Part
from driftdesk.engine.inputs.archive import hash_of
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.pipeline.executor import LocalExecutor, Output
from driftdesk.engine.system import sql

FEWEST_FILES = 10
"""With fewer, the second process does not make up for the time that it takes to start."""
_WHILE_STARTING = 4
"""This many files are validated here in the meantime."""
_FILES_AT_ONCE = 8
_START = f"""from driftdesk.engine.model.startup import start_quickly; start_quickly()
import sys, {__name__} as prefetch; prefetch.serve(sys.stdin.buffer, sys.stdout.buffer)"""


@dataclass(frozen=True)
class _Prefetched:
    name: str
    hash: str
    result: GateResult
    rows: pa.Table
    types: dict[str, str]
    """DuckDB's type for each column, as Arrow does not have them all."""


class PrefetchingExecutor(LocalExecutor):
    """Call `close` when the run ends."""

    def __init__(self, files: Sequence[Part]) -> None:
        self._waiting = list(files[_WHILE_STARTING:])
        self._process: subprocess.Popen[bytes] | None = None
        self._gate: Gate | None = None
        self._last: _Prefetched | None = None

    def validate(
        self, store: Store, db: sql.Connection, jobs: Sequence[Job]
    ) -> AbstractContextManager[Iterator[Output]]:
        [job] = jobs
        gate = replace(job.gate, repairs=tuple(job.gate.repairs), on_progress=None)
        # If the process fails, or a file in it, the file is validated here, which says why.
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            if self._gate is None:
                self._start(gate)
            if gate == self._gate and (found := self._take(job.parts)):
                columns = (f"{name}::{kind} AS {name}" for name, kind in found.types.items())
                table, rows = sql.unique_name("validated"), sql.register(db, found.rows)
                db.execute(f"CREATE TEMP TABLE {table} AS SELECT {', '.join(columns)} FROM {rows}")
                result = replace(found.result, table=table, shared_table=None)
                return nullcontext(iter([Output(job.gate, job.parts, result)]))
        return super().validate(store, db, jobs)

    def _start(self, gate: Gate) -> None:
        self._gate, pipe = gate, subprocess.PIPE
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        )
        assert self._process.stdin
        pickle.dump((gate, self._waiting), self._process.stdin)
        self._process.stdin.flush()

    def _take(self, parts: Sequence[Part]) -> _Prefetched | None:
        """Read the answers up to this file's, if it is among them. Its path names its hash."""
        if len(parts) != 1 or not (self._process and self._process.stdout):
            return None
        wanted = parts[0].name, parts[0].path.name
        while not (self._last and (self._last.name, self._last.hash) == wanted):
            if all(file.name != parts[0].name for file in self._waiting):
                return None
            self._waiting.pop(0)
            self._last = pickle.load(self._process.stdout)
        return self._last

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()


def serve(requests: IO[bytes], answers: IO[bytes]) -> None:
    """Answer once for each file, in order. A full pipe keeps this from running far ahead."""
    gate, files = pickle.load(requests)
    with sql.on_one_thread():
        for start in range(0, len(files), _FILES_AT_ONCE):
            some = files[start : start + _FILES_AT_ONCE]
            found: list[_Prefetched | None] = []
            with suppress(Exception):  # The first process reports what is wrong with a file.
                found.extend(_validate(gate, some))
            for answer in found + [None] * (len(some) - len(found)):
                pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
                answers.flush()


def _validate(gate: Gate, files: Sequence[Part]) -> Iterator[_Prefetched]:
    with sql.scratch() as db, TemporaryDirectory(prefix="driftdesk-") as folder:
        # A copy cannot change between being hashed and being read.
        copies = [
            replace(file, path=Path(shutil.copyfile(file.path, Path(folder, str(number)))))
            for number, file in enumerate(files)
        ]
        results = validate_many(db, [Job("", gate, [copy]) for copy in copies])
        for copy, result in zip(copies, results, strict=True):
            rows = db.sql(f"SELECT * EXCLUDE (_texts, _kinds) FROM {result.table}")
            types = dict(zip(rows.columns, map(str, rows.types), strict=True))
            yield _Prefetched(copy.name, hash_of(copy.path), result, rows.to_arrow_table(), types)
