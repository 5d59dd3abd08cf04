"""A dry run of `ingest` that hands the rows back, sorted as the gate would sort them."""

import os
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.cells import Layers
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.matching import columns_of
from driftdesk.engine.gate.repairs import fields_changed
from driftdesk.engine.gate.run import ROWS_PER_PART, scanning
from driftdesk.engine.inputs.controls import control_totals
from driftdesk.engine.inputs.memory import Unarchived, as_frame, as_rows, is_instance, is_stream
from driftdesk.engine.inputs.protocol import Data
from driftdesk.engine.ledger import moves
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Report
from driftdesk.engine.model.times import in_utc
from driftdesk.engine.ops import frames
from driftdesk.engine.ops.run import run_load
from driftdesk.engine.ops.standalone import empty_store, untestable_checks
from driftdesk.engine.pipeline.executor import Judged, Output
from driftdesk.engine.pipeline.receive import Arrival
from driftdesk.engine.pipeline.unprofiled import UnprofiledExecutor
from driftdesk.engine.system import sql


@dataclass(frozen=True, repr=False, eq=False)
class Validation:
    """What `validate` found. Each row is in one of `good`, `bad` and `discarded`, in its order.

    They are frames of the kind that was given, or Arrow tables for a file. Their values are not
    masked, and those in the report are.
    """

    good: Any
    """The rows that pass, with the contract's fields in its types, and then the other columns."""
    bad: Any
    """The rows that break a rule, as they came, with their index and a column `_reasons`."""
    discarded: Any
    """The rows that add nothing to another with their key, as they came."""
    report: Report
    """The findings, and where `ingest` would put the rows."""

    @property
    def ok(self) -> bool:
        """False where the batch would be held. A few bad rows do not hold it."""
        return self.report.ok

    def raise_if_held(self) -> None:
        """Raise BatchHeld, with the findings as its message, unless the batch is `ok`."""
        self.report.raise_if_held()

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return str(self.report)

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


def validate_alone(
    contract: Contract, data: Data, at: date | str | None, control: Mapping[str, object]
) -> Validation:
    """Validate data as the first batch of a source, in a workspace that has nothing else."""
    skipped = untestable_checks(contract, control_totals(contract, data, control))
    with empty_store(contract, skipped) as store:
        result = validate(store, contract.source, data, at, control, has_history=False)
    notes = [
        catalogue.finding(
            catalogue.unevaluated.not_run(name, why), "unevaluated", "info", check=name
        )
        for name, why in skipped.items()
    ]
    found = [
        catalogue.remarks.without_archive(finding.but(fix=None))
        if finding.kind == "new_field"
        else finding
        for finding in result.report.findings
    ]
    return replace(result, report=result.report.but(findings=[*found, *notes]))


def validate(
    store: Store,
    source: str,
    data: Data,
    at: date | str | None,
    control: Mapping[str, object],
    *,
    has_history: bool = True,
) -> Validation:
    """Validate data as the next batch of a source, and write nothing."""
    arrival = Arrival(in_utc(at) if at else None, control=control, dry_run=True)
    frame: Any = None
    given: Any = data
    if not (isinstance(data, str | os.PathLike) or is_stream(data)):
        frame = as_frame(data)
        if isinstance(given := as_rows(frame), pa.RecordBatchReader):
            given = given.read_all()
            frame = frame if frames.can_take_from(frame) else given
            if not has_history:
                given, arrival = Unarchived(given), replace(arrival, executor=UnprofiledExecutor())
    parts: list[Any] = []

    def take_rows(db: sql.Connection, judged: Judged) -> None:
        parts[:] = _sorted_rows(db, judged, frame)

    report = run_load(store, source, given, replace(arrival, on_judged=take_rows))
    if is_instance(data, "polars", "LazyFrame"):
        parts = [part.lazy() for part in parts]
    good, bad, discarded = parts
    return Validation(good, bad, discarded, report)


