"""Each thing is judged by its own past, and each figure is true of the field that it names."""

import random
import re
from datetime import timedelta

import pytest
from detect.feed import START, Feed, said
from detect.shop import changed, later

DAY = timedelta(days=1)
DAMS = """fields: {at: {type: timestamp}, dam: {type: string}, level: {type: number},
  top: {type: number}, gate: {type: number}, inflow: {type: number}}"""


def dams(day, chance):
    rows = []
    for n in range(30):
        level = (100 + 40 * n) * (1 + chance.gauss(0, 0.003))
        rows.append(
            {
                "at": f"{START + day * DAY:%Y-%m-%dT06:00:00Z}",
                "dam": f"{'abcdefghij'[n % 10] * 4} lake {n // 10}",
                "level": round(level, 2),
                "top": round(level + chance.uniform(0.5, 9), 2),
                "gate": random.Random(n * 99 + (day + n) // 4).choice([1.5, 3, 8.25, 20]),
                "inflow": round(chance.lognormvariate(n / 10, 0.5), 2),
            }
        )
    return rows


@pytest.fixture(scope="module")
def lakes(tmp_path_factory):
    return Feed(tmp_path_factory.mktemp("dams"), DAMS, dams, 20)


def alarms(feed, rows):
    return [finding for finding in feed.findings(rows) if finding.alarming]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("digits", [2, 0])
def test_a_fix_has_the_true_factor_or_there_is_none(lakes, seed, digits):
    chance = random.Random(seed)
    factor = round(chance.uniform(6, 90), 3) ** chance.choice([1, 1, -1])
    spoil = changed("inflow", lambda v: round(v * factor, digits if factor > 1 else 2))
    (finding,) = alarms(lakes, spoil(lakes.rows()))
    if finding.fix:
        assert finding.factor == pytest.approx(factor, rel=0.002)
    elif finding.kind == "unit_change":
        low, high = map(float, re.search(r"about ([\d.]+) to ([\d.]+)", finding.message).groups())
        assert finding.holds and low <= max(factor, 1 / factor) <= high
    assert finding.fix or digits == 0 or factor < 1


def test_a_steady_level_that_triples_is_seen_and_a_gate_that_is_reset_is_not(lakes):
    fifth = lambda number, _: number == 5  # noqa: E731
    rows = changed("gate", lambda _: 30, fifth)(lakes.rows())
    assert alarms(lakes, rows) == []
    (finding,) = alarms(lakes, changed("level", lambda m: round(m * 3.28084, 2), fifth)(rows))
    assert (finding.fields, finding.factor) == (["level"], pytest.approx(3.28, 0.02))


def test_two_fields_of_like_range_whose_order_flips_are_swapped(lakes):
    rows = [row | {"level": row["top"], "top": row["level"]} for row in lakes.rows()]
    assert said(alarms(lakes, rows)) == [("critical", "swapped_fields", "level", "top")]


def test_a_label_that_another_has_replaced_is_mapped(lakes):
    rows = changed("dam", lambda _: "cccc reservoir 0", lambda n, _: n == 2)(lakes.rows())
    (finding,) = alarms(lakes, rows)
    assert finding.fix.describe() == "map 'cccc reservoir 0' to 'cccc lake 0' in dam"


def test_the_last_rows_under_a_new_time_are_stale(lakes):
    rows = changed("at", lambda _: lakes.rows()[0]["at"])(lakes.rows(19))
    assert said(alarms(lakes, rows)) == [("warn", "stale")]


def test_a_new_layout_is_one_finding_whose_fix_covers_it(lakes):
    names = {"level": "level_m", "inflow": "inflow_rate", "gate": "gate_open"}
    rows = changed("at", later(0, "%d/%b/%Y:%H:%M:%S %z"))(lakes.rows())
    (finding,) = alarms(lakes, [{names.get(k, k): v for k, v in row.items()} for row in rows])
    assert {edit.field for edit in finding.fix.edits} >= {"at", "level", "inflow"}


@pytest.mark.parametrize("seed", range(6))
def test_a_share_in_a_sentence_is_that_of_the_field_it_names(lakes, seed):
    chance = random.Random(seed)
    rows, most = lakes.rows(), chance.randint(14, 24)
    for name in chance.sample(["top", "gate", "inflow"], 3):
        most -= chance.randint(0, 2)
        rows = changed(name, lambda _: None, lambda n, _, most=most: n < most)(rows)
    found = alarms(lakes, rows)
    assert found
    for finding in found:
        name, share = re.match(r"(\w+) is null in (\d+)% of rows", finding.message).groups()
        assert int(share) == round(100 * sum(row[name] is None for row in rows) / len(rows))


CALLS = """event_time: at
fields: {at: {type: timestamp}, hour: {type: integer}, weekday: {type: string},
  kind: {type: string}, minutes: {type: number}}"""


def calls(day, chance):
    times = sorted(START + (day + chance.random()) * DAY for _ in range(chance.randint(45, 60)))
    return [
        {
            "at": f"{at:%Y-%m-%dT%H:%M:%SZ}",
            "hour": (local := at - timedelta(hours=5)).hour,
            "weekday": f"{local:%a}",
            "kind": chance.choices(["theft", "noise", "crash", "fraud"], [23, 30, 27, 20])[0],
            "minutes": round(chance.lognormvariate(3, 0.6), 1),
        }
        for at in times
    ]


@pytest.fixture(scope="module")
def police(tmp_path_factory):
    return Feed(tmp_path_factory.mktemp("calls"), CALLS, calls, 28)


@pytest.mark.parametrize(
    ("field", "spoil"),
    [
        ("hour", changed("hour", lambda hour: (hour + 5) % 24)),
        ("weekday", changed("weekday", lambda _: "Fri", lambda n, _: n % 3 == 0)),
        ("kind", lambda rows: [row for row in rows if row["kind"] != "theft"]),
        ("kind", changed("kind", lambda _: "theft", lambda n, _: n % 8 < 5)),
    ],
)
def test_a_batch_of_fifty_rows_shows(police, field, spoil):
    assert alarms(police, police.rows()) == []
    assert [finding.fields[0] for finding in alarms(police, spoil(police.rows()))] == [field]


def sized(count):
    return lambda day, chance: [{"n": chance.randrange(10**6)} for _ in range(count(day, chance))]


@pytest.mark.parametrize(
    ("count", "batches", "kept"),
    [
        (lambda day, _: round(300 * 1.03**day), 10, 0.92),
        (lambda _, chance: chance.randint(150, 260), 3, 0.2),
    ],
)
def test_lost_rows_show_in_a_growing_table_and_in_the_first_week(tmp_path, count, batches, kept):
    feed = Feed(tmp_path, "fields: {n: {type: integer}}", sized(count), batches)
    assert alarms(feed, rows := feed.rows()) == []
    assert said(alarms(feed, rows[: int(len(rows) * kept)])) == [("warn", "volume")]


def test_a_peak_on_a_day_of_the_month_is_learned(tmp_path):
    def count(day, chance):
        return chance.randint(38, 42) * (4 if (START + day * DAY).day == 5 else 1)

    feed = Feed(tmp_path, "fields: {n: {type: integer}}", sized(count), 33)
    assert len(feed.rows()) > 150 and alarms(feed, feed.rows()) == []
