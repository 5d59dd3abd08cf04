"""The command lines and Python calls whose results are recorded for each release.

A recorded fact names its line, so never change or remove a line, or what comes before it. Add
lines at the end of a story, or add a story.
"""

CONTRACT = """\
source: s
key: [id]
halt_above: 30%
metrics: {total: sum(amount)}
fields:
  id: {type: integer, required: true}
  amount: {type: integer}
  currency: {type: string, values: [EUR]}
"""
FILES = {
    "a.csv": "1,5,EUR\n2,6,EUR\n3,7,EUR\n4,8,CAD\n",
    "b.csv": "5,5,MXN\n6,6,EUR\n",
    "c.csv": "7,5,EUR\n8,6,EUR\n9,6,EUR\n10,x,EUR\n",
}

# Each of these runs with --json, in a workspace that has only the contract and the files above.
TRIAGE = """\
check s a.csv
ingest s a.csv
ingest s b.csv
ingest s c.csv
ingest s missing.csv
status
report 2
quarantine s
ack i-1
snooze i-1 1h
note i-1 hello
approve s currency CAD --replay
replay s
fix 2
edit s --alias amount sum --dry-run
repair 1 amount --scale 100
repairs s
accept 3
discard s --batch 3 --why junk
retract 3 --why junk
undo 13
log
sql from(select(1)as"one")
export s -o s.parquet
rebuild s -o rebuilt.parquet
prune --older-than 30d --dry-run
verify
contract diff contracts/s.yaml contracts/s.yaml
contract test contracts/s.yaml a.csv
"""

# The stories below also have these settings, files and tables. The route's variable is never set,
# so its alerts stay undelivered.
SETTINGS = """\
wait = 0.2

[inboxes]
s = "inbox/*.csv"

[watch]
settle = "0.01s"

[routes.hook]
type = "webhook"
url_env = "DRIFTDESK_TEST_UNSET_URL"
"""
MORE_FILES = {
    "contracts/m.yaml": CONTRACT.replace("source: s", "source: m"),
    "contracts/t.yaml": CONTRACT.replace("source: s", "source: t"),
    "contracts/w.yaml": CONTRACT.replace("source: s", "source: w"),
    "contracts/counted.yaml": CONTRACT.replace("source: s", "source: counted")
    + "reconcile:\n  rows: {total: count(*)}\n",
    "wider.yaml": CONTRACT.replace("[EUR]", "[EUR, USD]"),
    "broken.yaml": "source: s\nfields: {id: {type: whole}}\n",
    "inbox/d.csv": "id,amount,currency\n21,5,EUR\n22,6,EUR\n",
    "corrected.csv": "id,amount,currency\n21,50,EUR\n",
    "times.csv": "id,at,seen\n1,2025-03-01 10:00:00,2025-03-01 11:00:00\n",
    "contracts/times.yaml": "source: times\nfields:\n  id: {type: integer}\n"
    "  at: {type: timestamp}\n  seen: {type: timestamp}\n",
}
TABLES = """
CREATE TABLE orders AS
    SELECT n AS id, n + 5 AS amount, 'EUR' AS currency, 'load-' || n // 10 AS load_id
    FROM range(20) rows(n);
CREATE TABLE wrong AS SELECT * REPLACE ('MXN' AS currency) FROM orders;
CREATE TABLE rejects AS
    SELECT 30 AS id, 5 AS amount, 'CAD' AS currency, 'load-1' AS load_id, 'unknown' AS error
"""

