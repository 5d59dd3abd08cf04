"""How a column's numbers are written, and which numbers are money or codes."""

import re
from collections import Counter
from typing import Any

from driftdesk.engine.draft.types import ID_WORDS, Guess, Values, words
from driftdesk.engine.model.sentence import Datum, sentence
from driftdesk.engine.read.header import CURRENCY, Row, is_units
from driftdesk.engine.system import sql

CODE_WORDS = ID_WORDS | set(
    """
    code sku part version ver release icd account acct no nr
    ref reference serial model section chapter invoice ticket
    """.split()
)
_MONEY_WORDS = set(
    """
    amount amt price revenue cost total subtotal fee fees balance salary wage tax vat fare tip
    sales profit debit credit net gross payment paid charge spend income expense refund budget
    usd eur gbp chf betrag preis umsatz saldo montant prix importe precio importo bedrag
    """.split()
)
_RATIO_WORDS = {"rate", "ratio", "percent", "pct", "share", "avg", "average", "mean", "weight"}
_WRITTEN = re.compile(
    rf"\s*\(?\s*[-+\u2212]?\s*(?P<before>{CURRENCY})?\s*[-\u2212(]?"
    r"(?P<digits>[.,]?\d(?:[\d.,'\u2019\s]*\d)?)[-)]?\s*(?P<after>[^\d\s()+-]{1,6})?\s*[-)]?\s*"
)
_EITHER = r"[1-9]\d{0,2}[.,]\d{3}"
_OTHER_MARK = {".": ",", ",": "."}
_NEGATIVES = {"parentheses": r"\(.*\)", "trailing_minus": r"\d.*-", "unicode_minus": "\u2212"}


class AmbiguousMark(Exception):
    """Nothing shows whether a mark is the decimal one. The message is a note for the draft."""


def proven_decimal(db: sql.Connection, census: str) -> str | None:
    """Return the decimal mark that the samples' numbers show, if they show only one."""
    found = [
        mark
        for mark, other in _OTHER_MARK.items()
        if Values(db, census).any(
            rf"""regexp_full_match(text, '\W*(\d[\d{other}]*[{mark}](\d\d?|\d{{4,}})"""
            rf"""|(0|\d{{4,}})[{mark}]\d+)\W*')"""
        )
    ]
    return found[0] if len(found) == 1 else None


def may_be_thousands(texts: list[str], comma_delimited: bool) -> bool:
    """Say whether each point could mark thousands, as in `851`, `1.582` and `17.664`."""
    dotted = [text for text in texts if "." in text]
    if not dotted or not all(re.fullmatch(rf"\s*-?{_EITHER}\s*", text) for text in dotted):
        return False
    small = all(re.fullmatch(r"\s*-?\d{1,3}\s*", text) for text in texts if "." not in text)
    return small and (not comma_delimited or len(texts) > len(dotted) >= 5)


def number_format(texts: list[str], proven: str | None, comma_delimited: bool) -> dict[str, Any]:
    """Return the `number_format` that most of these texts are in, or an empty one if none."""
    found = [match for text in texts if (match := _WRITTEN.fullmatch(text))]
    if len(found) < 0.8 * len(texts):
        return {}
    symbols = Counter(symbol for m in found if (symbol := m["before"] or m["after"]))
    symbol = next((s for s, _ in symbols.most_common(1) if _is_symbol(s, symbols[s], found)), None)
    usual = "." if comma_delimited or symbol in ("$", "£") else None
    decimal, thousands = _marks([match["digits"] for match in found], proven, usual)
    if is_currency(symbol) and decimal and not thousands:
        thousands = _OTHER_MARK[decimal]  # Tomorrow's amounts may be larger.
    negatives = [
        name for name, shape in _NEGATIVES.items() if any(re.search(shape, m[0]) for m in found)
    ]
    form = {"decimal": decimal, "thousands": thousands, "symbol": symbol, "negatives": negatives}
    return {setting: value for setting, value in form.items() if value}


def _is_symbol(symbol: str, count: int, found: list[re.Match[str]]) -> bool:
    if is_currency(symbol) or symbol == "%":
        return True
    # `12B` is a seat and `5k` a thousand, so a unit stands apart, beside every number.
    apart = sum(match[0].rstrip().endswith(f" {symbol}") for match in found)
    return is_units(Row(0, [symbol])) and count == len(found) == apart and symbol not in "kKM"


