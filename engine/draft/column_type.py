"""A sample column's type as people write it: with number formats, codes and a few bad cells."""

import re
from dataclasses import dataclass, replace
from datetime import date
from itertools import cycle
from typing import Any

from driftdesk.engine.contract.model import NUMERIC
from driftdesk.engine.draft import numbers
from driftdesk.engine.draft.types import (
    SPELLINGS,
    TIME_WORDS,
    Guess,
    Values,
    guess_time,
    guess_type,
    quoting,
    words,
)
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import counted, percent, quoted
from driftdesk.engine.read.header import cell_type
from driftdesk.engine.read.records import Kind
from driftdesk.engine.system import sql

MOST_BAD = 0.05
"""The share of a column's cells that may be bad while it keeps its type."""
_ERROR = r"regexp_full_match(text, '#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!)')"
_ACCOUNTING_ZERO = r"regexp_full_match(text, '\s*([$€£¥]\s*-|-\s*[$€£¥])\s*')"
_DATED = re.compile(
    r"\s*(?:[^\W\d]{2,}[.,]? ){0,2}"  # A weekday or a month can come first.
    r"(?:\d\d?(?:[-/]|\. ?)\d\d?(?:[-/]|\. ?)\d{4}|\d\d?([-/])\d\d?\1\d\d|\d\d\.\d\d\.\d\d"
    r"|(?:19|20)\d\d\D ?\d\d?\D ?\d\d?"
    r"|\d\d?\w{0,2}\.?[ -](?:de )?[^\W\d]{3,}[.,]?[ -](?:de )?\d{2,4}"
    r"|(?<=[^\d,] )\d\d?\w{0,2},? (?:[\d:]{8} (?:\w+ )?)?\d{4}|/Date\(\d+)(?:\D.{0,40})?"
)
_QUALIFIED = re.compile(
    r"\s*(?:[<>≤≥~] ?)?[-\u2013]?\d[\d.,]*"
    r"(?: ?(?:[CD][Rr]|[kKMB*]+|k?g|[cmk]m|ml|lbs?|°[CF]?)| \(?[A-Za-z]{1,2}\)?)?\s*"
)
"""A number with a bound, a side of the ledger or a footnote: `<0.05`, `12.00 Dr`, `4.1 p`."""
_WRITTEN = f"kind IN ({Kind.TEXT}, {Kind.STRING})"
_UNTYPED = ("string", "json")
_BIRTH_WORDS = {"birth", "born", "dob", "birthday", "birthdate", "geburtsdatum"}
_FUTURE_WORDS = {"expires", "expiry", "expiration", "due", "until", "maturity", "deadline", "end"}


@dataclass(frozen=True)
class Traits:
    """What the files as a whole show about their numbers."""

    decimal: str | None
    comma_delimited: bool
    files: int
    from_workbook: bool
    has_floats: bool
    """Whether the format itself declares a column to be a float."""


def guess_column(name: str, values: Values, traits: Traits) -> Guess:
    """Guess a column's type and settings, allowing for a few bad cells, which it notes."""
    dashes = values.where(_ACCOUNTING_ZERO).texts(5)
    without_dashes = values.where(f"NOT {_ACCOUNTING_ZERO}")
    if without_dashes.any("true"):
        values = without_dashes
    sound = values.where(f"NOT {_ERROR}")
    if traits.from_workbook and not values.any("NOT prefix(text, '=')"):
        advice = "ask for their values or save the file in Excel, and then check this type"
        return Guess({"type": "number"}, [f"formulas that were never calculated: {advice}"])
    if not sound.any("true"):
        sound = values
    try:
        guess, fitting = _best_type(name, sound, traits)
    except numbers.AmbiguousMark as doubt:
        return Guess({"type": "string"}, [doubt.args[0]])
    if guess.settings["type"] in _UNTYPED and fitting is sound:
        return guess if guess.notes or _is_code(name) else replace(guess, notes=_near_miss(sound))
    if bad := values.rows() - fitting.rows():
        unfit = values.where(f"text NOT IN (SELECT text FROM {fitting.relation})")
        texts = unfit.texts(4)
        if _in_every_file(unfit, traits.files):
            rest = f"; the rest fit {guess.settings['type']}"
            why = sentence("kept as text: every sample has ", quoting(texts, 3), rest)
            return Guess({"type": "string"}, [why])
        cells = counted(bad, "bad cell")
        guess.notes.append(sentence(f"{cells}, to be quarantined: ", quoting(texts, 3)))
    if dashes and guess.settings["type"] in NUMERIC:
        guess.settings["map"] = dict.fromkeys(dashes, "0")
        guess.notes.append(f"{quoted(dashes[:1])} is read as 0")
    return _with_pivot(name, guess)


