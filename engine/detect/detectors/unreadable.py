"""Values that no longer fit their type because they are written another way."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.contract.model import NUMERIC, TEMPORAL
from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext, datum
from driftdesk.engine.detect.detectors.clock import on_time
from driftdesk.engine.detect.stats.arrays import share
from driftdesk.engine.detect.stats.encode import LOCAL_TIME, Trait
from driftdesk.engine.draft.types import Guess, guess_from_texts
from driftdesk.engine.gate import casts
from driftdesk.engine.model.fixes import (
    AllowFormat,
    AllowNullToken,
    Edit,
    Fix,
    MapValue,
    Repair,
    SetOption,
)
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import listed, percent
from driftdesk.engine.read.records import Kind
from driftdesk.engine.system import sql

_NULL_WORDS = {"null", "none", "nil", "na", "n/a", "#n/a", "nan", "nat", "\\n", "-", "--", "?", ""}
_TRUTHS = dict.fromkeys(("1", "t", "y", "yes", "on"), "true") | dict.fromkeys(
    ("0", "f", "n", "no", "off"), "false"
)
_NUMBER_STYLES: tuple[tuple[str, str, dict[str, str]], ...] = (
    (r"\d{1,3}(,\d{3})+(\.\d+)?", "commas between thousands", {"thousands": ","}),
    (r"\d*,\d+", "a decimal comma", {"decimal": ","}),
    (r"\d{1,3}(\.\d{3})*(,\d+)?", "a decimal comma", {"decimal": ",", "thousands": "."}),
    (r"\d{1,3}(\s\d{3})+(\.\d+)?", "spaces between thousands", {"thousands": " "}),
    (r"\d{1,3}(\s\d{3})*(,\d+)?", "a decimal comma", {"decimal": ",", "thousands": " "}),
    (r"\d{1,3}('\d{3})+(\.\d+)?", "apostrophes between thousands", {"thousands": "'"}),
)
_MOST_TEXTS = 2000


@dataclass(frozen=True)
class _Cause:
    kind: str
    change: str
    action: str
    edits: list[Edit]
    repair: Repair | None = None


_Reader = Callable[[DetectionContext, str, list[str]], _Cause | None]


def spellings(context: DetectionContext) -> Iterator[Finding]:
    """Spellings that hide the value, so that no later detector could test the field."""
    yield from _explain(context, (_null_token, _truth, _number_style, _time_format))


def types(context: DetectionContext) -> Iterator[Finding]:
    """What is left once a unit change or a shifted clock has been ruled out."""
    yield from _explain(context, (_dropped_offset, _raw_type))


def _explain(context: DetectionContext, readers: tuple[_Reader, ...]) -> Iterator[Finding]:
    causes: dict[str, list[tuple[str, _Cause]]] = {}
    for field in context.unexplained():
        if not context.batch.profile.fields[field.name].invalid:
            continue
        counts = Counter(context.texts(field.name, context.refused_rows(field.name)))
        texts = [text for text, _ in counts.most_common(_MOST_TEXTS)]
        if texts and (
            cause := next(filter(None, (r(context, field.name, texts) for r in readers)), None)
        ):
            causes.setdefault(cause.change, []).append((field.name, cause))
    for same in causes.values():
        names, (name, cause) = [name for name, _ in same], same[0]
        rows = np.any([context.refused_rows(each) for each in names], axis=0)
        edits = list({edit.describe(): edit for _, each in same for edit in each.edits}.values())
        repairs = [each.repair for _, each in same if each.repair]
        seen = datum(name, list(dict.fromkeys(context.texts(name, context.refused_rows(name))))[:2])
        what = f"{listed(names)} now {'has' if len(names) == 1 else 'have'} {cause.change}"
        yield context.finding(
            cause.kind,
            "warn",
            names,
            sentence(f"{what} in {percent(share(rows))} of rows: ", seen, "."),
            rows=rows,
            expected=casts.expectation(context.contract.fields[name]),
            observed=sentence(seen),
            action=cause.action,
            fix=Fix(edits=edits, repairs=repairs) if edits or repairs else None,
        )


def _null_token(context: DetectionContext, name: str, texts: list[str]) -> _Cause | None:
    if not all(text.strip().casefold() in _NULL_WORDS for text in texts):
        return None
    edits: list[Edit] = [AllowNullToken(field=name, token=text) for text in texts]
    return _Cause("format_change", "a new word for null", "Read it as null, and replay.", edits)


def _truth(context: DetectionContext, name: str, texts: list[str]) -> _Cause | None:
    meanings = {text: _TRUTHS.get(text.strip().casefold(), "") for text in texts}
    if context.contract.fields[name].type != "boolean" or not all(meanings.values()):
        return None
    edits: list[Edit] = [MapValue(field=name, value=text, to=to) for text, to in meanings.items()]
    action = "Map them onto true and false, and replay."
    return _Cause("respelled_value", "other words for true and false", action, edits)


def _number_style(context: DetectionContext, name: str, texts: list[str]) -> _Cause | None:
    if context.contract.fields[name].type not in NUMERIC or context.batch.layout.format != "csv":
        return None
    for pattern, change, options in _NUMBER_STYLES:
        if any(re.search(r"[,'\s]", text.strip()) for text in texts) and all(
            re.fullmatch(rf"[+-]?{pattern}", text.strip()) for text in texts
        ):
            edits: list[Edit] = [SetOption(setting=f"csv.{k}", value=v) for k, v in options.items()]
            return _Cause("format_change", change, "Declare it in the contract, and replay.", edits)
    return _dotted_thousands(context, name, texts)


def _dotted_thousands(context: DetectionContext, name: str, texts: list[str]) -> _Cause | None:
    """`2.879` beside plain whole numbers. In another unit, those would have fractions too."""
    grouped = all(re.fullmatch(r"[+-]?[1-9]\d{0,2}(\.\d{3})+", text.strip()) for text in texts)
    whole = context.contract.fields[name].type == "integer"
    if not (
        grouped
        and whole
        and context.batch.profile.fields[name].typed
        and len(texts) >= thresholds.FEWEST_ROWS
    ):
        return None
    action = "Set csv.thousands to '.' and csv.decimal to ',' in the contract, and replay."
    edits: list[Edit] = [
        SetOption(setting="csv.thousands", value="."),
        SetOption(setting="csv.decimal", value=","),
    ]
    if any(
        np.any(field.now.traits & Trait.POINT.value)
        for field in context.unexplained("number")
        if context.contract.fields[field.name].type != "integer"
    ):
        action = "Ask for plain numbers: csv.thousands would misread the other fields' decimals."
        edits = []
    return _Cause("format_change", "dots between thousands", action, edits)


def _time_format(context: DetectionContext, name: str, texts: list[str]) -> _Cause | None:
    spec = context.contract.fields[name]
    if spec.type not in TEMPORAL or any(re.match(LOCAL_TIME, text) for text in texts):
        return None
    guess = guess_from_texts("time", dict.fromkeys(texts, Kind.TEXT))
    if guess.notes and guess.settings["type"] == "string":
        action = "Day and month cannot be told apart here. Allow the right format, and replay."
        return _Cause("format_change", "dates written another way", action, [])
    if guess.settings["type"] not in TEMPORAL or "formats" not in guess.settings:
        return None
    edits: list[Edit] = [AllowFormat(field=name, format=f) for f in guess.settings["formats"]]
    if spec.type == "timestamp" and not spec.timezone and _needs_zone(guess):
        action = f"Allow {listed(guess.settings['formats'])}, declare its timezone, and replay."
        return _Cause("format_change", "times written another way, with no offset", action, [])
    return _Cause("format_change", "dates written another way", "Allow it, and replay.", edits)


def _needs_zone(guess: Guess) -> bool:
    return "timezone" in guess.settings or guess.settings["type"] == "date"


def _dropped_offset(context: DetectionContext, name: str, texts: list[str]) -> _Cause | None:
    local = all(re.match(LOCAL_TIME, text) for text in texts)
    if context.contract.fields[name].type != "timestamp" or not local:
        return None
    edits: list[Edit] = []
    action = "Ask the producer which zone these are in, assume it, and replay."
    if on_time(context, context.frame.fields[name]):
        edits = [SetOption(field=name, setting="timezone", value="UTC")]
        action = "They keep their usual hours when read as UTC. Declare that zone, and replay."
    return _Cause("format_change", "times with no offset", action, edits)


def _raw_type(context: DetectionContext, name: str, texts: list[str]) -> _Cause | None:
    spec, rows = context.contract.fields[name], context.refused_rows(name)
    kind = Kind(int(np.bincount(context.batch.sample.columns[name].kinds[rows]).argmax()))
    if share(rows) < thresholds.STRAY or rows.sum() < thresholds.FEWEST_ROWS:
        return None
    if kind not in casts.accepted_kinds(spec):
        change = f"{kind.name.lower()} values instead of {spec.type} values"
        plain = r"-?(0|[1-9]\d{0,17})" + r"(\.\d{1,9})?" * (spec.type != "integer")
        if spec.type in NUMERIC and all(re.fullmatch(plain, text) for text in texts):
            unquoted = Repair(op="sql", field=name, argument=sql.ident(name))
            return _Cause("type_change", change, "Read them as numbers, and replay.", [], unquoted)
        return _Cause("type_change", change, "Repair them, or change the field's type.", [])
    if spec.type == "integer" and all(re.fullmatch(r"-?\d*\.\d+", text) for text in texts):
        edits: list[Edit] = [SetOption(field=name, setting="type", value="number")]
        action = "Make the field a number if its unit is the same, and replay."
        return _Cause("type_change", "fractions instead of whole numbers", action, edits)
    return None
