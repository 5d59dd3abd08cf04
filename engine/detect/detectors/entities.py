"""One of the things that a feed reports on has gone silent, or is stuck on one reading."""

from collections.abc import Iterator

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.detectors.vocabulary import absent_on_this_weekday, relabelled
from driftdesk.engine.detect.stats.arrays import (
    Floats,
    Ints,
    Mask,
    changes,
    median,
    quantiles,
    share,
)
from driftdesk.engine.detect.stats.encode import HASHED, hash_of, loose_numbers
from driftdesk.engine.detect.stats.factors import Interval
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.grid import dividing_conversion
from driftdesk.engine.detect.stats.scaling import EXACT
from driftdesk.engine.detect.stats.segments import Slice
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding

_LEAP = np.log(2)
"""The smallest move of one entity that is reported, unless it has been steady."""
_STEADY_LEAP = 0.1
"""The smallest move of a steady one."""
_STEADY = 0.03
"""A steady entity's usual move, as a share of its level."""
_OWN_MOVES = 15
"""A move of this many times an entity's usual ones need not be far beyond all others."""
_SET = 0.1
"""A field is set by someone, as a price or a gate is, if this share of its readings repeats."""


def silent(context: DetectionContext) -> Iterator[Finding]:
    """Find the entities that came in every earlier batch, and are missing from this one."""
    entity, frame = context.entity, context.frame
    if (
        not entity
        or context.contract.snapshot
        or context.resized
        or context.found("vanished_value")
    ):
        return
    whole = len(context.batch.sample) == context.batch.profile.rows
    if not whole or not context.explained.isdisjoint(entity.members):
        return
    rows, starts = entity.groups
    cells, width = (np.cumsum(starts) - 1) * len(frame.lengths), len(frame.lengths)
    counts = np.bincount(cells + frame.batch[rows], minlength=starts.sum() * width).reshape(
        -1, width
    )
    complete = np.equal(frame.lengths, [*(past.profile.rows for past in frame.batches), 0])
    usual = counts[:, complete & counts.any(0)]
    earlier = usual > 0
    if earlier.shape[1] < thresholds.ENOUGH_BATCHES:
        return
    # One that has lacked some of its rows before may lack them all.
    gone = np.flatnonzero(
        (usual.min(1) >= thresholds.ATTENDANCE * usual.max(1)) & (counts[:, -1] == 0)
    )
    for member in (frame.fields[name] for name in entity.members if len(gone)):
        day_off = [hash_of(text) for text in absent_on_this_weekday(context, member)]
        gone = gone[~np.isin(member.values[rows[starts][gone]], day_off)]
    # Good and Turing: those that missed just once say how often a first miss happens.
    lapses = np.count_nonzero(earlier[:, :-1] & ~earlier[:, 1:], axis=1)
    once = earlier[(lapses == 1) & earlier[:, : thresholds.LEARNING_BATCHES].all(1)]
    bursts = np.bincount(once.argmin(1), minlength=1)
    steady = np.count_nonzero(bursts) <= thresholds.ROSTER_LAPSES * earlier.shape[1]
    # A new timetable brings about as many as it drops.
    newcomers = np.count_nonzero((counts[:, -1] > 0) & ~counts[:, :-1].any(1))
    if len(gone):
        finding = _silent(context, entity, rows[starts][gone], earlier.shape[1])
        # Where regulars go out of season every few days, one more is worth only a note.
        unusual = steady or len(gone) > 2 * max(bursts.max(), newcomers) + 1
        yield finding if unusual else finding.but(severity="info")


def _silent(context: DetectionContext, entity: Field, rows: Ints, batches: int) -> Finding:
    """Report the silent entities. `rows` has an earlier row of each."""
    members = [context.frame.fields[name] for name in entity.members]
    # A line that has left every account is told by its own name alone.
    lost = [field for field in members if _is_lost(field, rows)]
    members = lost[:1] or members
    numbered = members[0].family != "text" or not any(
        label.isalpha() for text in _labels(members[0], rows) for label in text.split()
    )
    if len(members) == 1 and numbered:  # A name says more than a number.
        named = (
            field
            for field in context.comparable("text")
            if field.name not in context.sensitive and field is not members[0]
        )
        members += [f for f in named if _is_lost(f, rows) and all(_labels(f, rows))][:1]
    labels = [_labels(field, rows) for field in members]
    names = list(dict.fromkeys(zip(*labels, strict=True)))
    fields = [field.name for field in members]
    usual = round(np.isin(entity.values[context.past], entity.values[rows]).sum() / batches)
    one_label = len(members) == 1 and members[0].family == "text" and all(labels[0])
    lacking = dict.fromkeys(labels[0], usual / len(names))
    if one_label and (renamed := relabelled(context, members[0], lacking)):
        return renamed
    known = names if all(all(name) for name in names) else []
    return context.finding(
        catalogue.values.silent_entities(fields, known, len(rows), batches, usual),
        "vanished_value",
        "warn",
        fields,
        values=list(dict.fromkeys(labels[0]))
        if (lost or len(entity.members) == 1) and all(labels[0])
        else None,
    ).but(rows=usual)


