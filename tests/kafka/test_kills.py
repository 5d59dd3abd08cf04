"""Exactly once, with a reader that keeps being killed."""

import random
import subprocess
import threading
import time

from driftdesk.engine.api import InternalWorkspace as Workspace
from support import COMMAND, assert_sound, column, write_contract

KILLS = 50


def test_each_message_lands_or_is_quarantined_once(tmp_path, topic):
    workspace = Workspace.create(tmp_path)
    # With no key, nothing but the offsets keeps a message from landing twice.
    write_contract(workspace, "source: s\nhalt_above: 100%\nfields: {id: {type: integer}}", "s")
    url = f"{topic.url}?window=1s&max_messages=150"
    (tmp_path / "driftdesk.toml").write_text(f'[inboxes]\ns = "{url}"\n[watch]\npoll = "0s"')
    sent, stop, generator = [], threading.Event(), random.Random(0)

    def produce():
        while not stop.wait(0.005):
            number = len(sent)
            topic.put({"id": number} if number % 17 else b"junk %d" % number, at=None)
            sent.append(number)

    producer = threading.Thread(target=produce)
    producer.start()
    try:
        for kill in range(KILLS):
            command = ["watch"] if kill % 2 else ["ingest", "s", url]
            marker = (changed := tmp_path / "warehouse.changed").exists() and changed.read_text()
            reader = subprocess.Popen(
                [*COMMAND, *command, "--json"], cwd=tmp_path, stdout=subprocess.DEVNULL
            )
            try:
                # From its first write on it is at work, however long it took to start.
                while not changed.exists() or changed.read_text() == marker:
                    assert reader.poll() is None or changed.read_text() != marker
                    time.sleep(0.005)
                time.sleep(generator.uniform(0, 1))
            finally:
                reader.kill()
                reader.wait()
    finally:
        stop.set()
        producer.join()
    assert topic.producer.flush(30) == 0
    assert len(column(workspace, "SELECT batch FROM ledger.batches")) > 5
    list(workspace.load("s", [topic.url]))
    found = column(
        workspace,
        """SELECT id FROM landing.s UNION ALL
        SELECT decode(raw)[6:]::BIGINT FROM quarantine.s ORDER BY 1""",
    )
    assert found == sent
    assert_sound(workspace)
