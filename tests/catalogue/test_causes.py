"""What holds for every cause in the catalogue. The values are made up from each one's signature."""

import re
from dataclasses import is_dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from inspect import getmembers, isfunction, signature
from types import ModuleType, NoneType, UnionType
from typing import Literal, get_args, get_origin

import numpy as np
import pytest

from driftdesk.engine.model import catalogue
from driftdesk.engine.model.catalogue import for_monitored_table
from driftdesk.engine.model.catalogue.causes import words_for
from driftdesk.engine.model.fixes import Fix, Repair
from driftdesk.engine.model.report import SENTENCES, Finding
from driftdesk.engine.model.sentence import Datum, masked
from driftdesk.engine.model.values import STORED

REPAIR = Repair(op="set", field="x", argument="secret")
SAMPLES = {
    str: "x",
    int: 3,
    float: 0.25,
    Decimal: Decimal("12.50"),
    date: date(2025, 3, 4),
    datetime: datetime(2025, 3, 4, 6, tzinfo=UTC),
    timedelta: timedelta(hours=26),
    Datum: Datum(field="x", value=["secret"]),
    Repair: REPAIR,
    Fix: Fix(repairs=[REPAIR]),
    NoneType: None,
}
BY_NAME = {
    "slot": "weekday",
    "step": 60,
    "lines": [("title", [1], 1)],
    "types": ("text", "integer"),
}
VARIANTS = range(24)
"""Enough to reach each of the longest list of choices with either value of the flags."""
NEEDS_A_LOAD = re.compile(r"\bingest|\bh[eo]ld\b|discard (it|this|the batch)\b", re.IGNORECASE)
NEEDS_QUARANTINE = re.compile("discard|corrected file", re.IGNORECASE)


def sample(kind, variant):
    origin, inner = get_origin(kind), get_args(kind)
    if kind is bool:
        return bool(variant % 2)
    if origin is Literal:
        return inner[variant // 2 % len(inner)]
    if origin is UnionType or NoneType in inner:
        return sample(inner[variant // 2 % len(inner)], variant)
    if origin is dict:
        return {sample(inner[0], variant): sample(inner[1], variant)}
    if origin in (list, tuple):
        return origin(sample(item, variant) for item in inner if item is not ...)
    if is_dataclass(kind):
        return kind(**arguments(kind, variant))
    return SAMPLES[kind]


def arguments(function, variant):
    return {
        name: BY_NAME[name] if name in BY_NAME else sample(parameter.annotation, variant)
        for name, parameter in signature(function).parameters.items()
        if name != "words"
    }


def declared(*, remarks):
    families = [getattr(catalogue, name) for name in catalogue.__all__]
    return {
        f"{family.__name__.rpartition('.')[2]}.{name}": function
        for family in families
        if isinstance(family, ModuleType)
        for name, function in getmembers(family, isfunction)
        if function.__module__ == family.__name__ and hasattr(function, "__wrapped__")
        if ("words" in signature(function).parameters) == remarks
    }


CAUSES, REMARKS = declared(remarks=False), declared(remarks=True)


def findings_of(name):
    cause = CAUSES[name]
    return [catalogue.finding(cause(**arguments(cause, n)), "kind", "warn") for n in VARIANTS]


def stored(finding):
    return Finding.model_validate_json(finding.to_ledger(), context=STORED)


def said(words):
    """Its sentences in the open, and with all data masked."""
    texts = [getattr(words, name) for name in SENTENCES]
    return [text and (str(text), masked(text, lambda field: True)) for text in texts]


@pytest.mark.parametrize("name", CAUSES)
def test_a_cause_words_the_same_after_the_ledger(name):
    for finding in findings_of(name):
        read = stored(finding)
        assert read.explanation == finding.explanation and read.explanation.cause == name
        assert said(words_for(read.explanation)) == said(read) == said(finding)
        assert "explanation" not in read.model_dump_json() + repr(read) + str(read.model_dump())
        assert "secret" not in masked(read.message, lambda field: True)


@pytest.mark.parametrize("name", CAUSES)
def test_a_cause_advises_only_what_a_monitored_table_allows(name):
    for finding in findings_of(name):
        halting = catalogue.remarks.above_halt_limit(finding, 0.05)
        for landed, rejected in ((0, 0), (5, 0), (3, 2), (0, 5)):
            worded = for_monitored_table(halting, "shop.orders", landed, rejected)
            action = worded.action or ""
            assert not NEEDS_A_LOAD.search(action) and "archive only" not in worded.message
            if landed or not rejected:
                assert not NEEDS_QUARANTINE.search(action)
                assert action.count("already landed in shop.orders") == 1
            assert worded.quarantined == rejected
            again = for_monitored_table(stored(worded), "shop.orders", landed, rejected)
            assert again.to_ledger() == worded.to_ledger()


@pytest.mark.parametrize("name", REMARKS)
def test_a_remark_is_stored_and_is_made_only_once(name):
    remark, finding = REMARKS[name], findings_of("units.flipped_sign")[0]
    once = remark(finding, **arguments(remark, 1))
    assert said(once) != said(finding) or name == "monitored.in_table"
    assert list(once.explanation.remarks) == [name]
    assert said(words_for(stored(once).explanation)) == said(once)
    assert remark(stored(once), **arguments(remark, 1)).to_ledger() == once.to_ledger()


def test_a_monitored_finding_follows_its_rows():
    finding = findings_of("violations.field_rule")[0]
    landed = for_monitored_table(finding, "orders", 3, 2)
    assert landed.action.startswith("3 of the rows have already landed in orders. Repair them,")
    assert for_monitored_table(stored(landed), "orders", 0, 2).action == finding.action


def test_a_field_named_like_advice_does_not_change_it():
    cause = catalogue.unevaluated.rule_reads_null("r", "ingested > 0", 1, 2, ["ingested"])
    worded = for_monitored_table(catalogue.finding(cause, "unevaluated", "warn"), "t", 0, 0)
    assert "Require ingested" in worded.action


def test_numpy_values_are_stored_as_plain_ones():
    cause = catalogue.levels.distinct_count("x", np.True_, np.int64(1200), np.float32(7))
    assert cause.values == {"field": "x", "more": True, "count": 1200, "usual": 7.0}
    assert [type(value) for value in cause.values.values()] == [str, bool, int, float]


def test_a_finding_with_other_words_loses_its_explanation():
    finding = findings_of("checks.orphans")[0]
    assert "secret" in finding.but(severity="info").explanation.model_dump_json()
    assert finding.but(message="***").explanation is None
