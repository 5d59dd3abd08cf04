"""A real `dbt build` on the published catalog, while loads go on."""

import os
import shutil
import subprocess
import time

import duckdb

from driftdesk import Workspace
from support import CONTRACT, orders, run, write_contract

PROJECT = {
    "dbt_project.yml": "name: shop\nprofile: shop\nflags: {send_anonymous_usage_stats: false}",
    "profiles.yml": """shop:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: marts.duckdb
      attach: [{path: ../workspace/published/catalog.duckdb, read_only: true}]
""",
    "models/revenue.sql": """{{ config(materialized='table') }}
        select sum(amount) as cents, count(*) as n from {{ source('driftdesk', 'orders') }}""",
    "models/notes.sql": "select note from {{ source('driftdesk', 'orders') }}",
    "models/board.yml": """exposures:
  - {name: finance_board, type: dashboard, owner: {name: Ann}, depends_on: ["ref('revenue')"]}""",
}
SETTINGS = """dbt_manifest = "../shop/target/manifest.json"
[publish]
orders = "published"
"""


def test_dbt_builds_while_loads_go_on_and_incidents_name_its_models(workspace, deliver, tmp_path):
    assert shutil.which("dbt"), "This test needs dbt: run it with make test-dbt"
    (workspace.path / "driftdesk.toml").write_text(SETTINGS)
    Workspace.__init__(workspace, workspace.path)
    odd = '  Order: {type: string, description: "{{ x"}\nrules: {low: amount < 9999}\n'
    write_contract(workspace, CONTRACT.replace("consumers", f"{odd}consumers"))
    project = tmp_path / "shop"
    (project / "models").mkdir(parents=True)
    for name, text in PROJECT.items():
        (project / name).write_text(text)
    deliver(orders(1, 10))
    run(
        "contract",
        "export",
        "orders",
        "--dbt",
        "-o",
        project / "models/sources.yml",
        workspace=workspace,
    )

    quiet = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "PYTHONPATH": ""}
    command, loads = ["dbt", "build", "--no-version-check"], 1
    with (
        (tmp_path / "dbt.log").open("w") as log,
        subprocess.Popen(command, cwd=project, env=os.environ | quiet, stdout=log) as dbt,
    ):
        while dbt.poll() is None:
            assert deliver(orders(loads * 10 + 1, 10)).status == "landed"
            loads += 1
            time.sleep(0.5)
    said = (tmp_path / "dbt.log").read_text()
    assert (dbt.returncode, "PASS=7" in said) == (0, True), said
    with duckdb.connect(project / "marts.duckdb") as marts:
        ((cents, count),) = marts.execute("FROM revenue").fetchall()
    assert (count % 10, cents) == (0, sum(row["amount"] for row in orders(1, count)))

    deliver(orders(9000, 10, amount={9000: 10_000}))
    (incident,) = [each for each in workspace.status()[0].incidents if each.finding.check == "low"]
    assert incident.consumers == ["finance", "finance_board (dashboard)", "revenue"]
