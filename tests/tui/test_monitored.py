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
    [saved] = workspace.path.glob("fixes/*.sql")
    assert 'DELETE FROM "main"."rejects"' in saved.read_text()
