"""Comparing a batch that was rewritten with the profile that was recorded of it before.

Its history is no guide: a full refresh rewrites that too. Its own extremes and mean cover every
row, so a repair that brings them back has been tested.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.contract.model import NUMERIC
from driftdesk.engine.detect.stats import factors
from driftdesk.engine.detect.stats.factors import Factor
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.profile import TOP_VALUES, FieldProfile, Profile
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Fix, Repair
from driftdesk.engine.model.report import Finding, Segment
from driftdesk.engine.pipeline.plan import EarlierRows, Target
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.system import sql

_FACTORS = (*factors.KNOWN, Factor(-1, odds=1))
_EXACT = 1e-7
"""Values that differ by a smaller share are the same, as a 4-byte float has no more digits."""
_FEWEST_VALUES = 5
_FEWEST_TO_ESTIMATE = 20
_LONGEST_SHIFT = 26
CONVERSIONS = ("unit_change", "time_shift")
_OF_VALUES = (*CONVERSIONS, "distribution", "outlier", "constant", "precision_loss")


@dataclass(frozen=True)
class _Rows:
    """The values of one field in some rows."""

    count: int
    total: float
    low: float
    high: float
    segment: Segment | None = None


def against_own_profile(
    db: sql.Connection, validated: Validated, now: Profile, found: list[Finding]
) -> list[Finding]:
    """Correct the detectors' findings by the profile of the rows before their rewrite."""
    earlier, contract = validated.target.earlier, validated.contract
    if not (earlier and earlier.state.rewritten):
        return _after_converted_history(validated, now, found)
    # The rows that replace another batch are only likely to be the same ones.
    same_rows = earlier.state.batch == validated.batch.batch
    for name, old in _sound_fields(earlier).items():
        if not ((new := now.fields.get(name)) and new.quantiles) or name in contract.key:
            continue
        about = [f for f in found if f.fields[:1] == [name] and f.kind in _OF_VALUES]
        if converted := _converted(db, validated, now, name, old, same_rows=same_rows):
            own = [converted]
        elif not same_rows:
            continue
        elif _same_values(old, new):
            recorded = earlier.record.diagnosed
            own = [f for f in recorded if f.fields[:1] == [name] and f.kind in _OF_VALUES]
        else:
            own = [_untested(finding) for finding in about]
        found = [finding for finding in found if finding not in about or finding.check]
        found += [f for f in own if not (f.check or contract.drift.mutes(f.kind, f.fields))]
    return found


def is_conversion(finding: Finding) -> bool:
    return finding.kind in CONVERSIONS and finding.alarming


def reverses_rewrite(finding: Finding) -> bool:
    """Tell whether the finding's fix is known to bring back values that were recorded before."""
    cause = finding.explanation and finding.explanation.cause
    return cause in ("monitored.converted", "monitored.shifted")


def beyond_repair(target: Target, repaired: Profile, name: str) -> bool:
    """Tell whether a field's values, once scaled, are still not as such values used to be."""
    new, earlier = repaired.fields[name], target.earlier
    if earlier and earlier.state.rewritten and (old := _sound_fields(earlier).get(name)):
        if earlier.state.batch == target.batch.batch and old.typed == new.typed:
            return not _same_values(old, new)
        return _lost_digits(new.quantiles, old.quantiles)
    usual = [
        value
        for past in target.history
        if name in past.profile.fields and not any(name in f.fields for f in past.findings)
        for value in past.profile.fields[name].quantiles
    ]
    return _lost_digits(new.quantiles, usual)


def _sound_fields(earlier: EarlierRows) -> dict[str, FieldProfile]:
    """Leave out the fields that were wrong already, which the rewrite may have put right."""
    flagged = [finding for finding in earlier.record.report.findings if finding.alarming]
    return {
        name: field
        for name, field in earlier.profile.fields.items()
        if field.quantiles and not any(_discredits(f, name, field.rows) for f in flagged)
    }


