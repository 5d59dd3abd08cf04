from pathlib import Path

import duckdb
from monitored import TABLES


async def test_a_fix_is_previewed_and_saved_as_sql(console, workspace, tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as db:
        db.execute(
            f"""{TABLES}; INSERT INTO orders SELECT range, 5, 'EUR', 'n', 'a' FROM range(20);
            INSERT INTO rejects VALUES (21, '5', 'CAD', 'n', 'a', 'no such currency')"""
        )
    workspace.monitor(
        "orders", tmp_path / "shop.duckdb", table="orders", quarantine_table="rejects"
    )
    async with console(workspace) as ui:
        await ui.press("4")
        await ui.sees("no such currency", "CAD")
        await ui.press("1", "f")
        await ui.sees("y confirm", "1 row would land", "stays as it is")
        await ui.press("y")
        await ui.sees("Not run yet")
        await ui.press("escape")
        await ui.sees("Its fix waits as SQL. Run fixes/")
        await ui.press("u")
        await ui.confirm("undo commit")
        await ui.sees("f if the data is right")
    assert "fixes/" not in workspace.handover()
    [saved] = workspace.path.glob("fixes/*.sql")
    assert 'DELETE FROM "main"."rejects"' in saved.read_text()


async def test_saved_sql_is_shown_until_it_is_run_or_deleted(console, workspace, tmp_path):
    shop = tmp_path / "shop.duckdb"
    with duckdb.connect(shop) as db:
        db.execute(f"{TABLES}; INSERT INTO orders SELECT range, 5, 'EUR', 'n', 'a' FROM range(20)")
    workspace.monitor("orders", shop, table="orders")
    unwanted = Path(workspace.repair("1", "amount", scale=7).sql_file)
    assert not workspace.incidents()
    async with console(workspace) as ui:
        await ui.sees("1 of 1 need you", "A fix waits as SQL", unwanted.name)
        await ui.press("u")
        await ui.sees("Your last action cannot be undone", "multiply amount by 7")
    assert f"Now: run the SQL in fixes/{unwanted.name}" in workspace.handover()
    unwanted.unlink()
    wanted = Path(workspace.repair("1", "amount", scale=10).sql_file)
    assert workspace.status()[0].waiting_sql == [f"fixes/{wanted.name}"]
    with duckdb.connect(shop) as db:
        db.execute(wanted.read_text())
    workspace.monitor("orders")
    assert "fixes/" not in workspace.handover()
