"""The failures of a contract's named checks."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal

from driftdesk.engine.model.catalogue.causes import cause, remark
from driftdesk.engine.model.catalogue.parts import (
    datum,
    rows_of,
    utc,
)
from driftdesk.engine.model.catalogue.words import Words
from driftdesk.engine.model.sentence import Datum, join, sentence
from driftdesk.engine.model.wording import counted, listed, percent, span


@remark
def described(words: Words, description: str) -> Words:
    return replace(words, expected=join(": ", [description, words.expected or ""]))


@cause
def broken_rule(check: str, sql: str, rows: int, total: int) -> Words:
    return Words(
        f"{check} fails in {rows_of(rows, total)}: {sql}.",
        "Ask the producer what changed. Repair the rows, or change the rule.",
        expected=sql,
        observed=f"false in {rows_of(rows, total)}",
    )


@cause
def bad_elements(
    field: str,
    *,
    demands: list[str],
    rule: str,
    values: list[str],
    distinct: int,
    rows: int,
    total: int,
    approvable: bool,
) -> Words:
    shown = sentence(Datum(field=field, value=values, total=distinct)) if values else ""
    what = f"{field} {listed(demands)}, which fails in {rows_of(rows, total)}"
    return Words(
        sentence(join(": ", [what, shown]), "."),
        "Approve the values if they are right, and replay."
        if approvable
        else "Ask the producer what changed, or change the contract.",
        expected=listed(demands),
        observed=shown or rule,
    )


@dataclass(frozen=True)
class Join:
    """What joining a batch to another source does to its number of rows."""

    source: str
    match: dict[str, str]
    one_to_one: bool
    rows_in: int
    rows_out: int
    without_key: int

    def words(self, problem: str, rows: int, keys: Datum, action: str) -> Words:
        counts = f"{counted(self.rows_in, 'row')} in, {self.rows_out:,} out"
        if self.without_key:
            counts += f" ({self.without_key:,} with no key)"
        what = f"{', '.join(self.match)} {problem} in {rows_of(rows, self.rows_in)}: "
        return Words(
            sentence(what, keys, f". Joined: {counts}."),
            action,
            expected=f"{'one row' if self.one_to_one else 'rows'} of {self.source} with the same"
            f" {', '.join(self.match.values())}",
            observed=counts,
        )


@cause
def orphans(joined: Join, rows: int, keys: Datum, waiting: bool) -> Words:
    source = joined.source
    then = "these rows replay when it lands" if waiting else "until then a join drops these rows"
    action = f"If {source} is late, load it: {then}. Otherwise ask the producer."
    return replace(
        joined.words(f"is not in {source}", rows, keys, action),
        monitored_action=f"A join drops these rows until {source} has their keys. If it is not"
        " just late, ask the producer.",
    )


@cause
def fan_out(joined: Join, rows: int, keys: Datum) -> Words:
    action = f"Give {joined.source} a key, or if that is meant, set cardinality: many."
    return joined.words(f"matches several rows of {joined.source}", rows, keys, action)


@remark
def still_unmatched(words: Words, keys: Datum, demand: str, rows: int, read: int) -> Words:
    left = rows_of(rows, read)
    message = sentence(f"{keys.field} {demand}, which still fails in {left}: ", keys, ".")
    return replace(words, message=message, observed=f"{left} still unmatched")


@cause
def unreconciled(
    check: str,
    field: str,
    *,
    total: str,
    ours: Decimal,
    theirs: Decimal,
    margin: Decimal,
    against: tuple[str, str, str | None] | None,
) -> Words:
    """`against` is another source's total, that source, and its batch unless rows were matched.

    Without it, `theirs` is the producer's control total.
    """

    def shown(number: Decimal) -> str:
        text = f"{number:,.6f}".rstrip("0").removesuffix(".")
        if text == "0" and number:
            text = f"{number:.3g}"
        return sentence(Datum(field=field, value=text, style="bare"))

    whose = "the control total"
    if against:
        sql, source, batch = against
        whose = f"{sql} of {source} {batch}" if batch else f"{sql} of the matching {source}"
    gap = ours - theirs
    share = f" ({percent(float(abs(gap / theirs)))})" if abs(gap) < 10 * abs(theirs) else ""
    totals = sentence(f"{total} is ", shown(ours), f" and {whose} is ", shown(theirs))
    excess = sentence(shown(abs(gap)), f"{share} too {'much' if gap > 0 else 'little'}")
    return Words(
        sentence(f"{check} does not reconcile. ", totals, ": ", excess, "."),
        "Ask the producer whether rows are missing, repeated or in another unit.",
        expected=join(", within ", [shown(theirs), shown(margin) if margin else ""]),
        observed=shown(ours),
    )


@cause
def unreconciled_keys(
    check: str,
    keys: Datum,
    *,
    total: str,
    against: str,
    source: str,
    compared: int,
    only_ours: int,
    only_theirs: int,
) -> Words:
    sides = {source: only_ours, "this batch": only_theirs}
    absent = "".join(f" Missing from {side}: {n:,}." for side, n in sides.items() if n)
    differing = f"{keys.total:,} of {counted(compared, 'key')}"
    return Words(
        sentence(
            f"{check} does not reconcile. {total} differs from {against} of {source} for"
            f" {differing}: ",
            keys,
            f".{absent}",
        ),
        f"If {source} is late, load it. Otherwise ask the producer about these keys.",
        monitored_action=f"Unless {source} is only late, ask the producer about these keys.",
        expected=f"the same total as {source} for each key",
        observed=f"{differing} differ",
    )


@cause
def metric_out_of_range(
    check: str,
    field: str,
    *,
    value: float | None,
    usual: float | None,
    low: int | float | None,
    high: int | float | None,
    by: str | None,
    groups: list[str],
) -> Words:
    """The figures are those of the first group. `usual` is None where a limit was passed."""
    ends = {"at least": low, "at most": high}
    expected = " and ".join(f"{word} {end:,}" for word, end in ends.items() if end is not None)
    instead = f", and the contract expects {expected}."
    action = "Ask the producer about it, or change the limit in the contract."
    if usual is not None:
        expected = sentence("about ", datum(field, usual))
        instead = sentence(", against ", expected, " as a rule.")
        action = (
            "Check whether this is real. If so accept the batch, as the new normal if it lasts."
        )
    observed = "no value" if value is None else datum(field, value)
    where = others = ""
    if by and groups:
        where = sentence(f" where {by} = ", Datum(field=by, value=groups[0], style="bare"))
        others = sentence(" It also fails for ", datum(by, groups[1:]), ".") if groups[1:] else ""
    verb = "has" if value is None else "is"
    return Words(
        sentence(f"{check} {verb} ", observed, where, instead, others),
        action,
        expected=expected,
        observed=observed,
    )


@cause
def disagreement(
    field: str, source: str, keys: list[str], rows: int, paired: int, skew: float | None
) -> Words:
    apart = "" if skew is None else f"{percent(skew)} skew"
    return Words(
        f"{field} differs from {source} in {rows_of(rows, paired)}"
        + (f", with {apart} between their distributions." if apart else "."),
        f"Compare how the two sources work out {field}.",
        expected=f"the same {field} as {source} for each {', '.join(keys)}",
        observed=join("; ", [f"{rows:,} of {counted(paired, 'paired row')} differ", apart]),
    )


@cause
def skewed(field: str, source: str, skew: float, limit: float) -> Words:
    return Words(
        f"{field} is distributed unlike in {source}: {percent(skew)} skew.",
        "Check whether the two sources still cover the same population.",
        expected=f"at most {percent(limit)} skew",
        observed=f"{percent(skew)} skew",
    )


@dataclass(frozen=True)
class Period:
    """How many of a period's rows have arrived, and how many earlier periods had at its age."""

    start: datetime
    arrived: int
    usual: float


@cause
def late_arrivals(
    late: list[Period], worst: Period, age: timedelta, whole_days: bool, counted_field: str | None
) -> Words:
    def label(period: Period) -> str:
        return f"{period.start:%Y-%m-%d}" if whole_days else utc(period.start)

    rows = counted(worst.arrived, "row") + (f" with {counted_field}" if counted_field else "")
    return Words(
        f"{label(worst)} has {rows} after {span(age)}: {percent(worst.arrived / worst.usual)}"
        f" of the {worst.usual:,.0f} that earlier periods had by then.",
        "Treat these periods as incomplete, and ask the producer about a backlog.",
        expected=", ".join(f"about {period.usual:,.0f} for {label(period)}" for period in late),
        observed=", ".join(f"{period.arrived:,} for {label(period)}" for period in late),
    )
