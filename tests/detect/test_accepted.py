"""Once a person has let a state in, it does not alarm again. A worse one does."""

import pytest
from detect import shop
from detect.shop import alarms, changed, every, in_india

from support import write_contract

STATES = {
    "nulls": changed("weight", lambda _: None, every(4)),
    "nulls in a region": changed("weight", lambda _: None, in_india),
    "an empty field": changed("weight", lambda _: None),
    "a missing field": lambda rows: [{k: v for k, v in r.items() if k != "weight"} for r in rows],
    "a default": changed("weight", lambda _: 0, every(3)),
    "another unit": changed("weight", lambda kg: round(kg * 1000)),
    "rounding": changed("weight", lambda kg: round(kg) + 1),
    "a lost region": lambda rows: [row for row in rows if row["region"] != "IN"],
    "half the rows": lambda rows: rows[::2],
}


@pytest.mark.parametrize("name", STATES)
def test_an_accepted_state_does_not_alarm_again(own, ingest, name):
    first = ingest(STATES[name])
    assert alarms(first)
    own.accept(first.batch)
    for day in range(1, 4):
        assert alarms(ingest(STATES[name], shop.DAYS + day)) == []


def test_a_state_that_is_worse_than_the_accepted_one_alarms(own, ingest):
    own.accept(ingest(changed("weight", lambda _: None, every(8))).batch)
    worse = ingest(changed("weight", lambda _: None, every(2)), shop.DAYS + 1)
    assert [finding.kind for finding in alarms(worse)] == ["null_rate"]


def test_a_state_that_was_accepted_and_has_passed_alarms_when_it_comes_back(own, ingest):
    own.accept(ingest(STATES["nulls"]).batch)
    ingest(list, shop.DAYS + 1)
    assert alarms(ingest(STATES["nulls"], shop.DAYS + 2))


def test_making_a_field_optional_accepts_its_gaps(own, ingest):
    text = shop.CONTRACT.replace("weight: {type: number", "weight: {required: true, type: number")
    write_contract(own, text, "shop")
    held = ingest(STATES["nulls"])
    assert held.status == "held"
    own.edit("shop", set=("weight", "required", False), replay=True)
    assert own.incidents() == alarms(ingest(STATES["nulls"], shop.DAYS + 1)) == []
