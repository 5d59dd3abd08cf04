"""Finding the fields that identify a row, and whether each sample is the whole table."""

import math
from dataclasses import dataclass
from itertools import combinations

from driftdesk.engine.contract.model import TEMPORAL
from driftdesk.engine.draft.census import Census
from driftdesk.engine.draft.columns import ColumnDraft
from driftdesk.engine.draft.types import ID_WORDS, words
from driftdesk.engine.system import sql

_KEY_WORDS = ID_WORDS | {"no", "number", "ref", "code", "sku"}
_ROW_WORDS = set(
    "row line no nr num number id index idx rank position unnamed column s sl sr".split()
)
_CYCLIC = {"month", "week", "weekday", "day", "hour", "minute", "quarter", "time"}
_FEWEST_ROWS = 10
_MAX_CANDIDATES = 12
_MOST_FIELDS = 4
_MOST_TRIED = 40
_CLASHES = 0.05
"""By chance alone, this share of the rows would have had to clash for a key to be drafted."""
_KEPT_KEYS = 0.8
_KEPT_ROWS = 0.5
"""A snapshot keeps these shares of the keys, and of the whole rows, of the one before."""
_FILE = "file"
_REPEATED = "the samples repeat keys from one file to the next"


@dataclass(frozen=True)
class KeyDraft:
    columns: list[str]
    why_batch_scope: str | None = None
    snapshot: bool = False


def draft_key(db: sql.Connection, census: Census, columns: list[ColumnDraft]) -> KeyDraft | None:
    """Return the columns that identify a row, and the key's scope, or None if none is found."""
    columns = [column for column in columns if not _numbers_rows(db, census, column)]
    if not columns:
        return None
    named = _named_key(census, columns)
    why = _REPEATED if named and named.distinct < named.filled else None
    if named and not why:
        return KeyDraft([named.name])
    if census.rows < _FEWEST_ROWS:
        return None
    table = _rows(db, census, columns)
    by_alias = {f"c{index}": column for index, column in enumerate(columns)}
    several = ", ".join(f"min({alias}) < max({alias})" for alias in by_alias)
    varies = zip(*sql.rows(db, f"SELECT {several} FROM {table} GROUP BY {_FILE}"), strict=True)
    # The rest have one value a file. Only a date among them is sure never to come round again.
    varying = [alias for alias, by_file in zip(by_alias, varies, strict=True) if any(by_file)]
    times = [alias for alias, column in by_alias.items() if column.settings["type"] in TEMPORAL]
    labels = [
        alias
        for alias, column in by_alias.items()
        if alias in varying + times and _could_identify(db, census, column)
    ]
    key = [a for a in by_alias if by_alias[a] is named] or _composite(db, census, table, labels)
    entity = [alias for alias in key if alias in varying]
    if census.files > 1 and entity and _is_snapshot(db, table, entity, varying):
        return KeyDraft([by_alias[alias].name for alias in entity], _REPEATED, snapshot=True)
    if _FILE in key:
        why = _REPEATED
    elif not named and census.files == 1 and set(key).isdisjoint(times):
        why = "one sample cannot show whether keys come back; use `source` if they never do"
    names = [by_alias[alias].name for alias in key if alias != _FILE]
    return KeyDraft(names, why) if names else None


def _numbers_rows(db: sql.Connection, census: Census, column: ColumnDraft) -> bool:
    """Tell whether a column only counts each file's rows, and so is another row's next time."""
    named = set(words(column.name))
    if column.settings["type"] != "integer" or column.repeats_in_a_file or named == {"id"}:
        return False
    if not all(word in _ROW_WORDS or word.isdigit() or not word for word in named):
        return False
    ends = "SELECT min(try_cast(number AS DOUBLE)), max(try_cast(number AS DOUBLE))"
    first, last = sql.rows(db, f"{ends} FROM {column.relation}")[0]
    return first in (0, 1) and last <= max(sample.rows for sample in census.samples)


