"""Comparing two sets of rows: which entered, which left, and which changed in what fields."""

from collections.abc import Sequence
from typing import Literal

from driftdesk.engine.gate.keys import key_text
from driftdesk.engine.ledger import contracts, moves
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.diff import LandedDiff, RowChange
from driftdesk.engine.system import sql
from driftdesk.engine.tables.columns import named_columns
from driftdesk.engine.tables.rows import EXAMPLES, landing

_MOST_EXAMPLE_FIELDS = 12
_MOST_CHANGED_EXAMPLES = 8


def landed_diff(commit: Commit) -> LandedDiff:
    """Compare the rows that a commit took out of landing with those that it put in."""
    db, counts = commit.db, moves.counts(commit.db, commit.number)
    came = sum(rows for _, _, after, rows in counts if after == "landed") - commit.landed_briefly
    went = sum(rows for _, before, _, rows in counts if before == "landed") - commit.landed_briefly
    if not (came or went):
        return LandedDiff()
    versions = list(contracts.models(db, commit.source).values())
    head, columns = versions[-1], named_columns(*versions)
    shown = _example_fields(head.key, list(head.fields))
    new = f"(FROM {landing(db, commit.source)} WHERE _commit = {commit.number})"
    if not (old := commit.left_landing):
        return LandedDiff(entered=came, examples=_examples(db, new, shown, "after"))
    key_sql = key_text(head, columns) if head.key else None
    diff = diff_rows(db, old, new, list(columns), head.key, key_sql=key_sql, shown=shown)
    # The commit may have kept only a few of the rows that left, so the totals are the ledger's.
    paired = _count(db, old) - diff.left
    return diff.but(entered=came - paired, left=went - paired)


def diff_rows(
    db: sql.Connection,
    before: str,
    after: str,
    fields: Sequence[str],
    key: Sequence[str] = (),
    *,
    same_row: Literal["number", "values"] = "number",
    key_sql: str | None = None,
    shown: Sequence[str] | None = None,
) -> LandedDiff:
    """Compare two SQL relations, each a table's name or a query in brackets.

    Both have the columns `_batch` and `_row`, which number a row, and one named after each of
    `fields`. Values are compared as text.

    Two rows are the same row if they have the same "number", or the same "values", as `same_row`
    says. The remaining rows are paired by `key`, where it is unique on both sides. `key_sql` is the
    expression to compare keys by, if their text will not do. A row without a partner has entered
    or left, and its example has the fields in `shown`: by default, the first few.
    """
    pairs = sql.unique_name("pairs")
    select_pair = "SELECT o._batch AS old_batch, o._row AS old_row, n._batch, n._row"
    same_number = f"{select_pair} FROM {before} o JOIN {after} n USING (_batch, _row)"
    if same_row == "number":
        db.execute(f"CREATE TEMP TABLE {pairs} AS {same_number}")
    else:
        db.execute(f"CREATE TEMP TABLE {pairs} AS {same_number} LIMIT 0")
        before, after = _without_equal_rows(db, before, after, fields)
    left = f"(FROM {before} o ANTI JOIN {pairs} p ON (o._batch, o._row) = (old_batch, old_row))"
    entered = f"(FROM {after} n ANTI JOIN {pairs} USING (_batch, _row))"
    if key:
        key_sql = key_sql or f"[{_as_text(key)}]"
        db.execute(
            f"""INSERT INTO {pairs} {select_pair}
            FROM {_unique_keys(left, key_sql)} o JOIN {_unique_keys(entered, key_sql)} n
            USING (key)"""
        )

    both = f"""{pairs} p JOIN {before} o ON (o._batch, o._row) = (old_batch, old_row)
        JOIN {after} n ON (n._batch, n._row) = (p._batch, p._row)"""
    conditions = [" OR ".join(map(_differs, fields)), *map(_differs, fields)]
    tallies = ", ".join(f"count(*) FILTER ({condition})" for condition in conditions)
    [(paired, changed, *by_field)] = sql.rows(db, f"SELECT count(*), {tallies} FROM {both}")
    ranked = sorted(zip(fields, by_field, strict=True), key=lambda pair: -pair[1])
    changed_fields = {name: rows for name, rows in ranked if rows}

    rows_left, rows_entered = _count(db, before) - paired, _count(db, after) - paired
    shown = shown or _example_fields(key, fields)
    examples = _changed_examples(db, both, list(changed_fields), key)
    if rows_left:
        examples += _examples(db, left, shown, "before")
    if rows_entered:
        examples += _examples(db, entered, shown, "after")
    return LandedDiff(
        entered=rows_entered,
        left=rows_left,
        changed=changed,
        fields=changed_fields,
        examples=examples,
    )


