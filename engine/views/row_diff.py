"""Which rows one reading of the gate has that another lacks, or has with other values."""

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.model.diff import LandedDiff, RowChange
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import EXAMPLES

Reading = tuple[str, Contract]
"""The gate's table, and the contract that it was read under."""


def row_diff(db: sql.Connection, old: Reading, new: Reading) -> LandedDiff:
    """Equal rows cancel out. Of the others, two are one row if only they have its key."""
    names = [name for name in new[1].fields if name in old[1].fields]
    key = [name for name in new[1].key if name in names]
    if not names:
        return LandedDiff()

    def cells(reading: Reading, of: list[str]) -> str:
        columns = value_columns(reading[1])
        return f"[{', '.join(f'{columns[name]}::VARCHAR' for name in of)}]::VARCHAR[]"

    before, after, both = (sql.unique_name(name) for name in ("before", "after", "both"))
    numbered = [
        f"""(SELECT *, row_number() OVER (PARTITION BY cells) AS copy FROM (
            SELECT _row, {cells(side, names)} AS cells, {cells(side, key)} AS key
            FROM {side[0]} WHERE _parsed))"""
        for side in (old, new)
    ]
    for table, (own, other) in ((before, numbered), (after, numbered[::-1])):
        db.execute(
            f"""CREATE TEMP TABLE {table} AS
            SELECT *, {bool(key)} AND count(*) OVER (PARTITION BY key) = 1 AS alone
            FROM (FROM {own} a ANTI JOIN {other} b USING (cells, copy))"""
        )
    db.execute(
        f"""CREATE TEMP TABLE {both} AS
        SELECT o._row AS old_row, n._row, o.cells AS old, n.cells AS new
        FROM {before} o JOIN {after} n ON o.key = n.key AND o.alone AND n.alone"""
    )
    differs = (
        f"count(*) FILTER (old[{n}] IS DISTINCT FROM new[{n}])" for n in range(1, len(names) + 1)
    )
    [(changed, *by_field)] = sql.rows(db, f"SELECT count(*), {', '.join(differs)} FROM {both}")
    examples = []
    for row, *sides in sql.rows(
        db, f"SELECT _row, old, new FROM {both} ORDER BY 1 LIMIT {EXAMPLES}"
    ):
        shown = [c for c in zip(names, *sides, strict=True) if c[0] in key or c[1] != c[2]]
        was, now = ({cell[0]: cell[side] for cell in shown} for side in (1, 2))
        examples.append(RowChange(batch="", row=row, before=was, after=now))
    counts = {}
    for side, table, paired in (("before", before, "old_row"), ("after", after, "_row")):
        rest = f"FROM {table} WHERE _row NOT IN (SELECT {paired} FROM {both})"
        counts[side] = sql.scalar(db, f"SELECT count(*) {rest}")
        examples += [
            RowChange(batch="", row=row, **{side: dict(zip(names, texts, strict=True))})
            for row, texts in sql.rows(db, f"SELECT _row, cells {rest} ORDER BY 1 LIMIT {EXAMPLES}")
        ]
    fields = sorted(zip(names, by_field, strict=True), key=lambda pair: -pair[1])
    return LandedDiff(
        entered=counts["after"],
        left=counts["before"],
        changed=changed,
        fields={name: rows for name, rows in fields if rows},
        examples=examples,
    )