def _named_key(census: Census, columns: list[ColumnDraft]) -> ColumnDraft | None:
    """Find a column that is unique and is named like an identifier. Either alone can be chance."""
    candidates = [
        column
        for column in columns
        if column.settings["type"] in ("string", "integer")
        and column.filled == census.rows >= _FEWEST_ROWS
        and not column.repeats_in_a_file
        and words(column.name)[-1] in _KEY_WORDS
    ]
    return min(
        candidates,
        key=lambda c: (words(c.name)[-1] not in ID_WORDS, len(words(c.name)) > 1, "." in c.name),
        default=None,
    )


def _rows(db: sql.Connection, census: Census, columns: list[ColumnDraft]) -> str:
    """Make a table of the samples' rows, with the file's number and a hash of each cell."""
    table = sql.unique_name("rows")
    selects = []
    for number, sample in enumerate(census.samples):
        cells, names = sample.table, sample.names
        texts = (
            f"texts[{names.index(c.name) + 1}]" if c.name in names else "NULL" for c in columns
        )
        hashes = ", ".join(f"hash(coalesce({text}, '')) AS c{i}" for i, text in enumerate(texts))
        selects.append(f"SELECT {number} AS {_FILE}, {hashes} FROM {cells} WHERE _parsed")
    db.execute(f"CREATE TEMP TABLE {table} AS {selects[0]}")
    for select in selects[1:]:
        db.execute(f"INSERT INTO {table} {select}")
    return table


def _composite(db: sql.Connection, census: Census, table: str, labels: list[str]) -> list[str]:
    """Find the fewest columns that no two rows share, though by chance many would have.

    An amount and a time are unique together by luck, and would quarantine good rows one day.
    """
    candidates = labels[:_MAX_CANDIDATES]
    if census.files > 1:
        candidates.append(_FILE)
    pairs = census.rows * (census.rows - 1) / 2
    same = "SELECT sum(n * (n - 1) / 2) FROM (SELECT count(*) AS n FROM {} GROUP BY {})"
    alike = {alias: sql.scalar(db, same.format(table, alias)) / pairs for alias in candidates}
    options = [
        list(key)
        for size in range(2, _MOST_FIELDS + 1)
        for key in combinations([alias for alias in candidates if alike[alias] < 1], size)
        if max(_CLASHES * census.rows, _FEWEST_ROWS)
        <= pairs * math.prod(alike[alias] for alias in key)
        <= census.rows  # With more, there are fewer combinations than rows.
    ]
    for key in sorted(options, key=lambda key: (len(key), _FILE in key))[:_MOST_TRIED]:
        distinct = sql.scalar(db, f"SELECT count(DISTINCT hash({', '.join(key)})) FROM {table}")
        if distinct == census.rows:
            return key
    return []


def _could_identify(db: sql.Connection, census: Census, column: ColumnDraft) -> bool:
    kind, word = column.settings["type"], words(column.name)[-1]
    if kind not in ("string", "integer", *TEMPORAL) or column.filled < census.rows / 10:
        return False
    if kind in TEMPORAL or word in _KEY_WORDS:
        return True
    if kind == "string" or word in _CYCLIC:
        return word not in _CYCLIC
    # Stores and lines are numbered with few gaps, and amounts are not.
    span = "SELECT max(try_cast(number AS DOUBLE)) - min(try_cast(number AS DOUBLE))"
    width = sql.scalar(db, f"{span} FROM {column.relation}")
    return width is not None and width < 1.5 * column.distinct <= census.rows / 2


def _is_snapshot(db: sql.Connection, table: str, key: list[str], varying: list[str]) -> bool:
    """Say whether a typical sample has most keys of the one before, and most rows unchanged."""
    keys, rows = sql.rows(
        db,
        f"""SELECT median(keys), median(rows) FROM (
            SELECT avg((before.key IS NOT NULL)::INT) AS keys,
                avg((before.content IS NOT DISTINCT FROM now.content)::INT) AS rows
            FROM (SELECT {_FILE}, hash({", ".join(key)}) AS key,
                hash({", ".join(varying)}) AS content FROM {table} WHERE {_FILE} > 0) AS now
            LEFT JOIN (SELECT {_FILE} + 1 AS {_FILE}, hash({", ".join(key)}) AS key,
                hash({", ".join(varying)}) AS content FROM {table}) AS before USING ({_FILE}, key)
            GROUP BY {_FILE})""",
    )[0]
    return bool(keys and keys >= _KEPT_KEYS and rows >= _KEPT_ROWS)
