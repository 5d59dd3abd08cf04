"""A finding's own fix gives back the rows that should have come, and the finding goes."""

import pytest
from detect import shop
from detect.shop import alarms, changed, every, in_india, later, renamed

from driftdesk import Workspace
from driftdesk.engine.detect import diagnose
from driftdesk.engine.detect.detectors import units
from support import assert_sound, write_contract

FIXES = {
    "cents to dollars": ("unit_change", changed("price", lambda cents: f"{cents / 100:.2f}")),
    "one region": ("unit_change", changed("price", lambda cents: cents * 100, in_india)),
    "some rows": ("unit_change", changed("weight", lambda kg: round(kg * 1000), every(10))),
    "most rows": (
        "unit_change",
        changed("weight", lambda kg: round(kg * 1000), lambda n, _: n % 10),
    ),
    "a flipped sign": ("unit_change", changed("weight", lambda kg: -kg)),
    "one region's sign": ("unit_change", changed("price", lambda cents: -cents, in_india)),
    "a shifted clock": ("time_shift", changed("placed_at", later(-5))),
    "one region's clock": ("time_shift", changed("placed_at", later(8), in_india)),
    "local time": ("time_shift", changed("placed_at", later(4, "%Y-%m-%d %H:%M:%S"))),
    "no offset": ("format_change", changed("placed_at", later(0, "%Y-%m-%d %H:%M:%S"))),
    "a date format": ("format_change", changed("placed_at", later(0, "%d/%b/%Y:%H:%M:%S %z"))),
    "a rename": ("renamed_field", renamed("sku", "article")),
    "an empty old name": (
        "renamed_field",
        lambda rows: [row | {"weight": None, "mass": row["weight"]} for row in rows],
    ),
    "a swap": (
        "swapped_fields",
        lambda rows: [row | {"region": row["sku"], "sku": row["region"]} for row in rows],
    ),
    "another case": ("respelled_value", changed("region", str.lower, every(5))),
    "other truths": ("respelled_value", changed("gift", {"true": "Y", "false": "N"}.get)),
    "a relabel": ("vanished_value", changed("region", lambda _: "India", in_india)),
    "lost zeros": ("format_change", changed("zip", int)),
    "thousands": ("format_change", changed("price", lambda cents: f"{cents:,}")),
}


@pytest.mark.parametrize("name", FIXES)
def test_the_fix_restores_the_batch(own, ingest, name):
    kind, spoil = FIXES[name]
    report = ingest(spoil)
    (finding,) = alarms(report)
    assert finding.kind == kind and finding.fix, finding
    workspace = Workspace(own.path)
    workspace.fix(report.batch)
    assert alarms(own.report(report.batch)) == []
    landed = own.sql(
        f"""SELECT id, strftime(placed_at AT TIME ZONE 'UTC', '%Y-%m-%dT%H:%M:%SZ') AS placed_at,
            region, currency, sku, price, weight, zip, note, gift::VARCHAR AS gift, email, salary
        FROM landing.shop WHERE _batch = '{report.batch}' ORDER BY _row"""
    )
    assert landed.to_pylist() == shop.lines(shop.DAYS)


def test_a_new_word_for_null_is_offered_as_a_token(check):
    (finding,) = alarms(check(changed("weight", lambda _: "N/A", every(100))))
    assert finding.fix.describe() == "read 'N/A' as null in weight"


def test_a_new_field_is_offered_with_its_type_once(ingest):
    def with_floor(rows):
        return [row | {"floor": n % 9} for n, row in enumerate(rows)]

    (finding,) = ingest(with_floor).findings
    assert (finding.severity, finding.fix.describe()) == ("info", "adopt floor as integer")
    assert ingest(with_floor, shop.DAYS + 1).findings == []


@pytest.mark.parametrize("name", ["cents to dollars", "a shifted clock", "a swap"])
def test_a_repair_that_the_producer_has_made_needless_is_stopped(own, ingest, name):
    own.fix(ingest(FIXES[name][1]).batch, onward=True)
    back = ingest(list, shop.DAYS + 1)
    (finding,) = alarms(back)
    assert (back.status, finding.fix.describe()) == ("held", "stop repair 1")

    own.undo(own.fix(back.batch).commit)
    assert [repair.stopped for repair in own.repairs("shop")] == [False]
    own.fix(back.batch)
    assert alarms(own.report(back.batch)) == alarms(ingest(list, shop.DAYS + 2)) == []
    assert_sound(own)


def test_a_repair_is_offered_only_if_it_makes_the_batch_usual(check):
    def scaled_and_shuffled(rows):
        prices = [row["price"] * 100 for row in rows]
        return [row | {"price": price} for row, price in zip(rows, prices[::-1], strict=True)]

    found = alarms(check(scaled_and_shuffled))
    assert found and not any(finding.fix for finding in found)


def test_a_fix_covers_every_field_of_its_finding(own, ingest):
    text = shop.CONTRACT.replace("weight: {", "weight: {required: true, ")
    write_contract(own, text.replace("zip: {", "zip: {required: true, "), "shop")

    def emptied(rows):
        return [row | {"weight": None, "zip": None} if n % 3 else row for n, row in enumerate(rows)]

    own.fix(ingest(emptied).batch)
    assert alarms(ingest(emptied, shop.DAYS + 1)) == []


@pytest.mark.parametrize(("rival", "offered"), [("0.1", "0.01"), ("0.01001", None)])
def test_of_two_rival_repairs_one_is_offered_only_if_it_alone_works(
    check, monkeypatch, rival, offered
):
    def guesser(context):
        for finding in units.detect(context):
            repair = finding.fix.repairs[0].but(argument=rival)
            yield finding.but(fix=finding.fix.but(repairs=[repair]), rows=10**6)

    stages = {q: (*s, guesser) if units.detect in s else s for q, s in diagnose._STAGES.items()}
    monkeypatch.setattr(diagnose, "_STAGES", stages)
    (finding,) = alarms(check(changed("weight", lambda kg: round(kg * 100))))
    assert (finding.fix and finding.fix.repairs[0].argument) == offered


def test_a_word_for_null_in_a_required_field_has_no_fix_as_its_rows_would_still_fail(check):
    (finding,) = alarms(check(changed("price", lambda _: "N/A", every(50))))
    assert finding.quarantined and not finding.fix
