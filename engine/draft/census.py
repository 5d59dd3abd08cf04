"""Counting every value of every column in the sample files."""

from collections.abc import Sequence
from dataclasses import dataclass

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Type
from driftdesk.engine.draft.layout import LayoutDraft
from driftdesk.engine.gate import casts
from driftdesk.engine.gate.cells import Layers
from driftdesk.engine.gate.measure import unseen_paths
from driftdesk.engine.gate.run import Part, scanning
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.settings import Limits
from driftdesk.engine.read.formats import open_records
from driftdesk.engine.read.records import Kind, Layout, Records
from driftdesk.engine.read.stream import Stream
from driftdesk.engine.system import sql


@dataclass(frozen=True)
class SampleCells:
    table: str
    """Each row has its `texts`, in the order of `names`."""
    names: list[str]
    rows: int


@dataclass(frozen=True)
class Census:
    table: str
    """One row per column, kind and value: `name`, `kind`, `text`, the same as a plain `number`,
    and in how many `rows`, `files` and separate `runs` it stands."""
    names: list[str]
    rows: int
    files: int
    decimals: dict[str, tuple[int, int]]
    """Precision and scale, where the file declares them."""
    types: dict[str, Type]
    """The types that the files declare."""
    layouts: list[Layout]
    samples: list[SampleCells]
    """The cells of each file that has rows."""


def take_census(
    db: sql.Connection, parts: Sequence[Part], limits: Limits, drafted: LayoutDraft
) -> Census:
    """Read the sample files, and count how often each value occurs in each column."""
    counts = sql.unique_name("counts")
    table = sql.unique_name("census")
    db.execute(
        f"""CREATE TEMP TABLE {counts} (name VARCHAR, kind UTINYINT, text VARCHAR, number VARCHAR,
        rows BIGINT, runs BIGINT)"""
    )
    names: dict[str, str] = {}
    decimals: dict[str, tuple[int, int]] = {}
    types: dict[str, Type] = {}
    kept: list[SampleCells] = []
    total = files = 0
    layouts = []
    for part in parts:
        records, cells = _read(db, part, limits, drafted, [])
        unseen = unseen_paths(db, cells, set(map(paths.split, drafted.maps)))
        if extra := [name for name in unseen if name not in records.cells]:
            records, cells = _read(db, part, limits, drafted, extra)
        layout = records.layout()
        layouts.append(layout)
        header = layout.untyped
        own = [_same_as(name, names, header, records) for name in records.cells]
        number = casts.plain_number("text", layout.decimal, None)
        if header and (ambiguous := casts.ambiguous_number("text", layout.decimal, None)):
            number = f"CASE WHEN NOT {ambiguous} THEN {number} END"
        # A worksheet's numbers may be codes, as a CSV file's may.
        kind = f"least(unnest(kinds), {Kind.TEXT})" if header else "unnest(kinds)"
        # A worksheet's own 1.125 is no thousand, and as 1.1250 it is not taken for one.
        three = f"unnest(kinds) = {Kind.NUMBER} AND unnest(texts) LIKE '%.___'"
        zero = f" || if({three}, '0', '')" if layout.format == "excel" else ""
        db.execute(
            f"""INSERT INTO {counts} SELECT name, kind, text, {number}, count(*), count_if(fresh)
            FROM (SELECT unnest(?::VARCHAR[]) AS name, {kind} AS kind,
                    unnest(texts){zero} AS text,
                    unnest(texts) IS DISTINCT FROM unnest(before) AS fresh
                FROM (SELECT kinds, texts, lag(texts) OVER () AS before
                    FROM {cells} WHERE _parsed))
            WHERE kind > {Kind.EMPTY if header else Kind.NULL} GROUP BY name, kind, text""",
            [own],
        )
        rows = sql.scalar(db, f"SELECT count(*) FROM {cells} WHERE _parsed")
        if rows:
            total += rows
            files += 1
            kept.append(SampleCells(cells, own, rows))
        types |= records.types
        for name, (precision, scale) in records.decimals.items():
            decimals[name] = (min(precision, 38), min(scale, 38 if precision <= 38 else 18))
    if not total:
        if why := sql.scalar(db, f"SELECT mode(_why) FROM {cells}"):
            raise InputError(f"No record of {part.name} can be read: {why}. Give a sound sample.")
        raise InputError(f"{part.name} has no records. Give a sample with some rows.")
    db.execute(
        f"""CREATE TEMP TABLE {table} AS SELECT name, kind, text, any_value(number) AS number,
        sum(rows)::BIGINT AS rows, count(*) AS files, sum(runs)::BIGINT AS runs
        FROM {counts} GROUP BY ALL"""
    )
    return Census(table, list(names.values()), total, files, decimals, types, layouts, kept)


def _same_as(name: str, names: dict[str, str], header: bool, records: Records) -> str:
    """Return the name that a column had in an earlier file, if this header only respells it."""
    loose = paths.loose(name)
    unique = header and sum(paths.loose(other) == loose for other in records.cells) == 1
    return names.setdefault(loose if unique else f"={name}", name)


def _read(
    db: sql.Connection, part: Part, limits: Limits, drafted: LayoutDraft, extra: list[str]
) -> tuple[Records, str]:
    records = open_records(
        Stream(part.path, part.name, limits), drafted.reading(), None, extra, drafted.maps
    )
    table = sql.unique_name("cells")
    cells = records.cells.values()
    with scanning(db, records) as source:
        db.execute(
            f"""CREATE TEMP TABLE {table} AS SELECT ({records.fault}) IS NULL AS _parsed,
            ({records.fault}) AS _why,
            [{", ".join(cell.text for cell in cells)}]::VARCHAR[] AS texts,
            [{", ".join(cell.kind for cell in cells)}]::UTINYINT[] AS kinds,
            ({records.structure})::VARCHAR AS _structure
            FROM {Layers(records.layers).over(source)}"""
        )
    return records, table
