"""Finding a column's type by trying the gate's own casts on its values."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from driftdesk.engine.contract.model import FieldSpec, NumberFormat
from driftdesk.engine.gate import casts
from driftdesk.engine.model.sentence import Datum
from driftdesk.engine.read.records import Kind
from driftdesk.engine.system import sql

_DAYS = (
    "%m/%d/%Y",
    "%d/%m/%Y",
    "%m/%d/%y",
    "%d/%m/%y",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%Y/%m/%d",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d %b %Y",
    "%b %d, %Y",
    "%d %B %Y",
    "%B %d, %Y",
    "%d-%m-%y",
    "%m-%d-%y",
    "%Y.%m.%d",
    "%d/%b/%Y",
    "%d%b%Y",
    "%b %d %Y",
    "%d %b %y",
    "%d. %m. %Y",
    "%Y年%m月%d日",
    "%A, %B %d, %Y",
    "%A, %d %B %Y",
)
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
SPELLINGS = (
    *(day + clock for clock in _CLOCKS for day in _DAYS),
    "%Y-%m-%d %H:%M:%S %z",
    "%a, %d %b %Y %H:%M:%S %z",
    "%d/%b/%Y:%H:%M:%S %z",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%Y-%m-%d %H:%M:%S.%f %z",
    "%a %b %d %H:%M:%S %z %Y",
    "%Y-%m-%d %I:%M:%S %p",
    "%Y-%m-%d %I:%M %p",
    "%Y%m%dT%H%M%SZ",
    "%Y/%m/%d %H:%M:%S.%f",
    "%a %b %d %H:%M:%S %Y",
)
_EPOCHS = {"epoch_s": 1, "epoch_ms": 1e3, "epoch_us": 1e6}
TIME_WORDS = {"time", "timestamp", "ts", "at", "date", "datetime", "epoch", "created", "updated"}
_CODE_WORDS = {"zip", "zipcode", "postal", "postcode", "phone", "fips", "isbn", "ean", "upc"}
_CODE_ENDINGS = {"code", "number", "no", "nr", "num", "home", "work", "mobile", "state", "county"}
ID_WORDS = {"id", "uuid", "guid", "key"}


@dataclass
class Guess:
    settings: dict[str, Any]
    notes: list[str] = field(default_factory=list)


def quoting(texts: list[str], most: int = 5) -> Datum:
    """Return sample values for a note, in a form that can be masked."""
    return Datum(field="", value=texts, most=most)


def words(name: str) -> list[str]:
    """Split a field's last key into lower-case words: `a.customerID` has `customer`, `id`."""
    found = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name.rsplit(".", 1)[-1])
    return [word.lower() for word in found] or [name]


@dataclass(frozen=True)
class Values:
    """A relation of distinct values, with `kind`, `text` and `number` as in the census."""

    db: sql.Connection
    relation: str
    spare: int = 0
    """How many rows may fail a type that still fits."""

    def any(self, condition: str) -> bool:
        return bool(sql.rows(self.db, f"SELECT 1 FROM {self.relation} WHERE {condition} LIMIT 1"))

    def where(self, condition: str) -> "Values":
        return replace(self, relation=f"(FROM {self.relation} WHERE {condition})")

    def rows(self) -> int:
        return int(sql.scalar(self.db, f"SELECT coalesce(sum(rows), 0) FROM {self.relation}"))

    def texts(self, most: int) -> list[str]:
        """Return up to `most` values, always the same ones, from all over the column."""
        query = f"SELECT text FROM {self.relation} ORDER BY hash(text) LIMIT {most}"
        return [text for (text,) in sql.rows(self.db, query)]

    def example(self) -> list[str]:
        """Return the longest value and its number, or an empty list if there are no values."""
        query = f"SELECT text, number FROM {self.relation} ORDER BY -strlen(text), text LIMIT 1"
        return [part for row in sql.rows(self.db, query) for part in row]

    def read_as(self, form: dict[str, Any]) -> "Values":
        """Return the values with `number` as the gate would read it under a `number_format`."""
        number = casts.formatted_number("text", NumberFormat(**form), None)
        written = f"kind IN ({Kind.TEXT}, {Kind.STRING})"
        table = sql.unique_name("formatted")
        self.db.execute(
            f"""CREATE TEMP TABLE {table} AS SELECT * REPLACE (
                CASE WHEN {written} THEN {number} ELSE number END AS number,
                CASE WHEN {written} THEN {Kind.TEXT} ELSE kind END AS kind) FROM {self.relation}"""
        )
        return replace(self, relation=table)

    def without(self, **settings: Any) -> "Values":
        """Return the values that a field with these settings could not read."""
        return self.where(_fails(FieldSpec(**settings)))

    def fitting(self, **settings: Any) -> "Values":
        """Return the values that a field with these settings could read."""
        return self.where(f"NOT ({_fails(FieldSpec(**settings))})")

    def fit(self, **settings: Any) -> bool:
        """Say whether a field with these settings reads all but `spare` of the rows."""
        return self.without(**settings).few()

    def few(self) -> bool:
        """Say whether there are at most `spare` rows."""
        return self.rows() <= self.spare if self.spare else not self.any("true")


