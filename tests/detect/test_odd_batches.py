"""However few or odd its rows are, a batch gets a diagnosis and no exception."""

import random

from detect.feed import Feed
from detect.test_shapes import HOUR, trips

CONTRACT = """key: [cab, start]
event_time: start
fields: {cab: {type: string}, start: {type: timestamp}, end: {type: timestamp}, km: {type: number},
  riders: {type: integer}, fare: {type: number}}"""
ODD = {"cab": ["x"], "start": ["1970-01-01T00:00:00Z"], "end": ["9999-12-31T00:00:00Z"]}


def odd(hour, chance):
    rows = [
        row | {"cab": f"cab {n % 9}", "fare": round(row["km"] * 2, 2)}
        for n, row in enumerate(trips(hour, chance))
    ][: chance.choice([1, 2, 5, 40, 40, 40])]
    for name in chance.sample(list(rows[0]), chance.choice([0, 0, 1, 2])):
        value = chance.choice([None, "?", *ODD.get(name, [0, -1, 10**15])])
        share = chance.choice([0.3, 1])
        rows = [row | {name: value} if chance.random() < share else row for row in rows]
    return rows


def test_odd_batches_after_odd_batches(tmp_path):
    feed = Feed(tmp_path, CONTRACT, odd, 0, HOUR)
    for number in range(26):
        rows = odd(number, random.Random(number))
        assert all("nan" not in finding.message.split() for finding in feed.findings(rows))
        feed.history = feed.extended(feed.history, rows)
