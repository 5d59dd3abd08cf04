"""A file's last record, where the file seems to have been cut off inside its last value."""

from collections.abc import Sequence

from driftdesk.engine.detect.inputs import EarlierBatch
from driftdesk.engine.gate.compile import reason, value_columns
from driftdesk.engine.gate.matching import match_columns
from driftdesk.engine.gate.run import ROWS_PER_PART
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import quarantine

_DEMAND = "must be whole, and the file ends in it without the usual line end"
_RECENT = 5


def cut_off_rows(db: sql.Connection, validated: Validated) -> str | None:
    """Return a relation of such records, with `_row` and `_reasons`, or None if there are none.

    The feed's history decides once, when the batch arrives. From then on the quarantine remembers,
    so a row that has landed stays, and one that was refused waits until a repair sets its value.
    """
    contract, target, found = validated.contract, validated.target, []
    for position, layout in enumerate(validated.result.layouts):
        if layout.short_row is None:
            continue
        row = position * ROWS_PER_PART + layout.short_row
        matched = match_columns(contract, layout.columns, header=True)
        field = next((name for name in matched if layout.columns[-1] in matched[name]), None)
        if not field:
            continue
        if _was_cut_off(db, validated, row) if target.batch.commit else _ends_lines(target.history):
            reasons = reason(field, "cut_off", value_columns(contract)[field], sql.literal(_DEMAND))
            found.append(
                f"SELECT _row, [{reasons}] AS _reasons FROM {validated.result.table}"
                f" WHERE _row = {row} AND NOT ({_is_set(validated, field)})"
            )
    return f"({' UNION ALL '.join(found)})" if found else None


def _is_set(validated: Validated, field: str) -> str:
    """Return a SQL condition for a row whose field has the value that a repair sets."""
    contract = validated.contract
    column, kind = value_columns(contract)[field], contract.fields[field].sql_type
    given = [
        f"coalesce({column} = try_cast({sql.literal(repair.argument)} AS {kind}), false)"
        for repair in validated.target.recipe.steps
        if (repair.op, repair.field) == ("set", field)
    ]
    return " OR ".join(given) or "false"


def _ends_lines(history: Sequence[EarlierBatch]) -> bool:
    """Tell whether the feed's files end with a line end. One that was cut off does not count."""
    layouts = [past.layout for past in history if past.layout.short_row is None]
    known = [layout.line_end for layout in layouts if layout.line_end is not None]
    return bool(known) and all(known[-_RECENT:])


def _was_cut_off(db: sql.Connection, validated: Validated, row: int) -> bool:
    batch = validated.batch
    query = f"""SELECT 1 FROM {quarantine(db, batch.source)}
        WHERE _batch = ? AND _row = ? AND list_contains([r.rule FOR r IN reasons], 'cut_off')"""
    return bool(sql.rows(db, query, [batch.batch, row]))