def _without_equal_rows(
    db: sql.Connection, before: str, after: str, fields: Sequence[str]
) -> tuple[str, str]:
    """Let rows with equal values cancel out one for one, and return what remains of each side."""
    old, new = sql.unique_name("hashed"), sql.unique_name("hashed")
    for table, rows in ((old, before), (new, after)):
        db.execute(
            f"""CREATE TEMP TABLE {table} AS
            SELECT *, row_number() OVER (PARTITION BY digest ORDER BY _batch, _row) AS copy
            FROM (SELECT _batch, _row, hash({_as_text(fields)}) AS digest FROM {rows})"""
        )

    def remaining(rows: str, own: str, other: str) -> str:
        table = sql.unique_name("unequal")
        unequal = f"(FROM {own} ANTI JOIN {other} USING (digest, copy))"
        db.execute(
            f"CREATE TEMP TABLE {table} AS FROM {rows} r SEMI JOIN {unequal} u USING (_batch, _row)"
        )
        return table

    return remaining(before, old, new), remaining(after, new, old)


def _unique_keys(rows: str, key_sql: str) -> str:
    return f"""(SELECT {key_sql} AS key, any_value(_batch) AS _batch, any_value(_row) AS _row
        FROM {rows} GROUP BY 1 HAVING count(*) = 1)"""


def _count(db: sql.Connection, rows: str) -> int:
    return int(sql.scalar(db, f"SELECT count(*) FROM {rows}"))


def _as_text(fields: Sequence[str]) -> str:
    return ", ".join(f"{sql.ident(name)}::VARCHAR" for name in fields)


def _differs(field: str) -> str:
    return f"o.{sql.ident(field)}::VARCHAR IS DISTINCT FROM n.{sql.ident(field)}::VARCHAR"


def _example_fields(key: Sequence[str], fields: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*key, *fields]))[:_MOST_EXAMPLE_FIELDS]


def _example_values(fields: Sequence[str], alias: str) -> str:
    """Write the values as text. A whole number has no `.0`, whatever its column's type."""
    columns = (f"{alias}.{sql.ident(name)}" for name in fields)
    texts = (
        f"""left(if(typeof({column}) = 'DOUBLE', regexp_replace({column}::VARCHAR, '[.]0$', ''),
            {column}::VARCHAR), 200)"""
        for column in columns
    )
    return f"[{', '.join(texts)}]"


def _examples(
    db: sql.Connection, rows: str, fields: Sequence[str], side: Literal["before", "after"]
) -> list[RowChange]:
    """Pick the first few of the rows that left ("before") or entered ("after")."""
    found = sql.rows(
        db,
        f"""SELECT _batch, _row, {_example_values(fields, "t")} FROM {rows} t
        ORDER BY 1, 2 LIMIT {EXAMPLES}""",
    )
    return [
        RowChange(batch=batch, row=row, **{side: dict(zip(fields, texts, strict=True))})
        for batch, row, texts in found
    ]


def _changed_examples(
    db: sql.Connection, both: str, changed_fields: Sequence[str], key: Sequence[str]
) -> list[RowChange]:
    """Pick a few changed rows, and then one for each changed field that those do not show."""
    names = list(dict.fromkeys([*key, *changed_fields]))
    values = f"{_example_values(names, 'o')}, {_example_values(names, 'n')}"
    examples: list[RowChange] = []
    for field in changed_fields:
        already_shown = any(field in (example.after or ()) for example in examples)
        if already_shown or len(examples) >= _MOST_CHANGED_EXAMPLES:
            continue
        for batch, row, old_values, new_values in sql.rows(
            db,
            f"""SELECT p._batch, p._row, {values} FROM {both} WHERE {_differs(field)}
            ORDER BY 1, 2 LIMIT {1 if examples else EXAMPLES}""",
        ):
            before, after = {}, {}
            for name, old, new in zip(names, old_values, new_values, strict=True):
                if name in key or old != new:
                    before[name], after[name] = old, new
            examples.append(RowChange(batch=batch, row=row, before=before, after=after))
    return examples