def _in_every_file(unfit: Values, files: int) -> bool:
    """Say whether the same few unfit values, such as a bare year, come in every sample."""
    standing = f"kind = {Kind.TEXT} AND rows = files AND files >= {max(files, 3)}"
    return not unfit.any(f"NOT ({standing} AND regexp_matches(text, '\\d\\d'))")


def _best_type(name: str, values: Values, traits: Traits) -> tuple[Guess, Values]:
    """Return the type that fits the column best, and the values that fit it."""
    plain = guess_type(name, values)
    texts = values.where(_WRITTEN).texts(2000)
    doubtful = traits.decimal != "." and numbers.may_be_thousands(
        texts, traits.comma_delimited and not traits.decimal
    )
    if plain.settings["type"] not in _UNTYPED and not (
        doubtful and not values.any(f"kind <> {Kind.TEXT}")
    ):
        return _refined(name, values, plain, {}, traits), values
    if plain.settings["type"] == "string" and (plain.notes or _is_code(name)):
        return plain, values
    form = numbers.number_format(texts, traits.decimal, traits.comma_delimited) if texts else {}
    # In JSON, a string of plain digits was sent as a string on purpose.
    if form == {"decimal": "."} and not values.any("number IS NULL"):
        form = form if numbers.named_as_money(name) and values.any(f"kind = {Kind.STRING}") else {}
    spare = max(int(values.rows() * MOST_BAD), int(values.rows() >= 10))
    readings: list[tuple[dict[str, Any], Values]] = []
    if form:
        readings.append((form, values.read_as(form)))
    if not doubtful:
        readings.append(({}, values))
    for number_format, read in sorted(
        readings, key=lambda r: (r[1].without(type="number").rows(), len(r[0]))
    ):
        bad = read.without(type="number")
        if bad.rows() <= spare and not _look_like_codes(bad, read):
            good = read.fitting(type="number")
            return _refined(name, good, guess_type(name, good), number_format, traits), good
    for kind in ("boolean", "string") if plain.settings["type"] == "json" else ("boolean",):
        if values.without(type=kind).rows() <= spare and not values.any(
            f"kind IN ({Kind.LIST}, {Kind.OBJECT})"
        ):
            good = values.fitting(type=kind)
            return guess_type(name, good), good
    dated = values.where(r"regexp_matches(text, '\d.*\d.*\d')")
    if (left := spare - values.rows() + dated.rows()) >= 0 and spare:
        tries = (guess_time(replace(dated, spare=allowed)) for allowed in dict.fromkeys([0, left]))
        if time := next(filter(None, tries), None):
            typed = time.settings["type"] != "string"
            return time, values.fitting(**time.settings) if typed else values
    return plain, values


def _is_code(name: str) -> bool:
    named = words(name)
    return bool({named[0], named[-1]} & numbers.CODE_WORDS) and not numbers.named_as_money(name)


def _look_like_codes(bad: Values, values: Values) -> bool:
    """Say whether bad cells such as `C536379` or `007` show that the numbers are codes too."""
    if bad.any(r"regexp_full_match(text, '0\d+(\.\d+)?')"):
        return True
    coded = bad.where(r"regexp_full_match(text, '[A-Z]{1,4}-?\d{2,}|\d{2,}-?[A-Za-z]{1,2}')")
    return len(coded.texts(2)) > 1 and not values.any(r"regexp_matches(number, '\d\.\d')")


