"""A shop's daily order lines, with the regularities of a real feed, and ways to spoil them."""

import math
import random
from datetime import UTC, datetime, timedelta

START = datetime(2025, 3, 3, tzinfo=UTC)
DAYS = 22
PRODUCTS = {f"SKU-{n:03}": 199 + n * n * 37 % 9000 for n in range(60)}
CONTRACT = """\
source: shop
key: [id]
event_time: placed_at
fields:
  id: {type: string, required: true}
  placed_at: {type: timestamp, required: true}
  region: {type: string, required: true}
  currency: {type: string, required: true, values: [EUR, USD]}
  sku: {type: string, required: true}
  price: {type: integer, required: true, unit: cents}
  weight: {type: number}
  zip: {type: string}
  note: {type: string}
  gift: {type: boolean}
  email: {type: string, sensitive: true}
  salary: {type: integer, sensitive: true}
metrics:
  revenue: sum(price) / 100
"""


def lines(day):
    chance, midnight = random.Random(day), START + timedelta(days=day)
    count = round(chance.gauss(240 if midnight.weekday() > 4 else 400, 6))
    hours = sorted(chance.triangular(7, 22, 12) for _ in range(count))
    return [_line(chance, f"{day}-{n}", midnight + timedelta(hours=h)) for n, h in enumerate(hours)]


def _line(chance, name, moment):
    sku = chance.choice(list(PRODUCTS))
    return {
        "id": f"o-{name:0>8}",
        "placed_at": f"{moment:%Y-%m-%dT%H:%M:%SZ}",
        "region": chance.choices(["EU", "US", "IN", "BR"], [5, 3, 2, 1])[0],
        "currency": chance.choice(["EUR", "USD"]),
        "sku": sku,
        "price": PRODUCTS[sku],
        "weight": round(math.exp(chance.gauss(2, 0.5)), 2),
        "zip": f"{chance.randint(1000, 60000):05}",
        "note": f"Leave at door {chance.randint(1, 10**6)}" if chance.random() < 0.7 else None,
        "gift": chance.choice(["true", "false"]),
        "email": f"user{chance.randint(1, 300)}@example.com",
        "salary": chance.randint(30_001, 39_999),
    }


def arrival(day):
    return START + timedelta(days=day + 1, hours=2)


def changed(field, change, where=lambda number, row: True):
    def spoil(rows):
        return [
            row | {field: change(row[field])} if row[field] is not None and where(n, row) else row
            for n, row in enumerate(rows)
        ]

    return spoil


def renamed(old, new):
    return lambda rows: [{new if k == old else k: v for k, v in row.items()} for row in rows]


def later(hours, spelling="%Y-%m-%dT%H:%M:%SZ"):
    return lambda text: (datetime.fromisoformat(text) + timedelta(hours=hours)).strftime(spelling)


def in_india(number, row):
    return row["region"] == "IN"


def every(step):
    return lambda number, row: number % step == 0


def alarms(report):
    return [finding for finding in report.findings if finding.alarming]


def said(report):
    return [(finding.severity, finding.kind, *finding.fields) for finding in alarms(report)]
