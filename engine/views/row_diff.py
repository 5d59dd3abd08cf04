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

    def hashed(reading: Reading, of: list[str]) -> str:
        columns = value_columns(reading[1])
        return f"hash({', '.join(['0', *(f'{columns[name]}::VARCHAR' for name in of)])})"

    # Rows are matched by their hashes, and only those that differ are spelled out.
    before, after, both = (sql.unique_name(name) for name in ("before", "after", "both"))
    numbered = [sql.unique_name("numbered") for _ in (old, new)]
    for table, side in zip(numbered, (old, new), strict=True):
        db.execute(
            f"""CREATE TEMP TABLE {table} AS
            SELECT *, row_number() OVER (PARTITION BY whole) AS copy FROM (
                SELECT _row, {hashed(side, names)} AS whole, {hashed(side, key)} AS key
                FROM {side[0]} WHERE _parsed)"""
        )
    for table, (own, other) in ((before, numbered), (after, numbered[::-1])):
        db.execute(
            f"CREATE TEMP TABLE {table} AS FROM {own} a ANTI JOIN {other} b USING (whole, copy)"
        )
    alone = f"WHERE {bool(key)} GROUP BY 1 HAVING count(*) = 1"
    one, two = (
        f"(SELECT key, min(_row) AS _row FROM {table} {alone})" for table in (before, after)
    )
    was_as, now_as = (
        f"(SELECT _row, {cells(side, names)} AS cells FROM {side[0]})" for side in (old, new)
    )
    db.execute(
        f"""CREATE TEMP TABLE {both} AS
        SELECT o._row AS old_row, n._row, a.cells AS old, b.cells AS new
        FROM {one} o JOIN {two} n USING (key)
        JOIN {was_as} a ON a._row = o._row JOIN {now_as} b ON b._row = n._row"""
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
    for kind, table, paired, values in (
        ("before", before, "old_row", was_as),
        ("after", after, "_row", now_as),
    ):
        rest = f"FROM {table} WHERE _row NOT IN (SELECT {paired} FROM {both})"
        counts[kind] = sql.scalar(db, f"SELECT count(*) {rest}")
        if first := sql.column(db, f"SELECT _row {rest} ORDER BY 1 LIMIT {EXAMPLES}"):
            found = sql.rows(db, f"FROM {values} WHERE {sql.among('_row', first)} ORDER BY 1")
            examples += [
                RowChange(batch="", row=row, **{kind: dict(zip(names, texts, strict=True))})
                for row, texts in found
            ]
    fields = sorted(zip(names, by_field, strict=True), key=lambda pair: -pair[1])
    return LandedDiff(
        entered=counts["after"],
        left=counts["before"],
        changed=changed,
        fields={name: rows for name, rows in fields if rows},
        examples=examples,
    )