def _is_lost(field: Field, rows: Ints) -> bool:
    return not np.isin(field.values[rows], field.current).any()


def _labels(field: Field, rows: Ints) -> list[str]:
    """Return the text of earlier rows, or an empty string for a value too rare to be kept."""
    values = field.values[rows].tolist()
    if field.family == "number":
        return [f"{value:.0f}" for value in values]
    counted_values = next((cells.counts for cells in reversed(field.parts[:-1]) if cells), {})
    known = {hash_of(text): text for text in counted_values if not text.startswith(HASHED)}
    return ["null" if np.isnan(value) else known.get(int(value), "") for value in values]


def leaps(context: DetectionContext, field: Field) -> Floats | None:
    """Return the log of each row's value over its entity's usual one, or 0 unless it leapt.

    A row has leapt if no earlier one moved nearly as far. That of an entity which has been steady
    is compared only with those of other steady ones.
    """
    entity = context.entity
    if not entity or not field.measure or not context.explained.isdisjoint(entity.members):
        return None
    relation = context.relations.between(field, entity)
    sizes = np.abs(field.usual[field.usual != 0])
    if not relation or len(relation.usual_gaps) < thresholds.HOLD_HISTORY_ROWS or not len(sizes):
        return None
    now, usual = (np.maximum(np.abs(v), sizes.min() / 2) for v in (field.values, relation.expected))
    logs = np.log(now / usual)
    past, now = context.past, context.now
    moves, owner = np.abs(logs), entity.first_rows
    known = ~np.isnan(moves[past])
    visits, changed, squares = (
        np.bincount(owner[past][known], weights, len(owner))[owner]
        for weights in (
            None,
            (field.values != relation.latest)[past][known],
            moves[past][known] ** 2,
        )
    )
    # An earlier move is measured against its entity's others, as this one is.
    visits[past], squares[past] = visits[past] - 1, squares[past] - moves[past] ** 2
    # A value that stays put is one that is set, and can be set to anything.
    steady = (squares <= visits * _STEADY**2) & (changed >= thresholds.MOST * visits)
    steady &= visits >= thresholds.LEARNING_BATCHES
    among_steady = np.max(moves[past], where=known & steady[past], initial=0)
    furthest = np.where(steady[now], among_steady, np.nanmax(moves[past]))
    leapt = moves[now] > np.maximum(2 * furthest, 3 * _LEAP)
    leapt |= (moves[now] > 4 * furthest) & (visits[now] >= thresholds.LEARNING_BATCHES)
    far_for_it = moves[now] ** 2 * visits[now] > _OWN_MOVES**2 * squares[now]
    leapt |= far_for_it & (moves[now] > np.maximum(1.25 * furthest, 3 * _LEAP))
    # A count that starts from nothing has no ratio.
    leapt &= relation.expected[now] != 0
    leapt &= moves[now] > np.where(steady[now], _STEADY_LEAP, _LEAP)
    # Small values were raised so as not to count for too much, and that is no part of their ratio.
    ratios = np.log(np.abs(field.now.values) / usual[now])
    return np.where(leapt, np.where(np.isfinite(ratios), ratios, logs[now]), 0)


def leapt(context: DetectionContext) -> Iterator[Finding]:
    """Find entities whose level has leapt, in too few rows to show as a change of unit."""
    entity, known = context.entity, len(context.frame.batches) >= thresholds.ENOUGH_BATCHES
    # Among more entities than a batch keeps rows, one or another is always being corrected.
    few = known and context.frame.lengths[-2] == context.frame.batches[-1].profile.rows
    if not entity or not few or context.contract.snapshot:
        return
    for field in context.comparable("number"):
        if (logs := leaps(context, field)) is None or not logs.any():
            continue
        owners = np.unique(entity.values[context.now][logs != 0])
        own = np.isin(entity.values, owners)
        # Anything less than all of an entity's rows is single wild values.
        if not np.array_equal((own & field.filled)[context.now], logs != 0):
            continue
        if len(owners) == 1:
            yield _leap(context, field, Slice(entity.members, own, True), logs)
        elif np.ptp(logs[logs != 0]) <= np.abs(logs).max() * thresholds.MINOR:
            yield _leaps_alike(context, field, logs)


def _leaps_alike(context: DetectionContext, field: Field, logs: Floats) -> Finding:
    """Report several entities that have leapt by about one factor."""
    rows = logs != 0
    measured = Interval(*np.exp([logs[rows].min(), logs[rows].max()]).tolist())
    numbers = loose_numbers(context.batch.sample.columns[field.name])[rows]
    factor = measured.conversion or dividing_conversion(field, numbers, measured)
    cause = catalogue.units.scaled(
        [field.name],
        factor.value if factor else measured.middle,
        between=None if factor else (measured.low, measured.high),
        units=None,
        typical=median(field.now.values[rows]),
        place=(),
        scattered_share=share(rows),
        repairable=False,
    )
    ratio = float(f"{factor.value:.7g}") if factor else measured.estimate
    return context.finding(cause, "unit_change", "warn", [field.name], rows=rows, factor=ratio)