def _after_converted_history(
    validated: Validated, now: Profile, found: list[Finding]
) -> list[Finding]:
    """Find the fields of a later batch that are in the unit which its history was changed to.

    The detectors have no baseline for those, and would let the table end up in mixed units.
    """
    history = [past for past in validated.target.history if past.profile.fields]
    converted = [
        (past, finding)
        for past in history
        for finding in past.findings
        if is_conversion(finding) and reverses_rewrite(finding) and not finding.segment
    ]
    for past, last in {finding.cause: (past, finding) for past, finding in converted}.values():
        factor, [name] = last.factor or 1, last.fields
        alike = sum(finding.cause == last.cause for _, finding in converted)
        if 2 * alike <= len(history) or abs(math.log10(abs(factor))) < 1:
            continue
        before, new = past.profile.fields[name].median, now.fields.get(name, FieldProfile())
        if before and new.median and 1 / 3 < new.median / before < 3:
            cause = catalogue.monitored.still_converted(name, factor)
            details = {"fields": [name], "rows": new.typed, "factor": factor, "fix": last.fix}
            found = [finding for finding in found if finding.cause != last.cause]
            found.append(catalogue.finding(cause, last.kind, last.severity, **details))
    return found


def _same_values(old: FieldProfile, new: FieldProfile) -> bool:
    if old.typed != new.typed or old.mean is None or new.mean is None:
        return False
    spread = old.quantiles[-1] - old.quantiles[0]
    pairs = [(old.mean, new.mean), *((old.quantiles[n], new.quantiles[n]) for n in (0, -1))]
    return all(abs(a - b) <= _EXACT * (spread or abs(a)) for a, b in pairs)


def _lost_digits(values: Sequence[float], usual: Sequence[float]) -> bool:
    """Tell whether the values are all multiples of a step that the usual ones mostly are not."""
    if len(set(values)) < _FEWEST_VALUES or not usual or not (step := _step_of(values)):
        return False
    return sum(round(value * 1e6) % round(step * 1e6) == 0 for value in usual) < len(usual) / 4


def _step_of(values: Sequence[float]) -> float:
    return math.gcd(*(round(value * 1e6) for value in values if abs(value) < 1e12)) / 1e6


def _discredits(finding: Finding, name: str, rows: int) -> bool:
    named = name in finding.named or bool(finding.check and not finding.fields)
    most = 2 * (finding.rows or 0) > rows and finding.kind != "distribution"
    return named and (most or finding.kind in (*CONVERSIONS, "swapped_fields"))


def _untested(finding: Finding) -> Finding:
    """Take back a conversion that the batch's own profile does not bear out."""
    if finding.kind in CONVERSIONS and finding.fix:
        return catalogue.remarks.too_little_to_repair(finding.but(fix=None))
    return finding


def _converted(
    db: sql.Connection,
    validated: Validated,
    now: Profile,
    name: str,
    old: FieldProfile,
    *,
    same_rows: bool,
) -> Finding | None:
    """Find the factor or the hours by which the values differ from those that were recorded."""
    kind, new = validated.contract.fields[name].type, now.fields[name]
    if old.mean is None or new.mean is None or _same_values(old, new):
        return None
    if kind == "timestamp" and same_rows and old.distinct >= _FEWEST_VALUES:
        return _shifted(name, old, new)
    if kind not in NUMERIC:
        return None
    rows = _Rows(new.typed, new.mean * new.typed, new.quantiles[0], new.quantiles[-1])
    step = min(_step_of(new.quantiles), 1)
    factor = _factor(old, rows, [], step) if old.typed == new.typed else None
    if not factor and old.typed == new.typed:
        splits = _splits(db, validated, now, name)
        found = [(own, f) for own, rest in splits if (f := _factor(old, own, rest, step))]
        if len({(own.count, own.total) for own, _ in found}) == 1:
            rows, factor = found[0]
    if not (factor := factor or _estimated(old, new)):
        return None
    if old.distinct < _FEWEST_VALUES and abs(math.log10(abs(factor.value))) < 2:
        return None  # A few values can be doubled or negated, one by one, for good reasons.
    segment = rows.segment
    repair = Repair(
        op="scale",
        field=name,
        argument=factor.undo,
        where=f"{sql.ident(segment.field)} = {sql.literal(segment.value)}" if segment else None,
        round=kind != "number",
    )
    restored = [value / factor.value for value in new.quantiles]
    cause = catalogue.monitored.converted(
        name,
        factor.value,
        place=((segment.field, segment.value),) if segment else (),
        rounded=not segment and _lost_digits(restored, old.quantiles),
    )
    return catalogue.finding(
        cause,
        "unit_change",
        "critical",
        fields=[name],
        rows=rows.count,
        segment=segment,
        factor=float(f"{factor.value:.7g}"),
        fix=Fix(repairs=[repair]),
    )


