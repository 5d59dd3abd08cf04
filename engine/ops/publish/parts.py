"""A table as Parquet files that hold exactly its rows, each file a run of whole batches.

A new batch is a new file. A change to an older one rewrites the file that holds it.
"""

import uuid
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from driftdesk.engine.ledger import publications
from driftdesk.engine.ledger.publications import LandedBatch
from driftdesk.engine.model.values import Value
from driftdesk.engine.ops.publish.protocol import Change, Mark
from driftdesk.engine.system import sql

MOST_ROWS = 500_000
"""The most rows in a file of several batches. It bounds the cost of rewriting the file."""
MERGED_AT_ONCE = 8


class Part(Value):
    name: str
    last: int
    """It holds the batches after the previous part's, up to this number."""
    rows: int
    bytes: int


class Manifest(Value):
    mark: Mark
    parts: list[Part]

    @property
    def names(self) -> set[str]:
        return {part.name for part in self.parts}

    def damaged(self, sizes: Mapping[str, int]) -> list[str]:
        """Name the parts that are not among these files, or have another size there."""
        return [part.name for part in self.parts if sizes.get(part.name) != part.bytes]


@dataclass(frozen=True)
class Staged:
    """The files that were written for a change, and the manifest that follows from them."""

    manifest: Manifest
    new: list[Part]
    rearranged: set[str]
    """The old files and the new between which rows only move, as in a merge."""

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.new)


@dataclass(frozen=True)
class _Run:
    """Consecutive batches that share one file, which is `written` if it exists already."""

    batches: list[LandedBatch]
    written: Part | None = None
    same_as: frozenset[str] = frozenset()
    """The files of the copy that have just these rows between them, if any do."""

    @property
    def rows(self) -> int:
        return sum(batch.rows for batch in self.batches)


def write_parts(
    db: sql.Connection, change: Change, old: Manifest | None, sizes: Mapping[str, int], folder: Path
) -> Staged:
    """Write the files that a change needs to `folder`.

    `sizes` are those of the files that the copy has now.
    """
    damaged = set(old.damaged(sizes) if old else ())
    kept = old.parts if old and change.since is not None else []
    touched = publications.changed_batches(db, change.source, change.since or 0) if kept else []
    ends = [part.last for part in kept]
    stale = {bisect_left(ends, number) for number in touched}
    groups: list[list[LandedBatch]] = [[] for _ in range(len(kept) + 1)]
    for batch in publications.landed_batches(db, change.source):
        groups[bisect_left(ends, batch.number)].append(batch)
    runs: list[_Run] = []
    for index, (part, group) in enumerate(zip(kept, groups, strict=False)):
        if index in stale or not group:
            runs += _split(group)
        else:
            runs.append(_Run(group, None if part.name in damaged else part, frozenset([part.name])))
    # New batches stay out of this commit's merge, so that a streaming reader can tell them apart.
    # Even an empty table has a file, so that a reader finds its columns.
    runs = [*_compacted(runs), *_split(groups[-1])] or [_Run([])]
    parts = [run.written or _write(db, change, run, folder) for run in runs]
    new = [(part, run) for part, run in zip(parts, runs, strict=True) if not run.written]
    rearranged = {name for part, run in new if run.same_as for name in (part.name, *run.same_as)}
    return Staged(Manifest(mark=change.mark, parts=parts), [part for part, _ in new], rearranged)


def _split(batches: list[LandedBatch]) -> Iterator[_Run]:
    run: list[LandedBatch] = []
    rows = 0
    for batch in batches:
        if run and rows + batch.rows > MOST_ROWS:
            yield _Run(run)
            run, rows = [], 0
        run.append(batch)
        rows += batch.rows
    if run:
        yield _Run(run)


def _compacted(runs: list[_Run]) -> list[_Run]:
    """Merge the newest files once none of them outweighs the rest.

    That way a row is rewritten only a few times, however many batches follow it.
    """
    while len(runs) >= MERGED_AT_ONCE:
        sizes = [run.rows for run in runs[-MERGED_AT_ONCE:]]
        if not 2 * max(sizes) <= sum(sizes) <= MOST_ROWS:
            break
        merging = runs[-MERGED_AT_ONCE:]
        same_as = frozenset(name for run in merging for name in run.same_as)
        merged = _Run(
            [batch for run in merging for batch in run.batches],
            same_as=same_as if all(run.same_as for run in merging) else frozenset(),
        )
        runs = [*runs[:-MERGED_AT_ONCE], merged]
    return runs


def _write(db: sql.Connection, change: Change, run: _Run, folder: Path) -> Part:
    names = [batch.name for batch in run.batches]
    last = run.batches[-1].number if run.batches else 0
    # With the range spelt out, DuckDB skips the rest of the table.
    where = sql.one_of("_batch", names)
    if names:
        where += f" AND _batch BETWEEN {sql.literal(min(names))} AND {sql.literal(max(names))}"
    # Not every engine has a JSON type.
    columns = ", ".join(
        f"{sql.ident(name)}{'::VARCHAR' if kind == 'JSON' else ''} AS {sql.ident(name)}"
        for name, kind in change.mark.columns.items()
    )
    path = folder / f"part-{last:06d}-{uuid.uuid4().hex[:12]}.parquet"
    rows = sql.scalar(
        db,
        f"""COPY (SELECT {columns} FROM {change.table} WHERE {where})
        TO {sql.literal(str(path))} (FORMAT parquet, USE_TMP_FILE false)""",
    )
    return Part(name=path.name, last=last, rows=rows, bytes=path.stat().st_size)
