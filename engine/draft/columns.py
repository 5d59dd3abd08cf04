"""What the samples show about each column: its type, its nulls and its vocabulary."""

from dataclasses import dataclass
from typing import Any

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import NUMERIC
from driftdesk.engine.draft.census import Census
from driftdesk.engine.draft.column_type import Traits, guess_column
from driftdesk.engine.draft.numbers import proven_decimal
from driftdesk.engine.draft.types import Guess, Values, quoting
from driftdesk.engine.draft.vocabulary import closed_vocabulary
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.read.records import Kind
from driftdesk.engine.system import sql

_ZERO_TIMES = (
    "0000-00-00",
    "0000-00-00 00:00:00",
    "0001-01-01",
    "0001-01-01T00:00:00",
    "0001-01-01T00:00:00Z",
    "0001-01-01 00:00:00",
)
_SURE_NULLS = ("NULL", "null", "\\N", "#N/A", "N/A", "n/a")
_NULLS = (
    *_SURE_NULLS,
    *"NA NaN nan NAN None nil n.a. (null) <NA> NaT #NV (NA)".split(),
    *"- -- --- \u2013 \u2014 ? . .. ... … :".split(),
    " ",
    *_ZERO_TIMES,
)
_FEWEST_ROWS = 20


@dataclass
class ColumnDraft:
    name: str
    guess: Guess
    tokens: list[str]
    """The null tokens that stand in this column and mean null."""
    relation: str
    filled: int = 0
    distinct: int = 0
    repeats_in_a_file: bool = False

    @property
    def settings(self) -> dict[str, Any]:
        return self.guess.settings


def draft_columns(db: sql.Connection, census: Census) -> tuple[list[ColumnDraft], list[str]]:
    """Return a draft of each column, and the null tokens of the whole file."""
    parents = {keys[:n] for keys in map(paths.split, census.names) for n in range(1, len(keys))}
    traits = _traits(db, census)
    drafts = [_typed(db, census, name, traits) for name in census.names]
    # A token is proved by standing among numbers or times.
    proved = {t for d in drafts if d.settings["type"] != "string" for t in d.tokens}
    for draft in drafts:
        if draft.settings["type"] == "string":
            _choose_text_tokens(db, draft, proved)
    used = {token for draft in drafts for token in draft.tokens}
    shared = [t for t in _NULLS if t in used] + sorted(used - set(_NULLS))
    for draft in drafts:
        _describe(db, census, draft, shared)
    return [draft for draft in drafts if _is_field(db, draft, parents)], shared


def _is_field(db: sql.Connection, draft: ColumnDraft, parents: set[tuple[str, ...]]) -> bool:
    """Say whether a column becomes a field.

    An object that is sometimes null does not, nor does the column after a trailing delimiter.
    """
    if paths.split(draft.name) in parents:
        return Values(db, draft.relation).any(f"kind <> {Kind.OBJECT}")
    return bool(draft.filled) or not draft.name.startswith("column ")


def _traits(db: sql.Connection, census: Census) -> Traits:
    formats = {layout.format for layout in census.layouts}
    return Traits(
        decimal=proven_decimal(db, census.table),
        comma_delimited=all(layout.delimiter == "," for layout in census.layouts),
        files=census.files,
        from_workbook="excel" in formats,
        has_floats=formats <= {"parquet", "arrow", "avro"},
    )


def _typed(db: sql.Connection, census: Census, name: str, traits: Traits) -> ColumnDraft:
    table = sql.unique_name("column")
    db.execute(f"CREATE TEMP TABLE {table} AS FROM {census.table} WHERE name = ?", [name])
    null = f"text = ' ' OR trim(text) IN ({sql.literals(_NULLS)})"
    token = f"kind IN ({Kind.TEXT}, {Kind.STRING}, {Kind.NUMBER}) AND ({null})"
    tokens = [text for (text,) in sql.rows(db, f"SELECT DISTINCT text FROM {table} WHERE {token}")]
    values = Values(db, f"(FROM {table} WHERE NOT ({token}))")
    if name in census.decimals:
        precision, scale = census.decimals[name]
        guess = Guess({"type": "decimal", "precision": precision, "scale": scale})
    elif values.any("true"):
        guess = guess_column(name, values, traits)
    else:
        guess = _never_filled(census, name, bool(tokens))
    if guess.settings["type"] != "string" and (zeros := [t for t in tokens if t in _ZERO_TIMES]):
        guess.notes.append(f"{zeros[0]} is read as null (null_tokens)")
    if guess.settings["type"] in NUMERIC and (marks := _missing_marks(values)):
        guess.notes.append(f"{marks[0]} lands as a number: if it means none, add it to null_tokens")
    return ColumnDraft(name, guess, tokens, table)


