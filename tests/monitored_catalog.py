"""What a table's catalog declares, in any database. A `shop` fixture says which."""

from random import Random

import pytest

from driftdesk.engine.api import InternalWorkspace as Workspace
from support import run, write_contract

CHECKS = [
    "a >= 0",
    "a > -3 AND a < 4",
    "a BETWEEN -2 AND 2",
    "a IN (0, 1, 3)",
    "b > 0",
    "b >= -1.5 AND b < 2.5",
    "c IN ('x', 'it''s', '007')",
    "(a <= 3 AND c IN ('x', 'a AND b')) AND b <= 2",
]
UNSAID = ["a > 0 OR b > 0", "NOT (a > 1)", "a NOT IN (2, 3)", "a + 1 > 0", "a > b - 9", "-a < 2"]


def test_a_draft_allows_the_rows_that_the_checks_of_its_table_allow(shop, tmp_path):
    """The oracle is the database. A check that no setting can say must refuse nothing."""
    random, workspace = Random(0), Workspace.create(tmp_path / "drafts")
    labels = ["x", "it''s", "007", "a AND b", "y"]
    rows = ", ".join(
        f"({n}, {random.randint(-4, 5)}, {random.randint(-6, 6) / 2}, '{random.choice(labels)}')"
        for n in range(300)
    )
    columns = "n INT PRIMARY KEY, a INT NOT NULL, b DOUBLE PRECISION, c VARCHAR(9)"
    shop.execute(f"CREATE TABLE every ({columns}); INSERT INTO every VALUES {rows}")
    records = [dict(zip("nabc", row, strict=True)) for row in shop.execute("SELECT * FROM every")]
    for number, check in enumerate([*CHECKS, " AND ".join(f"({c})" for c in UNSAID)]):
        shop.execute(
            f"""CREATE TABLE t{number} ({columns}, CHECK ({check}));
            INSERT INTO t{number} SELECT * FROM every WHERE {check} ORDER BY c DESC LIMIT 3"""
        )
        draft = workspace.draft(f"t{number}", database=shop.url, table=f"t{number}")
        contract = draft.document.contract
        assert (contract.key, contract.fields["a"].required) == (["n"], True)
        assert not contract.fields["b"].required
        where = check if check in CHECKS else "true"
        [(allowed,)] = shop.execute(f"SELECT count(*) FROM every WHERE {where}")
        assert workspace.ingest(f"t{number}", records).rows.quarantined == 300 - allowed, check


def test_a_draft_has_the_declared_key_and_every_value_of_an_enum(shop, tmp_path):
    shop.execute(
        """CREATE TYPE state AS ENUM ('new', 'paid', '1');
        CREATE TABLE sales (id INT, shop INT, code INT, state state, PRIMARY KEY (code, shop));
        INSERT INTO sales SELECT n, n % 2, n, '1' FROM generate_series(1, 50) s(n)"""
    )
    workspace = Workspace.create(tmp_path / "drafts")
    contract = dict(workspace.draft_tables(shop.url, None, overwrite=False, dry_run=False))[
        "sales"
    ].document.contract
    assert (contract.key, contract.key_scope) == (["code", "shop"], "source")
    assert contract.fields["state"].values == ["new", "paid", "1"]


STOCK = """source: stock
key: [id]
fields:
  id: {type: integer}
  qty: {type: integer, required: true}
  state: {type: string, values: [new, paid]}
  note: {type: string}
"""


def stock(workspace, shop):
    write_contract(workspace, STOCK, "stock")
    shop.execute(
        """CREATE TYPE state AS ENUM ('new', 'paid');
        CREATE TABLE stock (id INT, qty INT, state state, note TEXT, load_id INT)"""
    )
    for number in (1, 2):
        shop.execute(
            f"""INSERT INTO stock SELECT 100 * {number} + n, 1 + n * 7 % 31,
                CAST(CASE n % 2 WHEN 0 THEN 'new' ELSE 'paid' END AS state), 'n' || n, {number}
            FROM generate_series(1, 30) s(n)"""
        )


def relabelling(shop):
    if shop.url.startswith("postgres"):
        return "ALTER TYPE state RENAME VALUE 'paid' TO 'settled'"
    labels = "ENUM ('new', 'settled') USING replace(state::TEXT, 'paid', 'settled')"
    return f"ALTER TABLE stock ALTER state TYPE {labels}"


@pytest.mark.parametrize(
    ("change", "severity", "said", "has_fix"),
    [
        ("DROP qty", "critical", "qty was dropped", False),
        ("RENAME note TO remark", "warn", "note was renamed to remark", True),
        ("RENAME qty TO amount", "critical", "qty was renamed to amount", True),
        ("ALTER qty TYPE TEXT USING qty || ' pcs'", "critical", "qty went from integer to", False),
        (None, "critical", "'paid' of state is now 'settled'", True),
    ],
)
def test_a_changed_column_is_one_incident_with_or_without_new_rows(
    workspace, shop, change, severity, said, has_fix
):
    stock(workspace, shop)
    workspace.monitor("stock", shop.url, table="stock", batch_by="load_id")
    shop.execute(f"ALTER TABLE stock {change}" if change else relabelling(shop))
    assert "columns of stock have changed" in workspace.verify()[0].problems[-1]
    workspace.monitor("stock")
    [found] = workspace.incidents()
    assert (found.severity, said in found.finding.message) == (severity, True)
    shop.execute(
        """CREATE TABLE more AS SELECT * FROM stock WHERE load_id = 2;
        UPDATE more SET id = id + 100, load_id = 3; INSERT INTO stock SELECT * FROM more"""
    )
    workspace.monitor("stock")
    assert workspace.incidents() == [found]
    if has_fix:
        assert workspace.fix(found.incident).resolved == [found.incident]
        assert workspace.quarantine("stock") == []
    else:
        workspace.dismiss(found.incident, why="it was meant")
    workspace.monitor("stock", full=True)
    assert workspace.incidents() == []


def test_a_column_that_is_changed_back_ends_its_incident(workspace, shop, monkeypatch):
    for name, value in shop.env.items():
        monkeypatch.setenv(name, value)
    stock(workspace, shop)
    workspace.monitor("stock", shop.url, table="stock", batch_by="load_id")
    workspace.repair("b-1", "qty", scale=2)  # Its SQL is never run, and can no longer be.
    shop.execute("ALTER TABLE stock RENAME qty TO amount")
    result = run("monitor", "stock", workspace=workspace)
    assert (result.returncode, "qty was renamed to amount" in result.stdout) == (1, True)
    shop.execute("ALTER TABLE stock RENAME amount TO qty")
    workspace.monitor("stock")
    assert (workspace.incidents(), workspace.quarantine("stock")) == ([], [])


@pytest.mark.parametrize("by", ["batch_by", "cursor"])
@pytest.mark.parametrize(
    "change", ["DROP qty", "RENAME note TO remark", "ALTER qty TYPE TEXT", None]
)
def test_a_changed_column_of_an_ingested_table_is_one_incident(workspace, shop, by, change):
    stock(workspace, shop)
    where = {"database": shop.url, "table": "stock", by: "load_id"}
    list(workspace.load("stock", **where))
    shop.execute(f"ALTER TABLE stock {change}" if change else relabelling(shop))
    for _ in range(2):
        list(workspace.load("stock", **where))
        assert len(workspace.incidents()) == 1, [i.finding.message for i in workspace.incidents()]
