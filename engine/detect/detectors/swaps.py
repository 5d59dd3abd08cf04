"""Two fields that hold each other's values."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from driftdesk.engine.detect.arrays import share
from driftdesk.engine.detect.case import Case
from driftdesk.engine.detect.encode import encode
from driftdesk.engine.detect.frame import Field
from driftdesk.engine.detect.likeness import by_chance, unlike
from driftdesk.engine.fixes import Fix, Repair
from driftdesk.engine.read.records import Kind
from driftdesk.engine.report import Finding

_MOST_SUSPECTS = 12


def detect(case: Case) -> Iterator[Finding]:
    fields = [
        field
        for field in case.unexplained()
        if not field.per_batch and np.count_nonzero(field.now.kinds >= Kind.TEXT) >= 8
    ]
    for pairs in (_by_content, _by_relation):
        for one, other in pairs(case, fields):
            if not {one.name, other.name} & case.explained:
                first, second = sorted([one.name, other.name], key=[*case.contract.fields].index)
                yield case.finding(
                    "swapped_fields",
                    "critical",
                    [first, second],
                    f"{first} and {second} have changed places: each holds the other's values.",
                    rows=np.ones(len(case.batch.sample), bool),
                    expected=f"{first}, {second}",
                    observed=f"{second}, {first}",
                    action="Swap them back, and replay.",
                    fix=Fix(repairs=[Repair(op="swap", field=first, argument=second)]),
                )


def _gap(case: Case, source: Field, target: Field) -> float:
    """How unlike the target's history the source's content is."""
    cells = source.now
    if source.family != target.family:
        cells = encode(case.batch.sample.columns[source.name], target.family)
    gap = unlike(cells, target)
    return 1 if gap is None else gap


def _by_content(case: Case, fields: list[Field]) -> Iterator[tuple[Field, Field]]:
    gaps = {field: unlike(field.now, field) or 0 for field in fields}
    suspects = [field for field in fields if gaps[field] >= 0.25 + by_chance(field.now)]
    for one, other in combinations(sorted(suspects, key=lambda f: -gaps[f])[:_MOST_SUSPECTS], 2):
        if all(
            _gap(case, source, target) <= min(gaps[source] / 2, 0.3 + by_chance(source.now))
            for source, target in ((one, other), (other, one))
        ):
            yield one, other


def _by_relation(case: Case, fields: list[Field]) -> Iterator[tuple[Field, Field]]:
    """Fields that look alike still differ row by row: one now has what is expected of the other."""
    past, now = case.frame.past, case.frame.now
    for field in fields:
        relation = case.relations.of(field, case.explained)
        if relation is None or relation.agreement < 0.4:
            continue
        rows = ~np.isnan(relation.expected[now])
        if rows.sum() < 20 or share(relation.agrees[now][rows]) > relation.agreement / 2:
            continue
        for other in fields:
            if other is field or other.family != field.family:
                continue
            matches = other.values == relation.expected
            moved = share(matches[now][rows]) >= 0.6 * relation.agreement
            was_apart = share(matches[past][relation.known[past]]) <= relation.agreement / 2
            if moved and was_apart and _gap(case, field, other) <= 0.5:
                yield field, other
