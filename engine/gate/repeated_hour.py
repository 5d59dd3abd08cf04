"""Local times in the hour that comes twice when clocks go back.

The gate first reads each as the later of its two moments. Only if that gives a moment in such an
hour is the whole file read for the order of its times, and then validated again. So other files
cost one small query, and a row gets the same value whichever rows are read with it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftdesk.engine.contract.model import Contract, FieldSpec
from driftdesk.engine.gate.cells import Layers, field_cells
from driftdesk.engine.gate.checks import typed
from driftdesk.engine.gate.matching import match_columns
from driftdesk.engine.gate.passes import passes_of
from driftdesk.engine.gate.repairs import fields_changed, fields_read
from driftdesk.engine.model.fixes import Repair
from driftdesk.engine.read.records import Cell, Fault, Layout, Records
from driftdesk.engine.system import sql

_DEMAND = "must have an offset in the hour that comes twice, where the rows' order does not tell"
FIRST_REVISION = 3
"""Files that were first read before this revision keep the later moment, as their rows landed."""
_QUARTER_HOUR = 900_000_000
_DAY = 86_400_000_000


def fields_to_place(
    db: sql.Connection, contract: Contract, repairs: Sequence[Repair], layout: Layout, table: str
) -> list[str]:
    """List the fields that may have such a time among the rows of the gate's result `table`."""
    if layout.revision < FIRST_REVISION:
        return []
    found = []
    for index, (name, spec) in enumerate(contract.fields.items()):
        zone, others = _zone_and_repairs(name, spec, repairs)
        if spec.type != "timestamp" or zone in (None, "UTC"):
            continue
        # Calendars are slow, so only the two ends of each quarter hour are tested. With a WHERE
        # in place of the aggregate, DuckDB would test every row.
        quarters = f"""SELECT DISTINCT
            floor(epoch_us(f{index}) / {_QUARTER_HOUR})::BIGINT * {_QUARTER_HOUR} AS start
            FROM {table} WHERE isfinite(f{index})"""
        repeated = f"""SELECT bool_or({_repeats_after("moment", zone)} > 0)
            FROM (SELECT unnest([start, start + {_QUARTER_HOUR - 1}]) AS moment
                FROM ({quarters}))"""
        if others or sql.scalar(db, repeated):  # A repair can have moved a time out of the hour.
            found.append(name)
    return found


def place(
    db: sql.Connection,
    contract: Contract,
    repairs: Sequence[Repair],
    names: list[str],
    records: Records,
    source: str,
) -> dict[str, pa.Table]:
    """Read a whole file, and return by field the rows that have such a time.

    Each has its `_row`, and either the moment that it is `placed` at or its `unplaced` local time.
    """
    layout = records.layout()
    columns = match_columns(contract, records.cells, header=not layout.format.startswith("json"))
    query = Layers([list(layer) for layer in records.layers])
    found = {name: [records.cells[c] for c in given] for name, given in columns.items()}
    cells = field_cells(contract, found, layout, query)
    query.begin()
    selected = ["_row"]
    for number, name in enumerate(names):
        spec, cell = contract.fields[name], cells[name]
        zone = _zone_and_repairs(name, spec, repairs)[0]
        with_offset, in_zone = (
            typed(spec.model_copy(update={"timezone": each}), cell) for each in (None, zone)
        )
        later = query.add(f"CASE WHEN {with_offset} IS NULL THEN epoch_us({in_zone}) END")
        rest_of_key = [cells[part].text for part in contract.key if part != name]
        series = f"hash({', '.join(rest_of_key)})" if name in contract.key and rest_of_key else "0"
        selected += [
            f"{later} AS later{number}",
            f"{_clock(later, zone)} AS clock{number}",
            f"{_repeats_after(later, zone)} AS gap{number}",
            f"{series} AS series{number}",
        ]
    times = db.sql(
        f"""SELECT {", ".join(selected)} FROM {query.over(source)}
        WHERE {records.fault} IS NULL ORDER BY _row"""
    ).to_arrow_table()
    placed = {}
    for number, name in enumerate(names):
        own = [f"{column}{number}" for column in ("later", "clock", "gap", "series")]
        local = times.select(["_row", *own]).drop_null()
        rows, later, clock, gap, series = (column.to_numpy() for column in local.columns)
        if not (twice := gap > 0).any():
            continue
        passes = passes_of(clock, gap, series)
        if any(r.op == "zone" for r in _zone_and_repairs(name, contract.fields[name], repairs)[1]):
            passes[:] = 0  # Some of the rows are in another zone, so their order means nothing.
        moments = np.where(passes == 1, later - gap, later)
        placed[name] = pa.table(
            {
                "_row": rows,
                "placed": pa.array(moments, pa.timestamp("us", "UTC"), mask=passes == 0),
                "unplaced": pa.array(clock, pa.timestamp("us"), mask=passes > 0),
            }
        ).filter(twice)
    return placed


