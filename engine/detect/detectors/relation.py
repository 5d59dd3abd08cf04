"""Values that are plausible one by one, but no longer go with the rest of their row."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.arrays import commonest, quantiles, share, thinned
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.relations import Relation
from driftdesk.engine.detect.stats.segments import Rise
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding

_COVERED_ROWS = 0.5
"""A relation is firm only if it predicts this share of the earlier rows."""
_STILL_KEPT = 0.5
"""A loose relation is broken if the rows that keep it fall to this share of the usual."""


@dataclass(frozen=True)
class _Broken:
    target: str
    predictor: str
    entity: str
    """The predictor, with any further fields that name an entity together with it."""
    rise: Rise


def of_labels(context: DetectionContext) -> Iterator[Finding]:
    """Find labels that no longer fit their rows. The tests of numbers rest on labels."""
    numbers = {field.name for field in context.unexplained("number")}
    yield from _detect(context, context.comparable("text", "code"), numbers)


def of_any(context: DetectionContext) -> Iterator[Finding]:
    yield from _detect(context, context.comparable("number", "text", "code"), set())


def _detect(
    context: DetectionContext, fields: Iterator[Field], unused: set[str]
) -> Iterator[Finding]:
    without = {*context.explained, *unused}
    broken = [
        _Broken(field.name, relation.predictor.members[0], relation.predictor.name, rise)
        for field in fields
        if (
            relation := context.relations.of(field, without) or _fixed_rate(context, field, without)
        )
        and (rise := _strays(context, relation))
    ]
    while broken:
        # One bad field breaks its relations in both directions, so it is the one most involved.
        involved = Counter(name for link in broken for name in (link.target, link.predictor))
        culprit = max(involved, key=lambda n: (involved[n], context.frame.fields[n].measure))
        own = [link for link in broken if culprit in (link.target, link.predictor)]
        broken = [link for link in broken if link not in own and link.target != own[0].target]
        first = max(own, key=lambda link: (link.target == culprit, link.rise.excess.deviations))
        other = first.predictor if first.target == culprit else first.target
        cause = catalogue.relations.unusual_for_entity(
            culprit, other, first.target, first.entity, context.extent(first.rise)
        )
        yield context.finding(cause, "broken_relation", "warn", [culprit, other], rise=first.rise)


def _fixed_rate(context: DetectionContext, field: Field, without: set[str]) -> Relation | None:
    """Return the field's relation to an amount that it is a fixed share of, as a tax is."""
    relation = context.relations.in_row(field, without)
    return relation if relation and relation.agreement >= thresholds.MOST else None


def _order_kept(relation: Relation, rows: slice) -> float:
    """Return the rank correlation of these rows' values with what is expected of them."""
    known = relation.known[rows]
    if np.count_nonzero(known) < thresholds.FEWEST_ROWS:
        return 1
    pair = (values[rows][known] for values in (relation.target.values, relation.expected))
    ranks = [np.searchsorted(np.sort(values), values) for values in pair]
    return float(np.asarray(np.corrcoef(ranks))[0, 1])


def _strays(context: DetectionContext, relation: Relation) -> Rise | None:
    field = relation.target
    exact = field.family != "number" or relation.agreement >= thresholds.SUBSTANTIAL
    if field.family == "number" and np.ptp(field.current) == 0:
        return None  # One value throughout says nothing about which rows it belongs in.
    # A row that is like its entity's last ones follows a change which has been accepted.
    either = np.array([relation.expected, relation.latest])
    if field.family != "number":
        # A value never seen before is a new one or a misspelt one, not another row's.
        hit = (field.values != either).all(0) & ~field.novel
    elif exact:
        hit = ~(np.abs(field.values - either) <= thresholds.SAME_AMOUNT * np.abs(either)).any(0)
    else:
        if _order_kept(relation, context.now) >= thresholds.PROPORTIONAL:
            return None  # All have moved together, as on a holiday.
        gaps = np.abs(np.arcsinh(field.values * 10) - np.arcsinh(either * 10))
        if len(usual := thinned(gaps[0, context.past])) < thresholds.USUAL_VALUES:
            return None
        hit = np.fmin(*gaps) > 2 * float(quantiles(usual, thresholds.DOMINANT))
    strays = field.now.values[(hit & relation.known)[context.now]]
    if len(strays) < thresholds.FEWEST_ROWS:
        return None
    if np.ptp(relation.expected[context.now][relation.known[context.now]]) == 0:
        return None  # Where all were alike, as on a dry day, none has another's value.
    if field.family == "number" and commonest(strays)[1] > thresholds.MOST * len(strays):
        return None  # One rate has taken over, as a surcharge does at rush hour.
    # Prices and timetables do get revised. Only a firm relation may break in just a part.
    past = context.past
    covers = share(relation.known[past], field.filled[past]) >= _COVERED_ROWS
    if exact and covers and share(hit[past], relation.known[past]) <= thresholds.FIRM:
        return context.scanner.rise(
            hit,
            relation.known,
            thresholds.BROKEN_RELATION,
            inside=thresholds.EXPLAINED,
            of=field.name,
        )
    if context.resized:
        return None  # Other entities than usual came, and those may always have strayed more.
    rise = context.scanner.rise(hit, relation.known, thresholds.LOOSE_RELATION, of=field.name)
    if rise and not exact and _order_kept(relation, past) >= thresholds.PROPORTIONAL:
        # Shuffled amounts often fall near their own by chance, but they have lost their order.
        return rise if _order_kept(relation, context.now) < thresholds.SUBSTANTIAL else None
    return rise if rise and 1 - rise.excess.share <= _STILL_KEPT * (1 - rise.excess.usual) else None