def _factor(old: FieldProfile, rows: _Rows, rest: list[_Rows], step: float) -> Factor | None:
    """Return the factor whose reversal in `rows` gives the recorded extremes and mean again.

    The rows may have been rounded to `step`. `rest` has the batch's other rows.
    """
    recorded = np.array([old.quantiles[0], old.quantiles[-1], old.mean])

    def errors(factor: float) -> np.ndarray:
        ends = [rows.low / factor, rows.high / factor, *(e for r in rest for e in (r.low, r.high))]
        mean = (rows.total / factor + sum(other.total for other in rest)) / old.typed
        found: np.ndarray = np.abs(np.array([min(ends), max(ends), mean]) - recorded)
        return found

    exact = _EXACT * np.abs(recorded).max()
    for slack in (0, step):
        for factor in sorted(_FACTORS, key=lambda factor: -factor.odds):
            allowed = exact + slack / abs(factor.value) * np.array([1, 1, rows.count / old.typed])
            # Within the error of rounding, only a large and common factor is more than chance.
            telling = not slack or (factor.odds >= 0.4 and rows.high - rows.low >= 3 * step)
            fits = (errors(factor.value) <= allowed).all()
            if telling and fits and errors(1)[2] > 2 * allowed[2]:
                return factor
    return None


def _estimated(old: FieldProfile, new: FieldProfile) -> Factor | None:
    """Where rows came or went as well, find a power of ten by which all the values have moved."""
    pairs = [(a, b) for a, b in zip(old.quantiles[8:33], new.quantiles[8:33], strict=True) if a]
    fewer, more = sorted([old.typed, new.typed])
    if fewer < max(_FEWEST_TO_ESTIMATE, 0.8 * more) or not pairs:
        return None
    ratios = [b / a for a, b in pairs]
    if min(ratios) <= 0 or not (power := round(math.log10(ratios[len(ratios) // 2]))):
        return None
    factor = 10.0**power
    low, high = (new.quantiles[end] / factor for end in (0, -1))
    inside = high <= 3 * abs(old.quantiles[-1]) and (old.quantiles[0] <= max(3 * low, 0))
    return Factor(factor) if inside and all(0.5 < r / factor < 2 for r in ratios) else None


def _splits(
    db: sql.Connection, validated: Validated, profile: Profile, name: str
) -> Iterator[tuple[_Rows, list[_Rows]]]:
    """Yield the rows with each value of each label, together with the others."""
    contract = validated.contract
    columns = value_columns(contract)
    for label, spec in contract.fields.items():
        few = 1 < profile.fields[label].distinct <= TOP_VALUES
        if few and label != name and spec.type in ("string", "integer") and not spec.sensitive:
            found = sql.rows(
                db,
                f"""SELECT label, count(*), sum(v), min(v), max(v), count(DISTINCT v) FROM (
                    SELECT {columns[label]}::VARCHAR AS label, {columns[name]}::DOUBLE AS v
                    FROM {validated.result.table} WHERE _parsed) WHERE v IS NOT NULL
                GROUP BY 1 ORDER BY 1""",
            )
            for value, count, total, low, high, distinct in found:
                if value is not None and distinct >= _FEWEST_VALUES:
                    rest = [_Rows(*other[1:5]) for other in found if other[0] != value]
                    yield _Rows(count, total, low, high, Segment(field=label, value=value)), rest


def _shifted(name: str, old: FieldProfile, new: FieldProfile) -> Finding | None:
    moved = [new.quantiles[end] - old.quantiles[end] for end in (0, -1)]
    moved.append((new.mean or 0) - (old.mean or 0))
    hours = round(moved[0] / 900) / 4
    alike = all(abs(seconds - 3600 * hours) < 0.01 for seconds in moved)
    if old.typed != new.typed or not alike or not 0 < abs(hours) <= _LONGEST_SHIFT:
        return None
    fix = Fix(repairs=[Repair(op="shift", field=name, argument=f"{-hours:g}")])
    cause = catalogue.monitored.shifted(name, hours)
    return catalogue.finding(
        cause, "time_shift", "critical", fields=[name], rows=new.typed, hours=hours, fix=fix
    )
