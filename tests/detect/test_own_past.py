"""Each thing is judged by its own past, and each figure is true of the field that it names."""

import random
import re
from datetime import timedelta

import pytest
from detect import shop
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


def share_of(rows, test):
    return 100 * sum(map(test, rows)) / len(rows)


# For each fault: how to make it in the rows that `chosen` picks, the figure in its sentence, and
# how to work that figure out from the rows alone.
FIGURES = {
    "default": (
        lambda chosen: changed("weight", lambda _: 0, chosen),
        r"weight is '0' in ([\d.]+)% of rows",
        lambda rows: share_of(rows, lambda row: row["weight"] == 0),
    ),
    "rounding": (
        lambda chosen: changed("weight", lambda kg: round(kg) + 1, chosen),
        r"weight is rounded to whole numbers in ([\d.]+)% of rows",
        lambda rows: share_of(rows, lambda row: row["weight"] % 1 == 0),
    ),
    "unit": (
        lambda chosen: changed("weight", lambda kg: round(kg * 1000), chosen),
        r"weight is 1,000 times larger in ([\d.]+)% of rows",
        lambda rows: share_of(rows, lambda row: row["weight"] > 500),
    ),
    "spelling": (
        lambda chosen: changed("region", str.lower, chosen),
        r"region .* in ([\d.]+)% of rows",
        lambda rows: share_of(rows, lambda row: row["region"].islower()),
    ),
    "future": (
        lambda chosen: changed("placed_at", later(24 * 400), chosen),
        r"placed_at is in the future in ([\d.]+)% of rows",
        lambda rows: share_of(rows, lambda row: row["placed_at"] > "2026"),
    ),
    "volume": (
        lambda chosen: lambda rows: [row for n, row in enumerate(rows) if chosen(n, row)],
        r"The batch has (\d+) rows",
        len,
    ),
    "repeats": (
        lambda chosen: lambda rows: rows + [row for n, row in enumerate(rows) if chosen(n, row)],
        r"(\d+) rows",
        lambda rows: len(rows) - len({row["id"] for row in rows}),
    ),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", FIGURES)
def test_the_figure_in_a_sentence_can_be_worked_out_from_the_rows(check, name, seed):
    fault, pattern, truth = FIGURES[name]
    chance = random.Random(f"{name} {seed}")
    part = chance.uniform(0.15, 0.45)
    rows = fault(lambda *_: chance.random() < part)(shop.lines(shop.DAYS))
    figures = [re.match(pattern, finding.message) for finding in check(lambda _: rows).findings]
    (figure,) = filter(None, figures)
    assert float(figure[1]) == pytest.approx(truth(rows), abs=0.5)


def test_a_small_step_of_one_steady_level_is_seen(lakes):
    rows = changed("level", lambda m: round(m * 0.85, 2), lambda n, _: n == 5)(lakes.rows())
    (finding,) = alarms(lakes, rows)
    assert (finding.fields, finding.factor) == (["level"], pytest.approx(0.85, 0.02))


def test_two_levels_that_leap_by_one_factor_are_one_finding(lakes):
    rows = changed("top", lambda m: round(m * 100, 2), lambda n, _: n in (5, 9))(lakes.rows())
    (finding,) = alarms(lakes, rows)
    assert (finding.kind, finding.rows, finding.factor) == ("unit_change", 2, 100)


@pytest.mark.parametrize("hours", [-6, 5])
def test_the_one_timestamp_of_a_batch_that_moves_is_a_warning(lakes, hours):
    (finding,) = alarms(lakes, changed("at", later(hours))(lakes.rows()))
    assert (finding.severity, finding.hours, finding.fix) == ("warn", hours, None)


def test_times_that_all_move_in_a_snapshot_are_a_shifted_clock(tmp_path):
    def accounts(day, _):
        moments = (START - random.Random(n).uniform(1, 90) * DAY for n in range(60 + day))
        return [{"id": n, "opened": f"{at:%Y-%m-%dT%H:%M:%SZ}"} for n, at in enumerate(moments)]

    contract = "snapshot: true\nkey: [id]\nfields: {id: {type: integer}, opened: {type: timestamp}}"
    feed = Feed(tmp_path, contract, accounts, 8)
    (finding,) = alarms(feed, changed("opened", later(5.5))(feed.rows()))
    assert (finding.severity, finding.hours, bool(finding.fix)) == ("critical", 5.5, True)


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


def downloads(day, chance):
    """Counts that are mostly small, of three systems whose shares vary widely."""
    weights = [chance.uniform(4, 9), chance.uniform(2, 6), chance.uniform(1.2, 4)]
    return [
        {
            "system": chance.choices(["linux", "windows", "mac"], weights)[0],
            "count": int(chance.paretovariate(0.6)) % 5000 + 1,
            "pressure": round(chance.gauss(750, 3), 1),
        }
        for _ in range(200)
    ]


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    contract = "fields: {system: {type: string}, count: {type: integer}, pressure: {type: number}}"
    return Feed(tmp_path_factory.mktemp("downloads"), contract, downloads, 16)


@pytest.mark.parametrize("step", [5, 10, 100])
def test_rounding_down_is_never_taken_for_a_larger_unit(packages, step):
    found = alarms(packages, changed("count", lambda n: n // step * step)(packages.rows()))
    assert found and not any(finding.factor for finding in found)


@pytest.mark.parametrize(
    ("spoil", "kind", "factor"),
    [
        (changed("count", lambda n: round(n * 7.3)), "unit_change", 7.3),
        (changed("pressure", lambda mm: round(mm * 1.3332)), "unit_change", 1.3332),
        (lambda rows: [row for row in rows if row["system"] != "mac"], "vanished_value", None),
    ],
)
def test_a_change_is_weighed_against_how_the_field_itself_varies(packages, spoil, kind, factor):
    (finding,) = alarms(packages, spoil(packages.rows()))
    assert (finding.kind, finding.factor) == (kind, factor and pytest.approx(factor, 0.02))


def test_several_wild_values_that_never_came_before_are_a_warning(packages):
    wild = iter([9e4, 3e6, 8e7, 2e9, 5e5])
    rows = changed("pressure", lambda _: next(wild), lambda n, _: n < 5)(packages.rows())
    assert [finding.fields for finding in alarms(packages, rows)] == [["pressure"]]


@pytest.mark.parametrize("factor", [0.01, 0.2, 40])
def test_the_factor_of_entities_that_leap_is_the_true_one(lakes, factor):
    rows = changed("top", lambda m: round(m * factor, 4), lambda n, _: n in (0, 1))(lakes.rows())
    assert [f.factor for f in alarms(lakes, rows)] == [pytest.approx(factor, 0.1)]


def test_a_field_that_grows_past_another_is_no_swap(tmp_path):
    def cities(_, chance):
        usual = [60 + 3 * n + chance.gauss(0, 0.5) for n in range(12)]
        return [
            {
                "city": "abcdefghijkl"[n] * 5,
                "usual": round(t),
                "record": round(t + chance.gauss(15, 3)),
            }
            for n, t in enumerate(usual)
        ]

    contract = "fields: {city: {type: string}, usual: {type: integer}, record: {type: integer}}"
    feed = Feed(tmp_path, contract, cities, 16)
    found = alarms(feed, changed("usual", lambda t: round(t * 1.37))(feed.rows()))
    assert found and "swapped_fields" not in [finding.kind for finding in found]
