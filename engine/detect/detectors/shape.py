"""Fields that are gone, new, renamed, or no longer an object."""

from collections.abc import Iterator
from difflib import SequenceMatcher

import numpy as np

from driftdesk.engine.contract import paths
from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.arrays import Mask, share
from driftdesk.engine.detect.stats.encode import encode
from driftdesk.engine.detect.stats.frame import UNKNOWN, Field
from driftdesk.engine.detect.stats.likeness import by_chance, unlike
from driftdesk.engine.detect.stats.significance import excess
from driftdesk.engine.draft.types import Guess, guess_from_texts
from driftdesk.engine.gate.sample import Column
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Adopt, Alias, AllowFormat, Edit, Fix, SetOption
from driftdesk.engine.model.report import Finding
from driftdesk.engine.read.records import Kind

_MOST_NEW_FIELDS = 8
_MOST_PAIRS = 400
_SHORTEST_WORD = 3
_ONLY_CANDIDATE_MATCH = 0.5
"""With no history to compare, the only candidate's name must match this well."""


def _undeclared(context: DetectionContext) -> list[Column]:
    columns = context.batch.sample.columns
    names = [name for name in context.batch.profile.undeclared if name not in context.explained]
    return [
        columns[n] for n in names if n in columns and (columns[n].kinds >= Kind.TEXT.value).any()
    ]


def collapsed_objects(context: DetectionContext) -> Iterator[Finding]:
    rows = context.batch.profile.rows
    for violation in context.batch.violations:
        outer = violation.field or ""
        inner = [name for name in context.contract.fields if name.startswith(f"{outer}.")]
        if violation.rule == "type" and inner and outer not in context.contract.fields:
            seen = list(violation.values)[:1]
            yield catalogue.finding(
                catalogue.fields.collapsed_object(outer, inner, violation.rows / rows, seen),
                "type_change",
                "warn",
                fields=[outer],
                also=inner,
                rows=violation.rows,
                examples=violation.examples,
            )


def renames(context: DetectionContext) -> Iterator[Finding]:
    undeclared = _undeclared(context)
    pairs = [
        (_name_match(field.name, column.name), field, column)
        for field in (context.unexplained() if undeclared else ())
        if (field.now.kinds <= Kind.NULL.value).any()
        for column in undeclared
        if _takes_over(context, field, column.kinds >= Kind.TEXT.value)
    ]
    pairs = sorted(pairs, key=lambda pair: -pair[0])[:_MOST_PAIRS]
    scored = [(_fit(context, f, c, match, len(pairs) == 1), f, c) for match, f, c in pairs]
    taken: set[str] = set()
    causes: dict[tuple[str, str], list[tuple[Field, Column]]] = {}
    for fit, field, column in sorted(scored, key=lambda pair: -pair[0]):
        if fit and taken.isdisjoint(names := (field.name, column.name)):
            taken.update(names)
            # Masking follows a rename by its finding's two fields, so such a one stands alone.
            cause = names if field.name in context.sensitive else _renamed_part(*names)
            causes.setdefault(cause, []).append((field, column))
    for cause, same in causes.items():
        yield _rename(context, cause, sorted(same, key=lambda pair: pair[0].name))


def _renamed_part(old: str, new: str) -> tuple[str, str]:
    """Drop the keys that both paths end in, since a renamed object keeps its fields."""
    before, after = paths.split(old), paths.split(new)
    while min(len(before), len(after)) > 1 and before[-1] == after[-1]:
        before, after = before[:-1], after[:-1]
    return paths.join(before), paths.join(after)


def _rename(
    context: DetectionContext, cause: tuple[str, str], pairs: list[tuple[Field, Column]]
) -> Finding:
    (field, column), several = pairs[0], len(pairs) > 1
    old, new = cause if several else (field.name, column.name)
    rows = column.kinds >= Kind.TEXT.value
    return context.finding(
        catalogue.fields.renamed(old, new, len(pairs), bool(field.now.kinds[rows].all())),
        "renamed_field",
        "critical",
        [name for before, after in pairs for name in (before.name, after.name)],
        rows=rows,
        fix=Fix(edits=[Alias(field=f.name, name=c.name) for f, c in pairs]),
    )


def _takes_over(context: DetectionContext, field: Field, rows: Mask) -> bool:
    """Tell whether the field has no value in these rows, and would usually have one."""
    lacking = field.now.kinds <= Kind.NULL.value
    if share(lacking[rows]) < thresholds.NEARLY_ALL:
        return False
    if not context.contract.fields[field.name].allows_null:
        return True
    known = field.kinds != UNKNOWN
    state = Kind.NULL if field.now.kinds[rows].any() else Kind.ABSENT
    found = excess(context.frame.count(field.kinds <= state.value), context.frame.count(known))
    return found.deviations >= thresholds.SUGGESTIVE or (
        bool(lacking.all()) and (found.usual < thresholds.TYPICAL or not found.batches)
    )