def _refined(
    name: str, values: Values, guess: Guess, form: dict[str, Any], traits: Traits
) -> Guess:
    """Refine a numeric guess into a code, a compact date or money, and add its number format."""
    if guess.settings["type"] not in ("integer", "number", "decimal"):
        return guess
    as_text = not form and not values.any(f"kind <> {Kind.TEXT}")
    if as_text and (why := numbers.why_code(name, values)):
        return Guess({"type": "string"}, [f"kept as text: {why}"])
    if not form and {*TIME_WORDS, "day", "dt", "datum", "fecha"} & set(words(name)):
        compact = {"type": "date", "formats": ["%Y%m%d"]}
        all_compact = not values.any(r"NOT regexp_full_match(text, '(19|20|99)\d{6}')")
        if all_compact and values.fit(**compact):
            return Guess(compact)
        if not values.any("try_cast(number AS DOUBLE) NOT BETWEEN 30000 AND 60000"):
            guess.notes.append("these may be a spreadsheet's day numbers: export them as dates")
    if form or not traits.has_floats:
        guess = numbers.as_money(name, values, guess, form)
    if form:
        guess.settings["number_format"] = form
    if form.get("symbol") == "%":
        guess.settings["unit"] = "percent"
    if form and (example := values.where("text <> number").example()):
        text, number = map(_with_other_digits, example)
        guess.notes.append(f"{quoted([text])} is read as {number} (number_format)")
    return guess


def _with_other_digits(text: str) -> str:
    """Replace the digits of an example. A draft goes into git, so it must not show real amounts."""
    digits = cycle("123456789")
    return re.sub(r"\d", lambda _: next(digits), text)


def _with_pivot(name: str, guess: Guess) -> Guess:
    """Add a `year_pivot` if a format has two-digit years, chosen by the field's name."""
    if any("%y" in spelling for spelling in guess.settings.get("formats", ())):
        named = set(words(name))
        ahead = 0 if named & _BIRTH_WORDS else 50 if named & _FUTURE_WORDS else 10
        last = date.today().year + ahead
        guess.settings["year_pivot"] = last - 99
        guess.notes.append(f"two-digit years are read as {last - 99} to {last} (year_pivot)")
    return guess


def _near_miss(values: Values) -> list[str]:
    """Return a note on why a column that mostly looks like numbers or times stays text."""
    texts = values.texts(200)
    dates = [text for text in texts if _DATED.fullmatch(text)]
    if len(dates) * 2 > len(texts):
        return [_unread_times(values)]
    numeric = sum(cell_type(text) == "number" or bool(_QUALIFIED.fullmatch(text)) for text in texts)
    if numeric * 2 <= len(texts):
        return []
    if not values.any(f"kind <> {Kind.STRING}"):
        if values.read_as({"decimal": "."}).fit(type="number"):
            return ["numbers sent as strings: to read them, set a type and `number_format: {}`"]
        return []
    bad = values.without(type="number")
    unread = bad.texts(2)
    if not unread:
        return []
    if not bad.any(r"NOT regexp_full_match(text, '0\d+')"):
        return ["kept as text: a number would lose the leading zeros"]
    share = percent(bad.rows() / values.rows())
    opening = f"looks like numbers, but {share} are not plain, such as "
    advice = ": set its type, with `number_format` or `null_tokens`"
    return [sentence(opening, quoting(unread), advice)]


def _unread_times(values: Values) -> str:
    """Say which value keeps a column of times from being read as such."""
    others = values.without(type="timestamp", timezone="UTC").without(type="date")
    unread = others.where(f"try_strptime(trim(text), [{sql.literals(SPELLINGS)}]) IS NULL").texts(1)
    if not unread:
        return "looks like times, in formats that do not go together: set its type with `formats`"
    how = "`formats`"
    if re.search(r"\d( [AP]M)? (?![AP]M)[A-Z]{2,5}$", unread[0]):
        how = "a `timezone`, and `formats` that spell out each zone name"
    elif _DATED.fullmatch(unread[0]) and re.match(r"[\d\W]*(?!Date)\b[^\W\dTZ]{3}", unread[0]):
        how = "`formats` and `month_names`"
    opening = "looks like times, but no known format reads "
    return sentence(opening, quoting(unread), f": set its type with {how}")
