"""What a table's catalog declares, in any database. A `shop` fixture says which."""

from random import Random

from driftdesk import Workspace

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