def _fails(spec: FieldSpec) -> str:
    kinds = ", ".join(str(int(kind)) for kind in casts.accepted_kinds(spec))
    text = "number" if spec.type in ("integer", "number", "decimal") else "text"
    if spec.type in ("date", "timestamp"):
        # A time that arrives typed may have any year, where in text 0025 would be a slip.
        text = (
            f"CASE WHEN kind = {Kind.TIME} AND prefix(text, '0') THEN '2' || text[2:] ELSE text END"
        )
    return f"kind NOT IN ({kinds}) OR ({casts.cast(spec, text, 'kind')}) IS NULL"


def guess_type(name: str, values: Values) -> Guess:
    """Return the most specific type that reads the values, or else `string` or `json`."""
    if values.fit(type="boolean"):
        return Guess({"type": "boolean"})
    if values.fit(type="number"):
        return _number(name, values)
    if values.fit(type="list"):
        return Guess({"type": "list"})
    if not values.any(r"NOT regexp_matches(text, '\d.*\d.*\d')") and (time := guess_time(values)):
        return time
    if values.fit(type="string"):
        return Guess({"type": "string"})
    if values.any(f"kind = {Kind.BINARY}"):
        return Guess({"type": "json"}, [r"binary, so bytes that are not text land as in \xFF"])
    if values.any(f"kind <> {Kind.OBJECT}"):
        return Guess({"type": "json"}, ["the samples mix types here"])
    return Guess({"type": "json"})


def _number(name: str, values: Values) -> Guess:
    named = words(name)
    # `zip_code` is a code. `phone_calls` and `zip_population` are amounts.
    coded = _CODE_WORDS & set(named) and (
        named[-1] in _CODE_WORDS | ID_WORDS | _CODE_ENDINGS or named[-1].isdigit()
    )
    if coded and values.fit(type="string"):
        if values.any("contains(text, 'E+')"):
            return Guess({"type": "string"}, ["a spreadsheet has rounded codes, as in 4E+12"])
        return Guess({"type": "string"})
    if named[-1] in TIME_WORDS or named[0] in TIME_WORDS:
        for spelling, unit in _EPOCHS.items():
            settings = {"type": "timestamp", "formats": [spelling]}
            outside = f"try_cast(number AS DOUBLE) / {unit} NOT BETWEEN 6e8 AND 4e9"
            if not values.any(outside) and values.fit(**settings):
                return Guess(settings)
    written_whole = not values.any("regexp_matches(number, '[.eE]')")
    if (written_whole or named[-1] in ID_WORDS) and values.fit(type="integer"):
        return Guess({"type": "integer"})
    digits = r"strlen(trim(regexp_replace(number, '[eE].*|\D', '', 'g'), '0'))"
    if written_whole or values.any(f"{digits} > 17"):
        decimals = r"max(strlen(regexp_extract(number, '\.(\d*)', 1)))"
        scale = sql.scalar(values.db, f"SELECT {decimals} FROM {values.relation}")
        if scale <= 38 and values.fit(type="decimal", scale=scale):
            return Guess({"type": "decimal", "precision": 38, "scale": scale})
        if values.fit(type="string"):
            return Guess({"type": "string"}, ["too many digits for a number"])
    return Guess({"type": "number"})


