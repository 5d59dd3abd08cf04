"""A report made before its fields were marked sensitive gives none of their values away."""

import re

import pytest
from detect import shop
from detect.shop import alarms, changed, every, in_india, later

from support import write_contract

FAULTS = {
    "a median": (changed("price", lambda cents: cents * 100, in_india), r"IN|about \d"),
    "a default": (changed("weight", lambda _: 31.25), r"31\.25"),
    "a limit": (changed("weight", lambda kilos: round(kilos + 4, 2)), r"above \d"),
    "a spelling": (changed("region", str.lower, every(5)), r"\b(eu|EU|us|US)\b"),
    "a length": (changed("note", lambda text: text[:17]), r"door|at 17"),
    "a lost value": (lambda rows: [row for row in rows if row["region"] != "BR"], "BR"),
    "a relabel": (changed("region", lambda _: "India", in_india), "India|IN"),
    "a new value": (changed("currency", lambda _: "CAD", every(50)), "CAD|EUR"),
    "a wrong type": (changed("price", lambda _: "free", every(200)), "free"),
    "another format": (changed("price", lambda cents: f"{cents:,}"), r"\d,\d{3}"),
    "a segment's clock": (changed("placed_at", later(8), in_india), "IN|2025"),
    "a segment's nulls": (changed("weight", lambda _: None, in_india), "IN"),
}
WORDS = {"message", "expected", "observed", "action", "examples", "values", "segment"}


@pytest.mark.parametrize("name", FAULTS)
def test_masking_finds_every_value(own, ingest, name):
    spoil, secret = FAULTS[name]
    public = shop.CONTRACT.replace(", sensitive: true", "")
    write_contract(own, public, "shop")
    report = ingest(spoil)
    write_contract(own, public.replace("{type:", "{sensitive: true, type:"), "shop")
    masked = own.report(report.batch)
    before, after = (alarms(each)[0].model_dump_json(include=WORDS) for each in (report, masked))
    assert re.search(secret, before)
    assert not re.search(secret, after)