def _name_match(old: str, new: str) -> float:
    old, new = (paths.loose(paths.split(name)[-1]).replace("/", "") for name in (old, new))
    contained = min(len(old), len(new)) >= _SHORTEST_WORD and (old in new or new in old)
    ratio = SequenceMatcher(None, old, new).ratio()
    return max(ratio, thresholds.SIMILAR_NAME) if contained else ratio


def _fit(
    context: DetectionContext, field: Field, column: Column, match: float, alone: bool
) -> float:
    """Score how well the column passes for the field, by content and name. Zero is no fit."""
    cells = encode(column, field.family)
    written = cells.kinds >= Kind.TEXT.value
    if field.family == "number" and share(np.isnan(cells.values[written])) > thresholds.MINOR:
        return 0
    if (gap := unlike(cells, field)) is None:
        values = context.contract.fields[field.name].values
        listed_values = (
            values and share(np.isin(context.texts(column.name, written), values)) > thresholds.MOST
        )
        return (
            1 + match
            if listed_values or match >= (_ONLY_CANDIDATE_MATCH if alone else thresholds.TYPICAL)
            else 0
        )
    drifting = field.calendar or (field.family == "number" and not field.measure)
    if field.family == "number" and field.wanders:  # A warm day is unlike all the cold ones before.
        low, high = field.usual[[0, -1]]
        near = np.abs(cells.values[written] - (low + high) / 2) <= high - low
        drifting |= share(near) >= thresholds.MOST
    enough = 1.0 if drifting and alone else thresholds.LIKE_IF_ONLY if alone else thresholds.LIKE
    return (
        2 - gap + match
        if match >= thresholds.SIMILAR_NAME or gap <= enough + by_chance(cells)
        else 0
    )


def missing(context: DetectionContext) -> Iterator[Finding]:
    rows, gone = context.batch.profile.rows, []
    for field in context.unexplained():
        if context.batch.profile.fields[field.name].absent < rows:
            continue
        found = context.frame.excess(field.kinds == Kind.ABSENT.value, field.kinds != UNKNOWN)
        usually_there = max(found.highest, found.usual) < thresholds.DOMINANT and (
            found.deviations >= context.budget.limit(found.batches) or found.usual == 0
        )
        if usually_there or not context.contract.fields[field.name].allows_absent:
            gone.append(field)
    if not gone:
        return
    names = [field.name for field in gone]
    used = any(len(f.usual) or not context.contract.fields[f.name].allows_absent for f in gone)
    cause = catalogue.fields.missing(names)
    yield context.finding(cause, "missing_field", "critical" if used else "info", names).but(
        rows=rows
    )


def new(context: DetectionContext) -> Iterator[Finding]:
    profile = context.batch.profile
    seen = {name for past in context.baseline.landed for name in past.profile.undeclared}
    names = [name for name in profile.undeclared if name not in seen | context.explained]
    for position, name in enumerate(names[:_MOST_NEW_FIELDS], 1):
        others = names[position:] if position == _MOST_NEW_FIELDS else []
        filled = 1 - (profile.undeclared[name].null_rate or 0)
        yield catalogue.finding(
            catalogue.fields.new(name, filled, others),
            "new_field",
            "info",
            fields=[name],
            also=others,
            rows=round(filled * profile.rows),
            fix=Fix(edits=[Adopt(field=name, settings=_guess(context, name).settings)]),
        )


def first_values(context: DetectionContext) -> Iterator[Finding]:
    """Ask for the type of each field that had no values to tell it by, and now has some."""
    for violation in context.batch.violations:
        spec = context.contract.fields.get(name := violation.field or "")
        if spec and spec.type == "unknown" and violation.rule == "type":
            guess = _guess(context, name)
            formats = guess.settings.pop("formats", ())
            edits: list[Edit] = [
                *(SetOption(field=name, setting=k, value=v) for k, v in guess.settings.items()),
                *(AllowFormat(field=name, format=spelling) for spelling in formats),
            ]
            # A guess with a note is in doubt, as between two orders of day and month.
            sure = not guess.notes and context.texts(name, context.refused_rows(name))
            yield catalogue.finding(
                catalogue.fields.first_values(name, list(violation.values)[:2]),
                "type_change",
                "warn",
                fields=[name],
                rows=violation.rows,
                examples=violation.examples,
                fix=Fix(edits=edits) if sure else None,
            )


def _guess(context: DetectionContext, name: str) -> Guess:
    cells: dict[str, Kind] = {}
    if column := context.batch.sample.columns.get(name):
        rows = column.kinds >= Kind.TEXT.value
        cells = dict(zip(context.texts(name, rows), map(Kind, column.kinds[rows]), strict=False))
    return guess_from_texts(name, cells)