def _sorted_rows(db: sql.Connection, judged: Judged, frame: Any) -> tuple[Any, Any, Any]:
    """Return the good, the bad and the discarded rows. `frame` is None for a file."""
    output, failing = judged.output, judged.failures.rows
    if output.result.rows and not judged.failures.amended:
        reasons = output.result.rows["_reasons"].drop_null()
    else:
        query = f"SELECT _reasons FROM {judged.failures.relation} ORDER BY _row"
        reasons = db.sql(query).to_arrow_table()["_reasons"]
    rows, good = _good_rows(db, judged)
    if frame is None or output.result.layouts[0].records:
        if others := _undeclared(output):
            cells = _from_files(db, output, rows, others)
            for name in filter(cells.column_names.__contains__, others):
                good = good.append_column(name, cells[name])
        bad = frames.with_added(_from_files(db, output, failing), pa.table({"_reasons": reasons}))
        return good, bad, _from_files(db, output, np.sort(judged.dropped))
    repaired = {name for repair in output.gate.repairs for name in fields_changed(repair)}
    # Lists and objects have no type in the contract beyond JSON, which would be text.
    nested = [
        name
        for name, spec in output.gate.contract.fields.items()
        if spec.sql_type == "JSON" and not (spec.map or name in repaired or judged.filled)
    ]
    return (
        frames.typed_like(frame, good, rows - 1, output.gate.contract, nested, _replaced(output)),
        frames.as_they_came(frame, failing - 1, reasons),
        frames.as_they_came(frame, np.sort(judged.dropped) - 1, None),
    )


def _undeclared(output: Output) -> list[str]:
    assert output.result.measured is not None
    return list(output.result.measured.profile.undeclared)


def _replaced(output: Output) -> set[str]:
    """Name the frame's columns that have nothing beyond what the contract's fields took of them.

    The `_reasons` of an earlier `validate` are among them, as they no longer hold for a good row.
    """
    contract = output.gate.contract
    records = output.gate.open(replace(output.parts[0], layout=output.result.layouts[0]))
    taken = {paths.split(path)[0] for own in columns_of(contract, records).values() for path in own}
    partly = {paths.split(path)[0] for path in _undeclared(output)}
    return {*(taken - partly), *contract.fields, "_reasons"}


def _good_rows(db: sql.Connection, judged: Judged) -> tuple[moves.RowNumbers, pa.Table]:
    """Return the numbers and the values of the rows that would land, in order."""
    result, values = judged.output.result, value_columns(judged.output.gate.contract)
    columns = ["_row", *values.values()]
    query = f"SELECT {', '.join(columns)} FROM {result.table}"
    if judged.filled:
        query += f" ANTI JOIN {judged.filled} USING (_row) UNION ALL FROM {judged.filled}"
    if result.rows is None:
        every = db.sql(f"{query} ORDER BY _row").to_arrow_table()
    else:
        every = result.rows.select(columns)
    others = np.concatenate([judged.failures.rows, judged.dropped])
    keep = pa.array(np.isin(every["_row"].to_numpy(), others, invert=True))
    with ThreadPoolExecutor(pa.cpu_count()) as pool:  # Arrow would filter one column after another.
        good = pa.table(list(pool.map(lambda column: column.filter(keep), every.columns)), columns)
    return good["_row"].to_numpy(), good.drop_columns("_row").rename_columns(list(values))


def _from_files(
    db: sql.Connection, output: Output, rows: moves.RowNumbers, only: Collection[str] | None = None
) -> pa.Table:
    """Read some rows again, with their cells under the file's own names and the whole record.

    `only` names the cells that are wanted, in place of all that.
    """
    tables = []
    for position in np.unique(rows // ROWS_PER_PART).tolist() or [0]:
        part = replace(output.parts[position], layout=output.result.layouts[position])
        records, first = output.gate.open(part), position * ROWS_PER_PART
        cells = {} if only else {"_row": f"_row + {first}"}
        for name, cell in records.cells.items():
            value = cell.text if output.parts[1:] else cell.native or cell.text
            if not only or name in only:
                cells.setdefault(name, f"CASE WHEN {records.fault} IS NULL THEN {value} END")
        cells |= {} if only else {"_payload": records.payload}
        selected = "".join(f", {value} AS v{n}" for n, value in enumerate(cells.values()))
        with scanning(db, records, rows - first) as source:
            query = f"SELECT _row{selected} FROM {Layers(records.layers).over(source)} ORDER BY 1"
            found = db.sql(query).to_arrow_table()
            tables.append(found.drop_columns("_row").rename_columns(list(cells)))
    return pa.concat_tables(tables, promote_options="default")
