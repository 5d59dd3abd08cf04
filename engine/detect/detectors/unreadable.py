"""Values that no longer fit their type because they are written another way."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.contract.model import NUMERIC, TEMPORAL
from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.detectors.clock import on_time
from driftdesk.engine.detect.loosen import null_tokens
from driftdesk.engine.detect.stats.arrays import share
from driftdesk.engine.detect.stats.encode import LOCAL_TIME, Trait
from driftdesk.engine.draft.types import Guess, guess_from_texts
from driftdesk.engine.gate import casts
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import (
    AllowFormat,
    Edit,
    Fix,
    MapValue,
    Repair,
    SetOption,
)
from driftdesk.engine.model.report import Finding
from driftdesk.engine.read.records import Kind
from driftdesk.engine.system import sql

_NULL_WORDS = {"null", "none", "nil", "na", "n/a", "#n/a", "nan", "nat", "\\n", "-", "--", "?", ""}
_TRUTHS = dict.fromkeys(("1", "t", "y", "yes", "on"), "true") | dict.fromkeys(
    ("0", "f", "n", "no", "off"), "false"
)
_NUMBER_STYLES: "tuple[tuple[str, catalogue.spelling.Style, dict[str, str]], ...]" = (
    (r"\d{1,3}(,\d{3})+(\.\d+)?", "comma_thousands", {"thousands": ","}),
    (r"\d*,\d+", "decimal_comma", {"decimal": ","}),
    (r"\d{1,3}(\.\d{3})*(,\d+)?", "decimal_comma", {"decimal": ",", "thousands": "."}),
    (r"\d{1,3}(\s\d{3})+(\.\d+)?", "space_thousands", {"thousands": " "}),
    (r"\d{1,3}(\s\d{3})*(,\d+)?", "decimal_comma", {"decimal": ",", "thousands": " "}),
    (r"\d{1,3}('\d{3})+(\.\d+)?", "apostrophe_thousands", {"thousands": "'"}),
)
_KINDS = {"truth_words": "respelled_value", "other_type": "type_change", "fractions": "type_change"}
"""The finding for any other style is a `format_change`."""
_MOST_TEXTS = 2000


@dataclass(frozen=True)
class _Spelling:
    """How a field's unreadable values are written, and what would read them."""

    style: "catalogue.spelling.Style"
    edits: Sequence[Edit] = ()
    repair: Repair | None = None
    types: tuple[str, ...] = ()
    formats: tuple[str, ...] = ()


_Reader = Callable[[DetectionContext, str, list[str]], _Spelling | None]


def spellings(context: DetectionContext) -> Iterator[Finding]:
    """Find spellings that hide the value, so that no later detector could test the field."""
    yield from _explain(context, (_null_token, _truth, _number_style, _time_format))


def types(context: DetectionContext) -> Iterator[Finding]:
    """Find the unreadable values that no unit change or shifted clock explains."""
    yield from _explain(context, (_dropped_offset, _raw_type))


def _explain(context: DetectionContext, readers: tuple[_Reader, ...]) -> Iterator[Finding]:
    groups: dict[tuple[str, ...], dict[str, _Spelling]] = {}
    for field in context.unexplained():
        if not context.batch.profile.fields[field.name].invalid:
            continue
        counts = Counter(context.texts(field.name, context.refused_rows(field.name)))
        texts = [text for text, _ in counts.most_common(_MOST_TEXTS)]
        readings = (reader(context, field.name, texts) for reader in readers)
        if texts and (found := next(filter(None, readings), None)):
            groups.setdefault((found.style, *found.types), {})[field.name] = found
    for same_style in groups.values():
        yield _finding(context, same_style)


def _finding(context: DetectionContext, by_field: dict[str, _Spelling]) -> Finding:
    names, spellings = list(by_field), list(by_field.values())
    first, texts = spellings[0], context.texts(names[0], context.refused_rows(names[0]))
    rows = np.any([context.refused_rows(name) for name in names], axis=0)
    edits = {edit.describe(): edit for spelling in spellings for edit in spelling.edits}
    repairs = [spelling.repair for spelling in spellings if spelling.repair]
    cause = catalogue.spelling.unreadable(
        names,
        first.style,
        fixable=bool(first.edits or first.repair),
        share=share(rows),
        examples=list(dict.fromkeys(texts))[:2],
        expected=casts.expectation(context.contract.fields[names[0]]),
        types=first.types,
        formats=first.formats,
    )
    fix = Fix(edits=list(edits.values()), repairs=repairs) if edits or repairs else None
    kind = _KINDS.get(first.style, "format_change")
    return context.finding(cause, kind, "warn", names, rows=rows, fix=fix)