# These run as they are written.
OPERATIONS = """\
--version
init -w elsewhere
infer drafted a.csv
infer drafted c.csv
infer drafted c.csv --force
infer sliced --from shop.duckdb --table orders --batch-by load_id
watch --dry-run --json
watch --once --json
status s --json
ingest s corrected.csv --replaces 1 --json
ingest s a.csv --at 2025-03-01 --id first --json
ingest s a.csv --id first --json
ingest s b.csv --dry-run --json
ingest s b.csv --why again --json
ingest s b.csv --json
ingest s --json
ingest unknown a.csv --json
check s b.csv --json
incidents --json
incident i-1 --json
incident i-1 --markdown
report 4 --markdown
alerts --json
alerts test hook --json
alerts retry --json
alerts dismiss --why unused --json
dismiss i-1 --why known --json
incidents s --all --json
quarantine s --batch 3 --field currency --rule values --value CAD --limit 1 --json
edit s --map currency MXN EUR --replay --json
contract patch s
repair 4 amount --scale 2 --where 'id = 5' --onward --json
repairs s --stop 1 --json
replay s --whole --json
publish s --to published --json
status --json
status --prometheus metrics.prom
export s -o changes --incremental --json
export s -o waiting.csv --quarantined --verbatim --json
rebuild s --as-of 2100-01-01 -o earlier.parquet --json
lab --source s --field amount --json
lab --clean-files 1 --json
prune s --older-than 0s --json
ingest sliced --from shop.duckdb --table orders --batch-by load_id --json
ingest t --from shop.duckdb --table orders --cursor id --json
monitor m --from shop.duckdb --table orders --batch-by load_id --quarantine-table rejects --json
approve m currency CAD --replay --json
monitor m --write --full --json
replay m --json
verify m --json
log m --json
monitor w --from shop.duckdb --table wrong --json
check counted a.csv --control rows=5 --json
contract diff contracts/t.yaml wider.yaml --json
contract diff wider.yaml contracts/t.yaml --require backward --json
contract test wider.yaml inbox/d.csv --junit report.xml --json
contract test broken.yaml a.csv --json
contract show s
contract schema -o schema.json
contract export s --dbt
contract export s -o s.odcs.yaml
contract import s.odcs.yaml -o imported.yaml --json
"""

# These are methods of one Workspace. They use each keyword that a signature hides behind `**`.
CALLS = """\
infer("drafted", ["a.csv"], overwrite=True, encoding="utf-8")
watch(once=True)
check("counted", "a.csv", "2025-03-01", control={"rows": 4})
ingest("s", "a.csv", id="first", why="a test")
ingest("s", "b.csv")
ingest("s", "c.csv", "2025-03-01", backfill=True)
ingest("s", [{"id": 21, "amount": 50, "currency": "EUR"}], replaces="1")
ingest("s", "missing.csv")
report("3")
report("99")
status()
incidents("s", all=True, since="2025-01-01")
incident("i-1")
alerts()
test_route("hook")
retry_alerts("hook")
dismiss_alerts("hook", why="unused")
ack("i-1", why="looking")
snooze("i-1", "1h")
note("i-1", "hello")
dismiss("i-1", why="known", dry_run=True)
quarantine("s", "2", field="currency", rule="values", value="CAD", search="cad", rows=[5], limit=1)
replay("s", "2", field="currency", rule="values", value="CAD", search="cad", rows=[5])
discard("s", "2", field="currency", rule="values", value="CAD", search="cad", rows=[5], why="x")
discard("s", all=True, why="junk", dry_run=True)
fix("3", dry_run=True)
accept("3", once=True, dry_run=True)
accept("3", new_normal=True)
approve("s", "currency", ["MXN"], why="launch")
replay("s", whole=True)
edit("s", approve=[("currency", "USD")], map=[("currency", "eur", "EUR")], replay=True)
edit("s", alias=[("amount", "sum")], adopt=[("note", "string")], landed=True, dry_run=True)
edit("s", null_token=[("amount", "x")], set=[("amount", "min", 0)], dry_run=True)
edit("s", option=[("halt_above", "50%")], key=["id", "currency"], dry_run=True)
repair("2", "amount", scale="1/2", round=True, where="id < 3", onward=True)
repair("2", "amount", set=1, dry_run=True)
repair("2", "amount", sql="amount + 1", dry_run=True)
repairs("s")
stop_repair("s", 1, why="mended")
retract("4", why="junk", dry_run=True)
undo(999)
undo(workspace.log()[1].commit, why="a mistake", dry_run=True)
log("s", limit=100)
sql("FROM landing.s")
export("s", since=1)
export("s", quarantined=True)
export_to("s", "s.out", format="csv", quarantined=True, verbatim=True)
export_to("s", "changes.parquet", since=1)
export_to("s", "changes", incremental=True)
publish("s", "published", whole=True)
rebuild("s", "earlier.parquet", as_of=3)
verify("s")
prune("s", older_than="0s", dry_run=True)
ingest("times", "times.csv")
edit("times", format=[("at", "%d/%m/%Y %H:%M")], dry_run=True)
repair("6", "at", shift=1, dry_run=True)
repair("6", "at", zone="Europe/Paris", dry_run=True)
repair("6", "at", swap="seen", dry_run=True)
monitor("m", "shop.duckdb", table="orders", batch_by="load_id", quarantine_table="rejects")
monitor("m", from_="shop.duckdb", table="orders", write=True, full=True)
edit("m", approve=[("currency", "CAD")], replay=True)
"""
