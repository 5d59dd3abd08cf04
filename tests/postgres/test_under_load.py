"""A busy writer beside readers that are killed at random."""

import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import psycopg

from servers import PASSWORD
from support import COMMAND, assert_sound, query, run, write_contract

CONTRACT = """
key: [id]
on_repeat: latest
on_delete: mirror
halt_above: 100%
drift: {mute: [volume]}
fields: {id: {type: integer}, day: {type: integer}, n: {type: integer}, at: {type: timestamp}}
"""
READ_BY = {"by_cursor": ["--cursor", "at"], "by_day": ["--batch-by", "day"]}
INSERT = """INSERT INTO t SELECT id, id % 3, id % 7, now()
    FROM (SELECT nextval('ids') AS id FROM generate_series(1, {})) s"""
SOME = "id IN (SELECT id FROM t ORDER BY md5(id || '{}') LIMIT 2)"
ROW_CHANGES = [
    INSERT.format(3),
    f"UPDATE t SET n = (n + 1) % 7, at = now() WHERE {SOME}",
    f"UPDATE t SET n = (n + 1) % 7 WHERE {SOME}",
    f"UPDATE t SET day = (day + 1) % 3, at = now() WHERE {SOME}",
    f"DELETE FROM t WHERE {SOME}",
]
RELOADS = [
    """LOCK t; CREATE TEMP TABLE kept ON COMMIT DROP AS TABLE t; TRUNCATE t;
    SELECT pg_sleep(0.5); INSERT INTO t TABLE kept""",
    """LOCK t IN SHARE MODE; CREATE TABLE new AS TABLE t; ALTER TABLE t RENAME TO old;
    SELECT pg_sleep(0.5); ALTER TABLE new RENAME TO t; DROP TABLE old""",
]


def write(url, done):
    """Make each kind of change in turn, while an older transaction waits to commit."""
    chance = random.Random(1)
    with psycopg.connect(url) as slow, psycopg.connect(url) as quick:
        while True:
            for reload in RELOADS:
                slow.execute(INSERT.format(2))
                for change in chance.sample(ROW_CHANGES, len(ROW_CHANGES)):
                    quick.execute(change.format(chance.random()))
                    quick.commit()
                    done.wait(chance.uniform(0, 0.8))
                slow.commit()
                quick.execute(reload)
                quick.commit()
            if done.is_set():
                return


def kill_at_random(workspace, arguments, kills):
    """Run a command again and again, and end each run some time after its first commit."""
    chance, log = random.Random(str(arguments)), workspace.path / f"{arguments[-1]}.log"
    for _ in range(kills):
        command = [*COMMAND, *arguments, "-w", workspace.path]
        with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
            while process.poll() is None and not log.stat().st_size:
                time.sleep(0.02)
            time.sleep(chance.uniform(0, 1.5))
            process.kill()
        assert process.returncode in (0, -9), log.read_text()


def test_every_source_ends_equal_to_the_table(workspace, postgres, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    url = postgres.url.replace(f":{PASSWORD}", "")
    postgres.execute(
        f"""CREATE SEQUENCE ids; CREATE TABLE t (id bigint, day int, n int, at timestamptz);
        {INSERT.format(300)}"""
    )
    for source in ("watched", *READ_BY):
        write_contract(workspace, f"source: {source}{CONTRACT}", source)
    (workspace.path / "driftdesk.toml").write_text(
        f"""[watch]\npoll = "1s"
        [monitors.watched]\nfrom = "{url}"\ntable = "t"\nbatch_by = "day"\nevery = "1s"\n"""
    )
    loads = [["ingest", name, "--from", url, "--table", "t", *how] for name, how in READ_BY.items()]
    done = Event()
    with ThreadPoolExecutor(4) as pool:
        writer = pool.submit(write, postgres.url, done)
        readers = [pool.submit(kill_at_random, workspace, c, 5) for c in (["watch"], *loads)]
        try:
            for reader in readers:
                reader.result()
        finally:
            done.set()
        writer.result()
    for command in (["watch", "--once"], *loads):
        finished = run(*command, workspace=workspace)
        assert finished.returncode == 0, finished.stdout + finished.stderr
    rows = "SELECT id, day, n, t.at FROM {} t ORDER BY id".format
    for source in READ_BY:
        assert query(workspace, rows(f"landing.{source}")) == postgres.execute(rows("t")), source
    seen = "SELECT landed FROM ledger.batches WHERE source = 'watched' ORDER BY name"
    assert query(workspace, seen) == postgres.execute(
        "SELECT count(*) FROM t GROUP BY day ORDER BY day"
    )
    assert query(workspace, "SELECT source, finding FROM ledger.incidents") == []
    assert_sound(workspace)
