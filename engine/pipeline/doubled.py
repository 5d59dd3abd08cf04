"""Finding that the rows of a table's batch were loaded twice, which takes no history."""

from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.profile import Profile
from driftdesk.engine.ledger.batches import COPIES
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Explanation, Finding
from driftdesk.engine.pipeline.plan import Target
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.system import sql

_FEWEST_DISTINCT = 10
_NEARLY_ALL = 0.9
"""Rows that repeat by chance come an even number of times in about half of the cases."""
_MOST_GROWTH = 1.2


def count_copies(db: sql.Connection, repeats: str) -> int:
    """Count a cursor's new rows that double those with the same value of it, if nearly all are."""
    [(distinct, repeated, copies)] = sql.rows(
        db,
        f"""SELECT count(*), count(*) FILTER (doubled), sum(added) FILTER (doubled)
        FROM (SELECT added, added > 0 AND added % known = 0 AS doubled FROM {repeats})""",
    )
    return int(copies) if _nearly_all(repeated, distinct) else 0


def _nearly_all(repeated: int, distinct: int) -> bool:
    return distinct >= _FEWEST_DISTINCT and repeated >= _NEARLY_ALL * distinct


def with_doubling(
    db: sql.Connection, validated: Validated, now: Profile, found: list[Finding]
) -> list[Finding]:
    """Add a finding if nearly every row is there twice, in place of those that it explains."""
    contract, target = validated.contract, validated.target
    then = _size_before(target)
    if contract.drift.mutes("duplicates", []) or (then and _mostly_repeats(then)):
        return found
    if (copies := target.batch.context.get(COPIES)) and not contract.key:
        return _in_place_of_symptoms(found, catalogue.monitored.copied(copies), copies)
    if then and then.rows and now.rows >= 2 * _NEARLY_ALL * then.rows:
        columns, times = _alike_in_each_load(validated, then, now), round(now.rows / then.rows)
    elif _mostly_repeats(now):
        columns, times = "_hash", round(now.rows / (now.rows - now.duplicates))
    else:
        return found
    [(distinct, repeated, keys)] = sql.rows(
        db,
        f"""SELECT count(*), count(*) FILTER (n % {times} = 0), sum(keys) FROM (
            SELECT count(*) AS n, count(DISTINCT _key_hash) AS keys FROM {validated.result.table}
            WHERE _parsed GROUP BY {columns})""",
    )
    if not _nearly_all(repeated, distinct):
        return found
    key_acts = contract.key and not (target.scan and contract.on_repeat == "latest")
    if key_acts and keys < _NEARLY_ALL * now.rows:
        return found  # The key reports them, or keeps them out.
    cause = catalogue.monitored.doubled(times, now.rows)
    return _in_place_of_symptoms(found, cause, now.rows - now.rows // times)


def _in_place_of_symptoms(found: list[Finding], cause: Explanation, extra: int) -> list[Finding]:
    others = [f for f in found if f.kind not in ("duplicates", "volume") or f.check]
    return [*others, catalogue.finding(cause, "duplicates", "critical", rows=extra)]


def _size_before(target: Target) -> Profile | None:
    """Return the batch's own earlier profile, or else the last of another, that was not doubled."""
    known = [(past.profile, past.findings) for past in target.history if past.profile.fields]
    if earlier := target.earlier:
        known.append((earlier.profile, earlier.record.report.findings))
    for profile, findings in reversed(known):
        if not any(finding.holds and finding.kind == "duplicates" for finding in findings):
            return profile
    return None


def _mostly_repeats(profile: Profile) -> bool:
    return 2 * profile.duplicates >= _NEARLY_ALL * profile.rows > 0


def _alike_in_each_load(validated: Validated, then: Profile, now: Profile) -> str:
    """Return SQL for a row's values, less the ids and the times that a second load gets anew."""
    contract = validated.contract

    def given_anew(name: str) -> bool:
        field, kind = now.fields[name], contract.fields[name].type
        is_id = name in contract.key or (
            kind in ("integer", "string") and field.distinct >= _NEARLY_ALL * now.rows
        )
        had = then.fields[name].distinct if name in then.fields else field.distinct
        return (is_id or kind == "timestamp") and field.distinct > _MOST_GROWTH * had

    kept = [column for name, column in value_columns(contract).items() if not given_anew(name)]
    # A few labels come round again in any table, so they show nothing alone.
    return ", ".join(kept) if len(kept) > 1 and 2 * len(kept) >= len(contract.fields) else "_hash"