def _never_filled(census: Census, name: str, has_tokens: bool) -> Guess:
    """Type a column that has no values: as the file declares it, or as text where all is text."""
    is_text = has_tokens or any(layout.untyped for layout in census.layouts)
    if kind := census.types.get(name, "string" if is_text else None):
        return Guess({"type": kind}, ["always null in the samples"])
    return Guess({"type": "unknown"}, ["always null in the samples, which show no type"])


def _missing_marks(values: Values) -> list[str]:
    """Find a value such as -9999, which loggers write for no reading, far below the real ones."""
    mark = r"regexp_full_match(text, '\s*-(999+|32768)(\.[09]+)?\s*')"
    others = values.any(f"NOT {mark} AND try_cast(number AS DOUBLE) < -200")
    return [] if others else values.where(mark).texts(1)


def _choose_text_tokens(db: sql.Connection, draft: ColumnDraft, proved: set[str]) -> None:
    """Keep only those of a text column's null tokens that really mean null in it.

    `NA` is Namibia among country codes, and North America beside EMEA and APAC.
    """
    two_letters, regions, untyped = sql.rows(
        db,
        f"""SELECT bool_and(regexp_full_match(text, '[A-Z]{{2}}')),
            bool_and(regexp_full_match(text, '[A-Z]{{2,5}}')) AND count(*) <= 12,
            bool_and(kind = {Kind.TEXT})
        FROM {draft.relation} WHERE text NOT IN ({sql.literals(_NULLS)})""",
    )[0]
    nulls = proved | (set(_SURE_NULLS) if untyped is not False else set())
    if two_letters:
        nulls.discard("NA")
    elif untyped is not False and not regions:
        nulls.add("NA")
    draft.tokens = [token for token in draft.tokens if token in nulls]
    if two_letters:
        draft.settings["null_tokens"] = None  # Filled in once the file's tokens are known.


def _describe(db: sql.Connection, census: Census, draft: ColumnDraft, shared: list[str]) -> None:
    """Count a column's values, and set its `required`, `null_tokens` and `values`."""
    settings = draft.settings
    seen = Values(db, draft.relation)
    kept = [t for t in shared if t not in draft.tokens and seen.any(f"text = {sql.literal(t)}")]
    if settings.pop("null_tokens", True) is None and "NA" in shared:
        kept.append("NA")
    nulls = f"WHERE text NOT IN ({sql.literals(draft.tokens)})" if draft.tokens else ""
    draft.relation = f"(FROM {draft.relation} {nulls})"
    draft.filled, draft.distinct, draft.repeats_in_a_file = sql.rows(
        db,
        f"SELECT coalesce(sum(rows), 0), count(*), bool_or(rows > files) FROM {draft.relation}",
    )[0]
    if draft.filled == census.rows >= _FEWEST_ROWS:
        settings["required"] = True
    # The contract's own tokens do not reach a typed column's NaN.
    if kept or (draft.tokens and seen.any(f"kind = {Kind.NUMBER}")):
        settings["null_tokens"] = [token for token in shared if token not in kept]
    is_text = settings["type"] == "string" and not draft.guess.notes
    if is_text and (found := closed_vocabulary(db, census, draft.name, draft.relation)):
        settings["values"] = found.values
        if found.strays:
            draft.guess.notes.append(
                sentence("left out of its values as stray: ", quoting(found.strays))
            )