def guess_time(values: Values) -> Guess | None:
    """Return a date or timestamp type that reads every value, or None if there is none.

    If the order of day, month and year is in doubt, it returns `string`, with a note that asks.
    """
    plain: list[dict[str, Any]] = [
        {"type": "timestamp"},
        {"type": "timestamp", "formats": ["iso_ns"]},
    ]
    if not values.any("contains(text, ':')"):
        plain.insert(0, {"type": "date"})
    for settings in plain:
        if values.fit(**settings):
            return Guess(settings)
    timed = values.any("contains(text, ':')")
    base = {"type": "timestamp", "timezone": "UTC"} if timed else {"type": "date"}
    formats = (
        ["iso_ns"] if timed and values.any(r"regexp_matches(text, ':\d\d\.\d{6}0*[1-9]')") else []
    )
    covers = [
        cover
        for order in ("%m", "%d")
        if (cover := _cover(values, base, formats, order)) is not None
    ]
    if not covers:
        return None
    if short := re.fullmatch(r"%[dm](.)%[dm].%y(.*)", "|".join(covers[0])):
        year_first = ["%y{0}%m{0}%d{1}".format(*short.groups())]
        # With other marks than dashes that is rare: the last part must vary as days do.
        parts = [re.findall(r"\d+", text) for text in values.texts(200)]
        starts, ends = ({numbers[i] for numbers in parts if numbers[2:]} for i in (0, 2))
        likely = short[1] == "-" or len(starts) <= 2 < len(ends)
        if likely and not covers[0][1:] and values.fit(**base, formats=year_first):
            covers = [*covers[: 1 + (covers[0] != covers[-1])], year_first]
    if set(covers[0]) != set(covers[-1]):
        options = " or ".join(f"`formats: {cover}`" for cover in covers)
        return Guess(
            {"type": "string"},
            [f"which of day, month and year is first? Set `type: {base['type']}` with {options}"],
        )
    settings = base | ({"formats": covers[0]} if covers[0] else {})
    in_utc = bool(covers[0]) and all(spelling.endswith(("GMT", "Z")) for spelling in covers[0])
    if timed and values.fit(type="timestamp", formats=covers[0]):
        return Guess({"type": "timestamp", "formats": covers[0]})
    if timed and not in_utc:
        return Guess(settings, ["the samples have no offset: set the real zone"])
    return Guess(settings)


def _cover(
    values: Values, base: dict[str, Any], formats: list[str], first: str
) -> list[str] | None:
    """Find formats that together read every value, with `first` (day or month) always first."""
    formats = list(formats)
    rival = "%d" if first == "%m" else "%m"
    allowed = [s for s in SPELLINGS if not re.match(f"{rival}[/-]%[dm]", s)]
    while len(formats) <= 4:
        unread = values.without(**base, formats=formats)
        if unread.few():
            return formats
        years = ", ".join(f"year(try_strptime(trim($1), {sql.literal(s)}))" for s in allowed)
        tried = (
            zip(allowed, sql.rows(values.db, f"SELECT {years}", [text])[0], strict=True)
            for text in unread.texts(1 + min(values.spare, 4))
        )
        spelling = next((s for read in tried for s, year in read if year and year >= 1000), None)
        if spelling is None or spelling in formats:
            return None
        formats.append(spelling)
    return None


def guess_from_texts(name: str, cells: dict[str, Kind]) -> Guess:
    """Guess the type of a few values at hand. `cells` maps each text to the kind it came as."""
    with sql.scratch() as db:
        db.execute(
            """CREATE TEMP TABLE seen AS
            SELECT unnest(?::VARCHAR[]) AS text, unnest(?::UTINYINT[]) AS kind, text AS number""",
            [list(cells), [int(kind) for kind in cells.values()]],
        )
        return guess_type(name, Values(db, "seen")) if cells else Guess({"type": "string"})