def with_places(records: Records, contract: Contract, placed: Mapping[str, pa.Table]) -> Records:
    """Add what `place` found to the records, as two more columns for each field."""
    added = [
        (pa.field(_column(contract, name, kind), table[kind].type), table["_row"], table[kind])
        for name, table in placed.items()
        for kind in ("placed", "unplaced")
    ]
    schema = pa.schema([*records.schema, *(field for field, _, _ in added)])

    def chunks() -> Iterator[pa.RecordBatch]:
        for chunk in records.chunks:
            more = [
                values.combine_chunks().take(pc.index_in(chunk["_row"], rows.combine_chunks()))
                for _, rows, values in added
            ]
            yield pa.RecordBatch.from_arrays([*chunk.columns, *more], schema=schema)

    return replace(records, schema=schema, chunks=chunks())


def placed_cells(
    contract: Contract, repairs: Sequence[Repair], records: Records, cells: Mapping[str, Cell]
) -> dict[str, Cell]:
    """Return a new cell for each field that `with_places` gave columns, to be repaired next."""
    in_repairs = {name for r in repairs for name in (*fields_changed(r), *fields_read(r, contract))}
    placed = {}
    for name, spec in contract.fields.items():
        if spec.type != "timestamp":
            continue
        if (moment := _column(contract, name, "placed")) in records.schema.names:
            cell = cells[name]
            value = f"coalesce({moment}, {typed(spec, cell)})"
            # Repairs work on text. Otherwise it stays as it came, since the detectors compare it.
            text = f"coalesce({moment}::VARCHAR, {cell.text})" if name in in_repairs else cell.text
            placed[name] = replace(cell, text=text, native=value, native_type="timestamp")
    return placed


def unplaced_faults(
    contract: Contract,
    repairs: Sequence[Repair],
    placed: Mapping[str, Cell],
    repaired: Mapping[str, Cell],
) -> Iterator[Fault]:
    """Yield the fault of a time that the order does not place, and that no repair has rewritten."""
    for name, cell in placed.items():
        clock = _column(contract, name, "unplaced")
        condition = f"{clock} IS NOT NULL"
        if _zone_and_repairs(name, contract.fields[name], repairs)[1]:
            condition += f" AND {repaired[name].text} = {cell.text}"
        yield Fault(condition, name, "repeated_hour", _DEMAND, clock)


def _zone_and_repairs(
    name: str, spec: FieldSpec, repairs: Sequence[Repair]
) -> tuple[str | None, list[Repair]]:
    """Return the zone of a field's local times, and its repairs but for one that sets that zone."""
    own = [repair for repair in repairs if name in fields_changed(repair)]
    if own and own[0].op == "zone" and not own[0].where:
        return own[0].argument, own[1:]
    return spec.timezone, own


def _column(contract: Contract, name: str, kind: str) -> str:
    return f"_{kind}{list(contract.fields).index(name)}"


def _clock(micros: str, zone: str | None) -> str:
    return f"epoch_us(timezone({sql.literal(zone or 'UTC')}, make_timestamptz({micros})))"


def _repeats_after(micros: str, zone: str | None) -> str:
    """Return SQL for how many microseconds earlier the clock showed the same time, or 0."""
    clock = _clock(micros, zone)
    set_back = f"({_clock(f'{micros} - {_DAY}', zone)} + {_DAY} - {clock})"
    return f"""CASE WHEN {set_back} > 0 AND {_clock(f"{micros} - {set_back}", zone)} = {clock}
        THEN {set_back} ELSE 0 END"""
