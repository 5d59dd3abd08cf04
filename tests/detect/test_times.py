"""The time that a batch is for, and the age of its events, whenever and however it came."""

import random
from dataclasses import replace
from datetime import timedelta

import pytest
from detect.feed import START, Feed

from driftdesk.engine.detect.diagnose import diagnose
from driftdesk.engine.detect.inputs import EarlierBatch

CONTRACT = "event_time: at\nfields:\n  id: {type: string}\n  at: {type: timestamp}\n"
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def events(name, start, length, size, rng):
    times = sorted(start + length * rng.random() for _ in range(size))
    return [{"id": f"{name}-{n}", "at": f"{at:%FT%TZ}"} for n, at in enumerate(times)]


def trading_day(number, rng):
    day = START + number * DAY
    size = {5: 140, 6: 240}.get(day.weekday(), 400) + rng.randrange(10)
    return events(number, day + 6 * HOUR, 16 * HOUR, size, rng)


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    return Feed(tmp_path_factory.mktemp("month"), CONTRACT, trading_day, 35)


@pytest.mark.parametrize("named", [True, False], ids=["dated by name", "dated by events"])
@pytest.mark.parametrize("lag", [31, 79])
def test_the_weekday_is_that_of_the_data_however_the_history_came(month, named, lag):
    """The first four weeks are backfilled, and each later day comes `lag` hours after its start."""

    def placed(batch, number):
        day = START + number * DAY
        backfilled = day if named else day + 22 * HOUR
        at = backfilled if number < 28 else day + lag * HOUR
        return replace(batch, at=at, timed=number >= 28, period=day if named else None)

    def said(number, share):
        rows = month.rows(number)
        batch = placed(month.observed(rows[::share], number), number)
        return [str(finding.message) for finding in diagnose(batch, history[:number]).findings]

    history = [placed(past, number) for number, past in enumerate(month.history)]
    for number in (28, 33, 34):
        assert said(number, 1) == []
        (halved,) = said(number, 2)
        assert f"for a {START + number * DAY:%A}" in halved


def follow(feed, batches):
    """Return the alarming findings of each batch, with those that land joining the history."""
    history, found = list(feed.history), []
    for number, rows in enumerate(batches, len(history)):
        batch = feed.observed(rows, number)
        diagnosis = diagnose(batch, history)
        found.append([finding for finding in diagnosis.findings if finding.alarming])
        if not any(finding.holds for finding in diagnosis.findings):
            kept = (batch.layout, batch.profile, diagnosis.evidence, diagnosis.findings, None)
            history.append(EarlierBatch(f"b-{number}", batch.at, True, *kept))
    return found


@pytest.fixture(scope="module", params=[HOUR, DAY], ids=str)
def steady(request, tmp_path_factory):
    every = request.param

    def rows(number, rng):
        return events(number, START + number * every, every, 150, rng)

    return Feed(tmp_path_factory.mktemp("steady"), CONTRACT, rows, 16, every)


@pytest.mark.parametrize(("slow", "fast"), [(0.25, 7), (0.6, 2)])
def test_a_feed_that_falls_behind_is_stale_and_never_shifted(steady, slow, fast):
    """Each batch comes on time. Six cover only part of their interval, and the rest catch up."""
    rng, reached, batches, behind = random.Random(slow), START + 16 * steady.every, [], []
    for number in range(16, 26):
        now = START + (number + 1) * steady.every
        step = min(steady.every * (slow if number < 22 else fast), now - reached)
        batches.append(events(number, reached, step, 150, rng))
        reached += step
        behind.append((now - reached) / steady.every)
    for intervals, findings in zip(behind, follow(steady, batches), strict=True):
        kinds = [finding.kind for finding in findings]
        assert kinds in ([], ["stale"])
        if not 0 < intervals < 1.5:
            assert bool(kinds) == bool(intervals)


@pytest.mark.parametrize("hours", [-3, 5])
def test_a_clock_that_jumps_is_still_a_shift(steady, hours):
    start = START + 16 * steady.every + hours * HOUR
    (found,) = follow(steady, [events(16, start, steady.every, 150, random.Random(hours))])
    assert [(finding.kind, finding.hours) for finding in found] == [("time_shift", hours)]
