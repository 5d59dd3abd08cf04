"""A whole shift from the console alone, on a feed that was loaded with nobody watching."""

from datetime import UTC, datetime, timedelta
from random import Random

from support import assert_sound, column, query, write_contract, write_csv

CONTRACT = """\
source: cases
key: [Province/State, Country/Region]
key_scope: batch
fields:
  Province/State: {type: string}
  Country/Region: {type: string, required: true}
  Confirmed: {type: integer, required: true}
consumers:
  dashboard: [Country/Region, Confirmed]
"""
DAYS, RELABELLED, RENAMED, CUT_SHORT = 9, 4, 6, 7


def report(day):
    """China changes its name. Later two columns do, and the US is split into counties."""
    random, china = Random(day), "China" if day >= RELABELLED else "Mainland China"
    places = [(f"province {n}", china, "") for n in range(30)]
    places += [("", f"country {n}", "") for n in range(30)]
    counties = [f"county {n}" for n in range(3)] if day >= RENAMED else [""]
    places += [(f"state {n}", "US", county) for n in range(10) for county in counties]
    rows = []
    for province, country, county in places:
        confirmed = random.randint(100, 900)
        new = {"Admin2": county, "Province_State": province, "Country_Region": country}
        old = {"Province/State": province, "Country/Region": country}
        more = {"Active": confirmed // 2} if day >= RENAMED else {}
        rows.append((new if day >= RENAMED else old) | {"Confirmed": confirmed} | more)
    return rows


async def test_a_shift_ends_with_every_day_landed_once(console, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (workspace.path / "contracts" / "orders.yaml").unlink()
    write_contract(workspace, CONTRACT, "cases")
    for day in range(DAYS):
        rows = report(day)[: 61 if day == CUT_SHORT else None]
        at = datetime.now(UTC) - timedelta(days=DAYS - 1 - day)
        workspace.ingest("cases", write_csv(tmp_path / f"day-{day}.csv", rows), at)
    (tmp_path / "republished").mkdir()
    write_csv(tmp_path / "republished" / f"day-{CUT_SHORT}.csv", report(CUT_SHORT))
    rename = next(i for i in workspace.incidents() if i.finding.kind == "renamed_field")

    async with console(incident=rename.incident) as ui:
        await ui.sees("The export has a new layout", "3 batches are held")
        await ui.press("f")
        await ui.sees("must be unique")
        await ui.press("s", "e", "n", "tab", "tab", "enter", "s", "e", "K", "tab", "tab")
        await ui.press("down", "tab", "enter")
        await ui.confirm("Country/Region, Admin2", "241 rows would land")

        await ui.press("L")
        await ui.answer(f"republished/day-{CUT_SHORT}")
        await ui.sees(f"is also called day-{CUT_SHORT}.csv")
        await ui.press("r")
        await ui.confirm("29 rows entered")

        await ui.press("m")
        await ui.answer("Mainland China")
        await ui.sees("▶ China")
        await ui.press("enter")
        await ui.confirm("120 rows changed", "Mainland China → China")

        await ui.press("7", "/")
        await ui.answer("a new layout")
        await ui.press("w")
        await ui.sees("Saved")

    days = """SELECT parse_filename(name), count(*)
        FROM landing.cases JOIN ledger.batches ON batch = _batch"""
    assert query(workspace, f"{days} GROUP BY 1 ORDER BY 1") == [
        (f"day-{day}.csv", len(report(day))) for day in range(DAYS)
    ]
    countries = 'SELECT DISTINCT "Country/Region" AS name FROM landing.cases'
    assert column(workspace, f"FROM ({countries}) WHERE name LIKE '%China'") == ["China"]
    filled = "SELECT count(Admin2), count(Active) FROM landing.cases"
    assert query(workspace, filled) == [(90, 270)]
    written = (tmp_path / f"cases-{rename.incident}.md").read_text()
    assert "- Batches: 3, of which 3 held" in written
    assert "- Consumers affected: dashboard" in written
    assert_sound(workspace)
