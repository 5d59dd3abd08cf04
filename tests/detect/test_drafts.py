"""What `infer` makes of a feed's shape, and how its guesses give way."""

import random

import pytest
from detect.shop import alarms

from driftdesk.engine.contract.load import load
from support import CONTRACT, orders, write_contract, write_csv


@pytest.fixture
def infer(workspace, tmp_path):
    def infer(batches):
        paths = (tmp_path / f"2025-03-{day:02}.csv" for day in range(1, 29))
        files = [write_csv(path, rows) for path, rows in zip(paths, batches, strict=False)]
        return load(workspace.infer("orders", files, overwrite=True)).contract, files

    return infer


def readings(day):
    chance = random.Random(day)
    return [
        {"station": f"s{n}", "measure": m, "time": f"2025-03-{day:02}T{hour:02}:00:00Z"}
        | {"value": round(chance.random(), 4)}
        for n in range(5)
        for m in ("ozone", "dust", "heat")
        for hour in range(4)
    ]


def test_a_long_table_gets_a_composite_key(infer):
    contract, _ = infer(readings(day) for day in (1, 2))
    assert (contract.key, contract.snapshot) == (["station", "measure", "time"], False)


def test_a_whole_table_is_a_snapshot_and_a_stray_does_not_cost_it_its_values(infer):
    def table(day):
        sectors = ["Energy", "Health", "Retail", "Transport"]
        rows = [{"code": f"c{n}", "sector": sectors[n % 4], "staff": n} for n in range(day, 200)]
        return [*rows, *[{"code": "x", "sector": "Airlines", "staff": 1}] * (day == 1)]

    contract, _ = infer(table(day) for day in range(3))
    assert (contract.key, contract.snapshot) == (["code"], True)
    assert contract.fields["sector"].values == ["Energy", "Health", "Retail", "Transport"]


def test_no_sample_is_held_or_repaired_for_differing_from_the_others(workspace, infer):
    def cases(day):
        return [{"place": f"p{n}", "cases": (n + 3) * 10 ** (day // 3)} for n in range(60 + day)]

    _, files = infer(cases(day) for day in range(5))
    reports = [workspace.ingest("orders", file) for file in files]
    assert [report.status for report in reports] == ["landed"] * 5
    assert not any(f.fix and f.fix.repairs for report in reports for f in report.findings)


def test_a_drafted_rule_says_so_and_offers_its_edit(workspace, infer, tmp_path):
    infer([orders(1, 60)])
    rows = orders(61, 60, note={70: None})
    report = workspace.ingest("orders", write_csv(tmp_path / "next.csv", rows))
    (finding,) = alarms(report)
    assert "only drafted" in finding.action
    workspace.fix(report.batch)
    assert workspace.report(report.batch).rows.landed == 60


@pytest.mark.parametrize("amount", [-40, None, 12.5])
def test_a_written_rule_offers_its_edit_too(workspace, tmp_path, amount):
    write_contract(workspace, CONTRACT)
    rows = orders(1, 60, amount={7: amount})
    report = workspace.ingest("orders", write_csv(tmp_path / "a.csv", rows))
    (finding,) = alarms(report)
    assert "drafted" not in finding.action
    workspace.fix(report.batch)
    assert workspace.report(report.batch).rows.landed == 60
