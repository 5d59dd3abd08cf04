"""Values that are plausible one by one, but no longer go with the rest of their row."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.arrays import at_shares, commonest, middle, share, thinned
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.relations import CORRELATED_ROWS, Relation, correlations
from driftdesk.engine.detect.stats.segments import Rise
from driftdesk.engine.detect.stats.significance import spread
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.sentence import sentence

_STRONG = 0.5
_FIRM = 0.015
_MOST_ORDERED = 16


@dataclass(frozen=True)
class _Broken:
    target: str
    predictor: str
    entity: str
    """The predictor, with any further fields that name an entity together with it."""
    rise: Rise


def of_labels(context: DetectionContext) -> Iterator[Finding]:
    """Labels come first, as the tests of numbers and times rest on them."""
    numbers = {field.name for field in context.unexplained("number")}
    yield from _detect(context, context.comparable("text", "code"), numbers)


def of_any(context: DetectionContext) -> Iterator[Finding]:
    yield from _detect(context, context.comparable("number", "text", "code"), set())
    yield from _uncorrelated(context)
    yield from _out_of_order(context)


def _detect(
    context: DetectionContext, fields: Iterator[Field], unused: set[str]
) -> Iterator[Finding]:
    without = context.explained | unused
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
        involved = Counter(name for each in broken for name in (each.target, each.predictor))
        culprit = max(involved, key=lambda n: (involved[n], context.frame.fields[n].measure))
        own = [each for each in broken if culprit in (each.target, each.predictor)]
        broken = [each for each in broken if each not in own and each.target != own[0].target]
        first = max(own, key=lambda each: (each.target == culprit, each.rise.excess.deviations))
        other = first.predictor if first.target == culprit else first.target
        how = f"{first.target} is unusual for its {first.entity}"
        yield context.finding(
            "broken_relation",
            "warn",
            [culprit, other],
            sentence(
                f"{culprit} no longer goes with {other}: {how}", context.extent(first.rise), "."
            ),
            rise=first.rise,
            action="Look for a bad join, or a column sorted on its own, at the producer.",
        )


def _fixed_rate(context: DetectionContext, field: Field, without: set[str]) -> Relation | None:
    """Such as a tax that is a share of the net amount."""
    relation = context.relations.in_row(field, without)
    return relation if relation and relation.agreement >= 0.8 else None


def _strays(context: DetectionContext, relation: Relation) -> Rise | None:
    field = relation.target
    exact = field.family != "number" or relation.agreement >= 0.4
    if field.family == "number" and np.ptp(field.current) == 0:
        return None  # One value throughout says nothing about which rows it belongs in.
    # A row that is like its entity's last ones follows a change which has been accepted.
    either = np.array([relation.expected, relation.latest])
    if field.family != "number":
        # A value never seen before is a new one or a misspelt one, not another row's.
        hit = (field.values != either).all(0) & ~field.novel
    elif exact:
        hit = ~(np.abs(field.values - either) <= 0.1 * np.abs(either)).any(0)
    else:
        gaps = np.abs(np.arcsinh(field.values * 10) - np.arcsinh(either * 10))
        if len(usual := thinned(gaps[0, context.past])) < 20:
            return None
        hit = np.fmin(*gaps) > 2 * float(at_shares(usual, 0.9))
    strays = field.now.values[(hit & relation.known)[context.now]]
    if len(strays) < thresholds.FEWEST_ROWS:
        return None
    if np.ptp(relation.expected[context.now][relation.known[context.now]]) == 0:
        return None  # Where all were alike, as on a dry day, none has another's value.
    if field.family == "number" and commonest(strays)[1] > 0.8 * len(strays):
        return None  # One rate has taken over, as a surcharge does at rush hour.
    # Prices and timetables do get revised. Only a firm relation may break in just a part.
    past = context.past
    covers = share(relation.known[past], field.filled[past]) >= 0.5
    if exact and covers and share(hit[past], relation.known[past]) <= _FIRM:
        return context.scanner.rise(hit, relation.known, 0.1, inside=0.6, of=field.name)
    if context.resized:
        return None  # Other entities than usual came, and those may always have strayed more.
    rise = context.scanner.rise(hit, relation.known, 0.25)
    return rise if rise and 1 - rise.excess.share <= 0.5 * (1 - rise.excess.usual) else None


def _out_of_order(context: DetectionContext) -> Iterator[Finding]:
    """An amount that never passed another, as a part its total, now does."""
    fields = [f for f in context.comparable("number") if f in context.relations.amounts][
        :_MOST_ORDERED
    ]
    if len(fields) < 2 or len(context.frame.batches) < thresholds.LEARNING_BATCHES:
        return
    last = slice(max(context.past.stop - CORRELATED_ROWS, 0), context.past.stop)
    before, now = (np.abs([f.values[part] for f in fields]) for part in (last, context.now))
    now = now[:, :: now.shape[1] // CORRELATED_ROWS + 1]
    usual, passed = ((each[:, None] > each).mean(2) for each in (before, now))
    broken = (usual <= _FIRM) & (usual.T >= 0.5) & (passed >= thresholds.BROKEN_RELATION)
    for part, total in np.argwhere(broken).tolist():
        pair = [fields[part], fields[total]]
        hit, among = (
            np.abs(pair[0].values) > np.abs(pair[1].values),
            pair[0].filled & pair[1].filled,
        )
        amounts = [context.relations.amounts.index(field) for field in pair]
        # Two unrelated levels can keep their order for weeks. A limit is one that gets reached.
        reached = share(before[part] == before[total], before[total] > 0) >= 0.005
        correlation = context.relations.usual_correlations[amounts[0], amounts[1]]
        related = correlation >= thresholds.PROPORTIONAL or (reached and correlation >= _STRONG)
        related = related and not any(field.wanders for field in pair)
        related |= usual[part, total] == 0 and passed[part, total] >= 0.9 and correlation > 0
        if not related or any(field.name in context.explained for field in pair):
            continue
        if rise := context.scanner.rise(hit, among, thresholds.BROKEN_RELATION):
            what = f"{pair[0].name} is larger than {pair[1].name}"
            yield context.finding(
                "broken_relation",
                "warn",
                [field.name for field in pair],
                sentence(what, context.extent(rise), "."),
                rise=rise,
                action="Ask the producer which of the two amounts has changed.",
            )


def _uncorrelated(context: DetectionContext) -> Iterator[Finding]:
    """Amounts that rise and fall together need no entity to predict each other."""
    frame = context.frame
    fields = [field for field in context.comparable("number") if field in context.relations.amounts]
    if len(fields) < 2 or len(frame.batches) < 3 or frame.lengths[-1] < 20:
        return
    own = [context.relations.amounts.index(field) for field in fields]
    before = context.relations.usual_correlations[np.ix_(own, own)]
    now = correlations(
        fields, slice(frame.now.start, None, frame.lengths[-1] // CORRELATED_ROWS + 1)
    )
    lost = (np.abs(before) >= _STRONG) & (now * np.sign(before) < 0.4 * np.abs(before))
    np.fill_diagonal(lost, False)
    for one in np.argsort(-lost.sum(1), kind="stable")[:3].tolist():
        other = int((lost[one] * np.abs(before[one])).argmax())
        pair = [fields[one], fields[other]]
        if not lost[one, other] or any(field.name in context.explained for field in pair):
            continue
        if any(np.ptp(field.current) == 0 or len(field.current) < 20 for field in pair):
            continue
        both = frame.count(pair[0].filled & pair[1].filled)
        spans = zip(frame.starts, frame.lengths, both, strict=True)
        parts = [slice(start, start + length) for start, length, rows in spans if rows >= 10]
        if len(parts) < 4 or both[-1] < 20:
            continue
        series = np.arctanh(0.99 * np.array([correlations(pair, part)[0, 1] for part in parts]))
        error = max(spread(series[:-1]), 1.2 / np.sqrt(min(len(f.current) for f in pair)))
        gap = min(abs(series[-1] - middle(each)) for each in (series[:-1], series[:-1][-3:]))
        if gap >= context.budget.limit(len(parts)) * error:
            lost[one] = lost[:, one] = False
            yield context.finding(
                "broken_relation",
                "warn",
                [field.name for field in pair],
                f"{pair[0].name} no longer goes with {pair[1].name}: their correlation is"
                f" {now[one, other]:.2f}, against {before[one, other]:.2f} as a rule.",
                rows=pair[0].filled[frame.now],
                expected=f"correlation {before[one, other]:.2f}",
                observed=f"correlation {now[one, other]:.2f}",
                action="Look for a bad join, or a column sorted on its own, at the producer.",
            )
