"""False alarms and recall on seeded feeds of five shapes. It fails if accuracy has fallen.

    python tests/benchmarks/drift_generated.py [SEED]

drift_score.py has the method.
"""

import math
import random
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta

from drift_score import (
    Feed,
    changed,
    cut_to,
    renamed,
    repeated,
    scaled,
    score,
    shifted,
    shuffled,
    stamp,
    swapped,
    without,
)

START = datetime(2025, 5, 5, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
MOST_FLAGGED, LEAST_CAUGHT, LEAST_NAMED = 0.015, 0.95, 0.9


def rides(chance):
    """Small hourly batches with a day and a night, and now and then a wild distance."""
    batches = []
    for hour in range(110):
        busy = 50 + 35 * math.sin((hour - 8) * math.pi / 12)
        starts = sorted(chance.random() for _ in range(round(chance.gauss(busy, busy**0.5))))
        rows = []
        for start in (START + (hour + each) * HOUR for each in starts):
            km = chance.lognormvariate(1, 0.6)
            rows.append(
                {
                    "started": stamp(start),
                    "ended": stamp(start + timedelta(minutes=km * chance.uniform(3, 5))),
                    "from_id": min(int(chance.expovariate(0.4)), 30),
                    "to_id": chance.randint(0, 30),
                    "km": round(km * (9000 if chance.random() < 0.001 else 1), 2),
                    "fare": round(2.2 * km * chance.uniform(0.95, 1.05), 2),
                    "riders": chance.choice([1, 1, 1, 2, 3]) if chance.random() < 0.95 else None,
                }
            )
        batches.append((START + (hour + 1.2) * HOUR, rows))
    faults = {
        "fares in cents": scaled("fare", 100),
        "distance in miles": scaled("km", 1 / 1.609344, 2),
        "the end an hour late": shifted("ended", 1),
        "the start in another zone": shifted("started", -5),
        "the two places swapped": swapped("from_id", "to_id"),
        "riders missing": changed("null_rate", "riders", lambda _: None, share=0.6),
        "cut short": cut_to(0.4),
    }
    return Feed("hourly rides", batches, faults, 32)


def sensors(chance):
    """A long table, in which one column holds every measure."""
    levels = {"ozone": 0.03, "humidity": 60, "pressure": 1000, "dust": 12}
    swings = {"ozone": 0.4, "humidity": 0.15, "pressure": 0.004, "dust": 0.5}
    batches, weather = [], dict.fromkeys(levels, 0.0)
    for number in range(64):
        rows = []
        for hour in range(6 * number, 6 * number + 6):
            weather = {name: 0.95 * v + chance.gauss(0, 0.3) for name, v in weather.items()}
            for station in range(101, 109):
                for name, level in levels.items():
                    value = level * math.exp(swings[name] * (weather[name] + chance.gauss(0, 0.3)))
                    place = {"station_id": station, "parameter": name}
                    rows.append(
                        place | {"time": stamp(START + hour * HOUR), "value": round(value, 3)}
                    )
        batches.append((START + (6 * number + 6.2) * HOUR, rows))
    faults = {
        "ozone in parts per billion": scaled("value", 1000, 3, parameter="ozone"),
        "one barometer in pascals": scaled("value", 100, station_id=103, parameter="pressure"),
        "a stuck sensor": changed(
            "constant", "value", lambda _: 5.5, station_id=102, parameter="humidity"
        ),
        "a silent station": without(station_id=104),
        "a silent sensor": without(station_id=105, parameter="dust"),
        "values sorted on their own": shuffled("value"),
        "local time": shifted("time", -4),
    }
    return Feed("sensor readings", batches, faults, 15)


def accounts(chance):
    """The same lines each business day, with totals that start again each month."""
    lines = {
        (side, f"account {n}"): chance.lognormvariate(6, 1.5) for side in "IO" for n in range(20)
    }
    batches, month, totals = [], 0, {}
    for day in (START + n * DAY for n in range(100) if n % 7 < 5):
        month, totals = day.month, totals if day.month == month else dict.fromkeys(lines, 0)
        rows = []
        for (side, name), level in lines.items():
            today = round(level * chance.lognormvariate(0, 0.3))
            totals[side, name] += today
            line = {"day": f"{day:%Y-%m-%d}", "side": side, "account": name}
            rows.append(line | {"today": today, "month_to_date": totals[side, name]})
        batches.append((day + (3 if day.weekday() == 4 else 1) * DAY + 8 * HOUR, rows))
    faults = {
        "amounts in thousandths": scaled("today", 1000),
        "one side's sign": scaled("today", -1, side="O"),
        "one line missing": without(side="I", account="account 7"),
        "amounts sorted on their own": shuffled("today"),
        "capitals": changed("respelled_value", "account", str.upper),
        "rows twice": repeated(4),
    }
    return Feed("business-day totals", batches, faults, 18)


def catalogue(chance):
    """A whole table each day, of which a few rows change, and on some days none."""

    def product(number):
        return {
            "article": f"{chance.choice('ABCDEFG')}{number:04}",
            "title": " ".join(chance.choices(["oak", "steel", "lamp", "shelf", "garden"], k=4)),
            "aisle": chance.choice(["home", "tools", "toys", "food", "sport"]),
            "price": round(chance.lognormvariate(3, 1), 2),
        }

    batches, rows = [], [product(number) for number in range(300)]
    for day in range(56):
        if chance.random() < 0.7:
            rows = [row for row in rows if chance.random() > 0.003] + [product(300 + day)]
            dearer = [row | {"price": round(row["price"] * 1.05, 2)} for row in rows]
            rows = [
                new if chance.random() < 0.02 else old
                for old, new in zip(rows, dearer, strict=True)
            ]
        batches.append((START + day * DAY, rows))
    faults = {
        "prices in cents": scaled("price", 100),
        "prices sorted on their own": shuffled("price"),
        "titles rewritten": changed("changed_rows", "title", lambda text: text[::-1], share=0.3),
        "an aisle missing": without(aisle="toys"),
        "the last 5% missing": cut_to(0.95),
        "a renamed column": renamed("title", "label"),
    }
    return Feed("daily snapshot", batches, faults, 12)


def orders(chance):
    """Nested records, each with a list of lines."""
    prices = {f"sku-{n}": round(chance.lognormvariate(3, 1), 2) for n in range(40)}

    def order(day, number):
        skus = chance.sample(list(prices), chance.randint(1, 4))
        return {
            "id": f"{day:03}-{number:04}",
            "placed": stamp(START + day * DAY + chance.triangular(7, 22, 12) * HOUR),
            "lines": [{"sku": s, "price": prices[s], "count": chance.randint(1, 5)} for s in skus],
        }

    def lines(kind, change, amount=None):
        spoil = changed(kind, "lines", lambda items: [each | change(each) for each in items])[1]
        return kind, spoil, amount

    sizes = [round(chance.gauss(90 if day % 7 > 4 else 150, 8)) for day in range(56)]
    batches = [
        (START + (day + 1.1) * DAY, [order(day, number) for number in range(size)])
        for day, size in enumerate(sizes)
    ]
    faults = {
        "prices in cents": lines("unit_change", lambda e: {"price": round(e["price"] * 100)}, 100),
        "no counts": lines("null_rate", lambda _: {"count": None}),
        "every count 1": lines("constant", lambda _: {"count": 1}),
        "capitals": lines("respelled_value", lambda each: {"sku": each["sku"].upper()}),
        "clock 6 hours behind": shifted("placed", -6),
    }
    return Feed("orders with lists", batches, faults, 12, "jsonl")


def main(seed):
    shapes = (accounts, catalogue, orders, sensors, rides)
    n = sum(score(shape(random.Random(seed)) for shape in shapes).values(), Counter())
    quiet = n["flagged"] <= MOST_FLAGGED * n["batches"] and not n["held"]
    found = n["caught"] >= LEAST_CAUGHT * n["tried"] and n["named"] >= LEAST_NAMED * n["tried"]
    if not quiet or not found or n["wrong"]:
        sys.exit("Accuracy is below the floor that this script sets.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