def is_currency(symbol: str | None) -> bool:
    return bool(re.fullmatch(CURRENCY, symbol or ""))


def _marks(
    numbers: list[str], proven: str | None, usual: str | None
) -> tuple[str | None, str | None]:
    """Work out the decimal and thousands marks from the numbers that have only one reading.

    Raises AmbiguousMark if nothing decides between the two.
    """
    decimals: Counter[str] = Counter()
    groups: Counter[str] = Counter()
    either: dict[str, str] = {}
    for number in numbers:
        marks = re.findall(r"\D", re.sub(r"\s", " ", number).replace("\u2019", "'"))
        if re.fullmatch(_EITHER, number):
            either.setdefault(marks[0], number)
        elif marks:
            if marks[-1] in ".," and marks.count(marks[-1]) == 1:
                decimals[marks.pop()] += 1
            groups.update(marks[:1])
    decimal, thousands = (
        max(seen, key=seen.__getitem__, default=None) for seen in (decimals, groups)
    )
    decimal = decimal or _OTHER_MARK.get(thousands or "")
    if either and not decimal:
        decimal = proven or (usual if [*either] == [","] else None)
        if not decimal:
            mark, number = next(iter(either.items()))
            large, small = number.replace(mark, ""), number.split(mark)[0]
            question = f"is {number} about {large} or about {small}?"
            advice = (
                f' Set `type: number` with `number_format: {{thousands: "{mark}"}}`'
                f' or `{{decimal: "{mark}"}}`'
            )
            raise AmbiguousMark(sentence(Datum(field="", value=question, style="bare"), advice))
    thousands = thousands or next((mark for mark in either if mark != decimal), None)
    return decimal, None if thousands == decimal else thousands


def why_code(name: str, values: Values) -> str | None:
    """Say why texts that all read as numbers must stay text, or return None if they need not."""
    named = words(name)
    fraction = values.any(r"regexp_matches(text, '\.\d*[1-9]|[eE]')")
    numbered = len(named) > 1 and named[-1] == "number"
    if fraction and (named[-1] in CODE_WORDS or numbered):
        return "named like a code, so 1.10 is not 1.1"
    if values.any(r"regexp_full_match(text, '\d+E\d+')") and not values.any("contains(text, '.')"):
        return "codes such as 11E3 would be read as 11000"
    if not values.any(r"NOT regexp_full_match(text, '\+\d{8,15}')"):
        return "a number would lose the leading +"
    if named_as_money(name) or values.any(r"NOT regexp_full_match(text, '\d+\.\d\d?')"):
        return None
    # A program writes numbers with a fixed count of decimals or with the fewest, never both ways.
    padded, short = (
        values.where(f"regexp_matches(text, '{end}')") for end in (r"\.\d0$", r"\.\d$")
    )
    if min(padded.rows(), short.rows()) >= max(0.03 * values.rows(), 1):
        return "some end in a zero and some do not, so 1.10 may not be 1.1"
    return None


def named_as_money(name: str) -> bool:
    named = words(name)
    return bool(_MONEY_WORDS & set(named)) and not _RATIO_WORDS & set(named)


def as_money(name: str, values: Values, guess: Guess, form: dict[str, Any]) -> Guess:
    """Change the guess to a decimal if the column is money, so that its sums are exact."""
    named = words(name)
    currency = is_currency(form.get("symbol"))
    if guess.settings["type"] != "number" and not (
        currency and guess.settings["type"] == "integer"
    ):
        return guess
    cents = not values.any(r"NOT regexp_matches(number, '\.\d\d\s*$')")
    unnamed = bool(re.fullmatch(r"column_\d+", name))
    by_looks = cents and (unnamed or form) and form.get("symbol") is None
    if not (currency or by_looks or (named_as_money(name) and "symbol" not in form)):
        return guess
    # A unit price can have fractions of a cent tomorrow.
    for scale in (4,) if "price" in named and not cents else (2, 4):
        if values.fit(type="decimal", precision=18, scale=scale):
            return Guess({"type": "decimal", "precision": 18, "scale": scale}, guess.notes)
    return guess