def _null_token(context: DetectionContext, name: str, texts: list[str]) -> _Spelling | None:
    if not all(text.strip().casefold() in _NULL_WORDS for text in texts):
        return None
    return _Spelling("null_word", null_tokens(context.contract, name, texts))


def _truth(context: DetectionContext, name: str, texts: list[str]) -> _Spelling | None:
    meanings = {text: _TRUTHS.get(text.strip().casefold(), "") for text in texts}
    if context.contract.fields[name].type != "boolean" or not all(meanings.values()):
        return None
    edits = [MapValue(field=name, value=text, to=to) for text, to in meanings.items()]
    return _Spelling("truth_words", edits)


def _number_style(context: DetectionContext, name: str, texts: list[str]) -> _Spelling | None:
    if context.contract.fields[name].type not in NUMERIC or context.batch.layout.format != "csv":
        return None
    for pattern, style, options in _NUMBER_STYLES:
        if any(re.search(r"[,'\s]", text.strip()) for text in texts) and all(
            re.fullmatch(rf"[+-]?{pattern}", text.strip()) for text in texts
        ):
            edits = [SetOption(setting=f"csv.{k}", value=v) for k, v in options.items()]
            return _Spelling(style, edits)
    return _dotted_thousands(context, name, texts)


def _dotted_thousands(context: DetectionContext, name: str, texts: list[str]) -> _Spelling | None:
    """Recognise `2.879` beside whole numbers, which another unit would give fractions."""
    grouped = all(re.fullmatch(r"[+-]?[1-9]\d{0,2}(\.\d{3})+", text.strip()) for text in texts)
    whole = context.contract.fields[name].type == "integer"
    if not (
        grouped
        and whole
        and context.batch.profile.fields[name].typed
        and len(texts) >= thresholds.FEWEST_ROWS
    ):
        return None
    edits = [
        SetOption(setting="csv.thousands", value="."),
        SetOption(setting="csv.decimal", value=","),
    ]
    if any(
        np.any(field.now.traits & Trait.POINT.value)
        for field in context.unexplained("number")
        if context.contract.fields[field.name].type != "integer"
    ):
        return _Spelling("dot_thousands")  # The setting would misread the other fields' decimals.
    return _Spelling("dot_thousands", edits)


def _time_format(context: DetectionContext, name: str, texts: list[str]) -> _Spelling | None:
    spec = context.contract.fields[name]
    lacks_zone = not spec.timezone and any(re.match(LOCAL_TIME, text) for text in texts)
    if spec.type not in TEMPORAL or lacks_zone:
        return None
    guess = guess_from_texts("time", dict.fromkeys(texts, Kind.TEXT))
    if guess.notes and guess.settings["type"] == "string":
        return _Spelling("dates")  # Day and month cannot be told apart.
    if guess.settings["type"] not in TEMPORAL or "formats" not in guess.settings:
        return None
    edits = [AllowFormat(field=name, format=f) for f in guess.settings["formats"]]
    if spec.type == "timestamp" and not spec.timezone and _needs_zone(guess):
        return _Spelling("zoneless_dates", formats=tuple(guess.settings["formats"]))
    return _Spelling("dates", edits)


def _needs_zone(guess: Guess) -> bool:
    return "timezone" in guess.settings or guess.settings["type"] == "date"


def _dropped_offset(context: DetectionContext, name: str, texts: list[str]) -> _Spelling | None:
    local = all(re.match(LOCAL_TIME, text) for text in texts)
    spec = context.contract.fields[name]
    if spec.type != "timestamp" or spec.timezone or not local:
        return None
    if on_time(context, context.frame.fields[name]):
        return _Spelling("no_offset", [SetOption(field=name, setting="timezone", value="UTC")])
    return _Spelling("no_offset")


def _raw_type(context: DetectionContext, name: str, texts: list[str]) -> _Spelling | None:
    spec, rows = context.contract.fields[name], context.refused_rows(name)
    kind = Kind(int(np.bincount(context.batch.sample.columns[name].kinds[rows]).argmax()))
    if share(rows) < thresholds.STRAY or rows.sum() < thresholds.FEWEST_ROWS:
        return None
    if kind not in casts.accepted_kinds(spec):
        types = (kind.name.lower(), spec.type)
        fraction = "" if spec.type == "integer" else r"(\.\d{1,9})?"
        plain = r"-?(0|[1-9]\d{0,17})" + fraction
        if spec.type in NUMERIC and all(re.fullmatch(plain, text) for text in texts):
            unquoted = Repair(op="sql", field=name, argument=sql.ident(name))
            return _Spelling("other_type", repair=unquoted, types=types)
        return _Spelling("other_type", types=types)
    if spec.type == "integer" and all(re.fullmatch(r"-?\d*\.\d+", text) for text in texts):
        return _Spelling("fractions", [SetOption(field=name, setting="type", value="number")])
    return None
