"""Comparing the rows that a commit took out of landing with those that it put in."""

from driftdesk.engine.gate.keys import key_text
from driftdesk.engine.ledger import contracts, moves
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.diff import LandedDiff, RowChange
from driftdesk.engine.system import sql
from driftdesk.engine.tables.columns import named_columns
from driftdesk.engine.tables.rows import EXAMPLES, landing

_WIDEST = 12
_MOST_EXAMPLES = 8


def landed_diff(commit: Commit) -> LandedDiff:
    db, counts = commit.db, moves.counts(commit.db, commit.number)
    came = sum(rows for _, _, after, rows in counts if after == "landed")
    went = sum(rows for _, before, _, rows in counts if before == "landed")
    came, went = came - commit.landed_briefly, went - commit.landed_briefly
    if not (came or went):
        return LandedDiff()
    versions = list(contracts.models(db, commit.source).values())
    head, columns = versions[-1], named_columns(*versions)
    shown = [*dict.fromkeys([*head.key, *head.fields])][:_WIDEST]
    new = f"(FROM {landing(db, commit.source)} WHERE _commit = {commit.number})"
    if not (old := commit.left_landing):
        return LandedDiff(entered=came, examples=_examples(db, new, shown, "after"))

    # Rows pair with themselves first, and the rest by key, where that is unique on both sides.
    pairs = sql.unique_name("pairs")
    paired = "SELECT o._batch AS old_batch, o._row AS old_row, n._batch, n._row"
    db.execute(
        f"CREATE TEMP TABLE {pairs} AS {paired} FROM {old} o JOIN {new} n USING (_batch, _row)"
    )
    gone = f"(FROM {old} o ANTI JOIN {pairs} p ON (o._batch, o._row) = (old_batch, old_row))"
    fresh = f"(FROM {new} ANTI JOIN {pairs} USING (_batch, _row))"
    if head.key:
        keyed = f"""SELECT {key_text(head, columns)} AS key, any_value(_batch) AS _batch,
            any_value(_row) AS _row FROM"""
        one, other = (f"({keyed} {rows} GROUP BY 1 HAVING count(*) = 1)" for rows in (gone, fresh))
        db.execute(f"INSERT INTO {pairs} {paired} FROM {one} o JOIN {other} n USING (key)")

    both = f"""{pairs} p JOIN {old} o ON (o._batch, o._row) = (old_batch, old_row)
        JOIN {new} n ON (n._batch, n._row) = (p._batch, p._row)"""
    differs = {
        name: f"o.{column}::VARCHAR IS DISTINCT FROM n.{column}::VARCHAR"
        for name, column in columns.items()
    }
    tallies = ", ".join(
        f"count(*) FILTER ({each})" for each in [" OR ".join(differs.values()), *differs.values()]
    )
    [(same_rows, changed, *by_field)] = sql.rows(
        db,
        f"SELECT count(*), {tallies} FROM {both}",
    )
    fields = {name: rows for name, rows in zip(differs, by_field, strict=True) if rows}
    fields = dict(sorted(fields.items(), key=lambda pair: -pair[1]))
    examples = _changes(db, both, {name: differs[name] for name in fields}, head.key)
    examples += _examples(db, gone, shown, "before") if went > same_rows else []
    examples += _examples(db, fresh, shown, "after") if came > same_rows else []
    return LandedDiff(
        entered=came - same_rows,
        left=went - same_rows,
        changed=changed,
        fields=fields,
        examples=examples,
    )


def _texts(names: list[str], table: str) -> str:
    return "[" + ", ".join(f"left({table}.{sql.ident(n)}::VARCHAR, 200)" for n in names) + "]"


def _examples(db: sql.Connection, rows: str, names: list[str], side: str) -> list[RowChange]:
    query = (
        f"SELECT _batch, _row, {_texts(names, 't')} FROM {rows} t ORDER BY 1, 2 LIMIT {EXAMPLES}"
    )
    return [
        RowChange(batch=batch, row=row, **{side: dict(zip(names, texts, strict=True))})
        for batch, row, texts in sql.rows(db, query)
    ]


def _changes(
    db: sql.Connection, both: str, differs: dict[str, str], key: list[str]
) -> list[RowChange]:
    """A few rows, and then one for each changed field that those do not show."""
    names, found = [*dict.fromkeys([*key, *differs])], list[RowChange]()
    for field, condition in differs.items():
        if len(found) >= _MOST_EXAMPLES or any(field in (each.after or ()) for each in found):
            continue
        for batch, row, before, after in sql.rows(
            db,
            f"""SELECT p._batch, p._row, {_texts(names, "o")}, {_texts(names, "n")} FROM {both}
            WHERE {condition} ORDER BY 1, 2 LIMIT {1 if found else EXAMPLES}""",
        ):
            cells = [
                c for c in zip(names, before, after, strict=True) if c[0] in key or c[1] != c[2]
            ]
            old, new = ({cell[0]: cell[side] for cell in cells} for side in (1, 2))
            found.append(RowChange(batch=batch, row=row, before=old, after=new))
    return found
