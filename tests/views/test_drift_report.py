"""A batch against its baseline, and its exports."""

import json

import pytest

from driftdesk.engine.gate.profile import FieldProfile
from driftdesk.engine.model.actions import Selection
from driftdesk.engine.views.distributions import distribution
from driftdesk.engine.views.drift import drift_report
from driftdesk.engine.views.layout.markdown import report_as_markdown
from driftdesk.engine.views.layout.report import drift_blocks
from driftdesk.engine.views.rows import quarantined
from driftdesk.tui.drawing.report import draw_blocks
from support import CONTRACT, orders, run, write_contract


def shares(report, field):
    (found,) = (each for each in report.comparisons if each.field == field)
    return {share.label: (share.usual, share.batch) for share in found.distribution.shares}


def test_values_and_histograms_share_their_bins(workspace, deliver):
    deliver(orders(1, 100))
    dearer = {row["id"]: row["amount"] + 1000 for row in orders(101, 100)}
    deliver(orders(101, 100, amount=dearer, currency={102: "CAD"}))
    report = workspace.view(drift_report, "2")
    assert shares(report, "currency") == {"USD": (0.5, 0.5), "EUR": (0.5, 0.49), "CAD": (0, 0.01)}
    usual, batch = zip(*shares(report, "amount").values(), strict=True)
    assert (sum(usual), sum(batch)) == pytest.approx((1, 1))
    assert usual[0] > 0 == batch[0]
    assert batch[-1] > 0 == usual[-1]


def test_the_baseline_leaves_out_held_and_later_batches(workspace, deliver):
    deliver(orders(1, 20))
    assert deliver(orders(21, 20, currency=dict.fromkeys(range(21, 41), "CAD"))).status == "held"
    deliver(orders(41, 20))
    deliver(orders(61, 20))
    assert {each.batches for each in workspace.view(drift_report, "3").comparisons} == {1}
    assert workspace.view(drift_report, "1").comparisons == []


def test_a_sensitive_field_stays_masked_under_a_new_name(workspace, deliver):
    spec = "note: {type: string, required: true, sensitive: true}"
    write_contract(workspace, CONTRACT.replace("note: {type: string}", spec))
    notes = {n: f"secret {n % 4}" for n in range(1, 101)}
    deliver(orders(1, 100, note=notes))
    renamed = [
        {"note_text" if name == "note" else name: value for name, value in row.items()}
        | {"id": row["id"] + 100}
        for row in orders(1, 100, note=notes)
    ]
    deliver(renamed)
    report = workspace.view(drift_report, "2")
    assert [(each.change, each.field) for each in report.schema_changes] == [("renamed", "note")]
    page = workspace.view(quarantined, "orders", Selection(), 0, 5)
    assert page.records[0].cells["note_text"] == "***"
    assert "secret" not in report.model_dump_json() + page.model_dump_json()


def test_markdown_treats_data_as_text(workspace, deliver):
    deliver(orders(1, 20))
    deliver(orders(21, 20, currency={21: "a|b <img> [x](y) @all \x1b"}))
    text = report_as_markdown(workspace.view(drift_report, "2"))
    assert r"| a\|b \<img\> \[x\](y) \@all \\x1b | 0% | 5% |" in text
    assert "<img>" not in text


def test_the_report_command_exports(workspace, deliver):
    deliver([row | {"tip": 1} for row in orders(1, 20, currency={3: "CAD"})])
    markdown = run("report", "1", "--markdown", workspace=workspace).stdout
    assert markdown.startswith("# orders: b-000001 is landed")
    assert "- Suggested fix: approve 'CAD' in currency" in markdown
    exported = json.loads(run("report", "1", "--json", workspace=workspace).stdout)
    assert exported["schema_changes"][0]["field"] == "tip"


def test_rare_values_that_went_do_not_crowd_out_a_big_mover():
    def field(top):
        return FieldProfile(rows=sum(top.values()), distinct=len(top), top=top)

    before = field({"Mainland China": 30, "US": 160} | {f"old {n}": 1 for n in range(10)})
    after = field({"Mainland China": 2, "China": 30, "US": 168})
    labels = {share.label for share in distribution(before, after, numeric=False).shares}
    assert {"Mainland China", "China", "old 0"} <= labels


def test_the_terminal_the_console_and_markdown_give_the_same_facts(workspace, deliver):
    deliver(orders(1, 20, currency={3: "CAD"}))
    report = workspace.views.drift_report("1")
    (finding,) = report.findings
    media = [
        run("report", "1", workspace=workspace).stdout,
        "\n".join(line.plain for line in draw_blocks(drift_blocks(report), 1000)),
        report_as_markdown(report),
    ]
    facts = [
        "20 rows: 19 landed, 1 quarantined",
        "contract version 1",
        finding.message,
        finding.fix.describe(),
        "currency = CAD",
    ]
    assert [[fact for fact in facts if fact not in text] for text in media] == [[], [], []]