def _leap(context: DetectionContext, field: Field, where: Slice, logs: Floats) -> Finding:
    rows = logs != 0
    *earlier, now = context.frame.split(field.values, where.rows)
    levels = np.array([median(part) for part in earlier if len(part)])
    steps = np.diff(np.log(np.abs(levels[levels != 0])))
    measurable = now.all() and len(steps) >= thresholds.RHYTHM_BATCHES
    error = max(float(steps.std()), EXACT / 4) if measurable else np.inf
    measured = Interval.around(median(logs[rows]), min(error, 1))
    numbers = loose_numbers(context.batch.sample.columns[field.name])[rows]
    dividing = dividing_conversion(field, numbers, measured) if measurable else None
    factor = measured.conversion or dividing
    ratio = float(f"{factor.value:.7g}") if factor else measured.estimate
    named = where if context.sensitive.isdisjoint(where.fields) else None
    units = factor.units if factor else None
    return context.finding(
        catalogue.units.entity_leapt(
            field.name, levels[-1], median(now), context.place(named), units
        ),
        "unit_change" if ratio else "outlier" if now.any() else "constant",
        "warn",
        [field.name],
        rows=rows,
        where=named,
        factor=ratio,
    )


def stuck(context: DetectionContext) -> Iterator[Finding]:
    """Find a reading that used to change, and now repeats for longer than any ever has."""
    entity = context.entity
    if not entity or context.contract.snapshot or not context.explained.isdisjoint(entity.members):
        return
    for field in context.comparable("number"):
        if field.measure and (runs := _stuck_runs(context, entity, field)):
            yield _stuck(context, entity, field, runs)


def _stuck_runs(context: DetectionContext, entity: Field, field: Field) -> list[Ints]:
    """Return the rows of each run of stuck readings, longest first."""
    rows = entity.groups[0]
    rows = rows[field.filled[rows]]
    values, first = field.values[rows], changes(entity.values[rows])
    begins = np.flatnonzero(first | changes(values))
    lengths, owner = np.diff(begins, append=len(rows)), np.cumsum(first)[begins] - 1
    last = np.append(first[begins[1:]], True)
    readings = np.bincount(owner, lengths * ~last)
    repeats = (readings - np.bincount(owner, ~last) + 1) / (readings + 2)
    lively: Mask = ((repeats <= thresholds.LIVELY) & (readings >= thresholds.USUAL_VALUES))[owner]
    ongoing = lively & last & (rows[begins + lengths - 1] >= context.now.start)
    ended = ~last & (values[begins] != 0)
    is_set = 1 - np.count_nonzero(ended) / max(lengths[ended].sum(), 1) >= _SET
    runs = []
    for index in np.flatnonzero(ongoing & (lengths >= thresholds.STUCK_READINGS)).tolist():
        begin, own = begins[index], owner[index]
        value, before = values[begin], values[begin - int(readings[own]) : begin]
        step = quantiles(np.sort(np.abs(np.diff(before))), thresholds.DOMINANT)
        jumped = abs(value - before[-1]) > 2 * step and not before.min() <= value <= before.max()
        rested_before = np.count_nonzero(before == value) > 1
        resting = not jumped and (value == 0 or is_set or rested_before)
        if resting or np.mean(np.diff(before) >= 0) >= thresholds.DOMINANT:
            continue  # Rain sinks to nothing and rests there, and a running total may stand still.
        others = ~last & ((values[begins] == value) | (lively & (values[begins] != 0)))
        needed = max(
            thresholds.STUCK_READINGS,
            0 if jumped else 2 * lengths[others].max(initial=0),
            1 + np.log(context.budget.chance(len(readings))) / np.log(repeats[own]),
        )
        run = rows[begin : begin + lengths[index]]
        # A run that was already long enough is in the baseline because it was accepted.
        if np.count_nonzero(run < context.now.start) < needed <= len(run):
            runs.append(run)
    return sorted(runs, key=len, reverse=True)


def _stuck(context: DetectionContext, entity: Field, field: Field, runs: list[Ints]) -> Finding:
    frame, run = context.frame, runs[0]
    rows = np.isin(np.arange(len(field.values)), np.concatenate(runs))[context.now]
    where = context.scanner.locate(rows, field.filled[context.now], field.name)
    one = Slice(entity.members, entity.values == entity.values[run[0]], True)
    began = frame.batches[frame.batch[run[0]] :][:1]
    cause = catalogue.values.stuck(
        field.name,
        float(field.values[run[0]]),
        context.place(where or one),
        readings=len(run),
        since=began[0].batch if began else None,
        others=0 if where else len(runs) - 1,
    )
    return context.finding(cause, "constant", "warn", [field.name], rows=rows, where=where)
