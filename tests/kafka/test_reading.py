"""Offsets, windows and outages."""

import json
import random
import re
import time
from datetime import UTC, datetime

import confluent_kafka
import pyarrow as pa
import pytest
from confluent_kafka import Producer

from brokers import HOUR, MINUTE, START, MockBroker, Topic
from driftdesk import DriftdeskError
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.inputs import topic as topic_input
from driftdesk.engine.inputs import topic_log
from support import (
    CONTRACT,
    assert_sound,
    column,
    orders,
    query,
    run_here,
    write_contract,
    write_csv,
)


def landed(workspace):
    return column(workspace, "SELECT id FROM landing.orders ORDER BY id")


def kinds(workspace):
    """The open incidents, but for the one that old messages always bring."""
    return [i.finding.kind for i in workspace.incidents() if i.finding.kind != "overdue"]


def configured(workspace, text):
    (workspace.path / "driftdesk.toml").write_text(text)
    return Workspace(workspace.path)


def test_each_message_is_read_once_and_the_group_hears_of_it(workspace, topic, drain):
    topic.send(orders(1, 30), step=5 * MINUTE)
    assert [report.rows.landed for report in drain()] == [12, 12, 6]
    assert drain() == []
    topic.send(orders(31, 5), at=None)
    [last] = drain()
    assert landed(workspace) == list(range(1, 36))
    assert sum(topic.committed("driftdesk.orders")) == 35
    workspace.retract(last.batch, why="testing")
    assert drain() == [] and len(landed(workspace)) == 30
    assert_sound(workspace)


def test_a_check_moves_nothing(workspace, topic, drain):
    topic.send(orders(1, 10), step=20 * MINUTE)
    done = run_here("check", "orders", topic.url, "--json", workspace=workspace)
    assert len(done.stdout.splitlines()) == 4 and max(topic.committed("driftdesk.orders")) < 0
    assert sum(report.rows.landed for report in drain()) == 10


def test_the_archive_has_the_whole_message(workspace, topic, drain):
    value, headers = b'{"id": 1,\n "amount": 5, "currency": "EUR"}', [("a", b"\xff"), ("a", None)]
    topic.send([value], key=b"\xfe", headers=headers, partition=2)
    [report] = drain()
    digest = workspace.batch(report.batch).files[0].hash
    [kept] = pa.ipc.open_stream(workspace.path / "raw" / digest[:2] / digest).read_all().to_pylist()
    assert (kept["partition"], kept["offset"], kept["key"], kept["value"]) == (2, 0, b"\xfe", value)
    assert kept["time"].timestamp() * 1000 == START and landed(workspace) == [1]
    assert [tuple(header.values()) for header in kept["headers"]] == headers


def test_only_committed_transactions_are_read(workspace, topic, drain):
    if isinstance(topic.broker, MockBroker):
        pytest.skip("The mock cluster gives every reader the messages of aborted transactions.")
    topic.producer = producer = topic.client(Producer, **{"transactional.id": topic.name})
    producer.init_transactions(30)
    for first, end in ((1, "commit"), (4, "abort"), (7, "commit"), (10, None)):
        producer.begin_transaction()
        topic.send(orders(first, 3), partition=0)
        if end:
            getattr(producer, f"{end}_transaction")(30)
    drain()
    assert landed(workspace) == [1, 2, 3, 7, 8, 9]
    producer.abort_transaction(30)


def test_gaps_in_offsets_are_neither_lag_nor_loss(workspace, topic, drain, monkeypatch):
    """The mock leaves no gaps, so the messages that stand for them are hidden from the reader."""
    consume = confluent_kafka.Consumer.consume

    class Consumer(confluent_kafka.Consumer):
        def __init__(self, config):
            assert config["isolation.level"] == "read_committed"
            super().__init__(config)

        def consume(self, *given):
            return [message for message in consume(self, *given) if message.value() != b"gap"]

    monkeypatch.setattr(confluent_kafka, "Consumer", Consumer)
    topic.send([b"gap", *orders(1, 2), b"gap", b"gap", *orders(3, 1), b"gap"], partition=0)
    topic.send([b"gap"], partition=1)
    assert [report.rows.read for report in drain()] == [3]
    assert workspace.status()[0].lag[0].messages == 0
    topic.broker.trim(topic.name, 0, 7)
    assert drain() == [] and kinds(workspace) == []


def test_a_new_partition_is_picked_up(workspace, topic, drain):
    topic.send(orders(1, 4), partition=0)
    drain()
    topic.make_again(5)  # The mock cannot add partitions, so the same messages go in again.
    topic.send(orders(1, 4), partition=0)
    topic.send(orders(5, 2), partition=4)
    assert [report.rows.read for report in drain()] == [2] and kinds(workspace) == []


def test_partitions_can_be_shared_out(topic, drain):
    for partition in range(3):
        topic.send(orders(1 + 10 * partition, 1 + partition), partition=partition)
    assert [report.rows.read for report in drain(partitions="0,2")] == [4]


def test_what_retention_removed_unread_is_critical_until_dismissed(workspace, topic, drain):
    topic.send(orders(1, 5), partition=0)
    topic.broker.trim(topic.name, 0, 2)
    assert len(drain()) == 1 and kinds(workspace) == []  # A first run starts at the earliest.
    topic.send(orders(6, 10), partition=0)
    topic.broker.trim(topic.name, 0, 12)
    error, report = drain()
    assert "removed 7 messages" in str(error) and report.rows.landed == 3
    topic.send(orders(16, 2), at=None)
    drain()
    [incident] = [i for i in workspace.incidents() if i.finding.kind == "lost_messages"]
    assert (incident.severity, incident.finding.rows) == ("critical", 7)
    assert run_here("status", workspace=workspace).returncode == 1
    workspace.dismiss(incident.incident, why="sent again")
    assert drain() == [] and kinds(workspace) == []


@pytest.mark.parametrize("count", [2, 5, 9])
def test_a_topic_that_was_made_again_is_critical_whatever_its_length(
    workspace, topic, drain, count
):
    topic.send(orders(1, 5), partition=0)
    drain()
    topic.make_again()
    topic.send(orders(11, count), partition=0)
    error, report = drain()
    assert "was made again" in str(error) and report.rows.landed == count
    assert kinds(workspace) == ["lost_messages"] and drain() == []


@pytest.mark.parametrize("seed", range(3))
def test_what_survives_in_a_partition_that_was_cut_back_is_not_read_again(
    workspace, topic, drain, seed
):
    """The mock cannot cut a log, so the messages that survive go into a new one."""
    generator, rows, log, read = random.Random(seed), iter(orders(1, 99)), [], 0
    for _ in range(3):
        log = log[: generator.randrange(len(log) or 1)]
        new = [next(rows) for _ in range(generator.randrange(4, 12))]
        log += new
        topic.make_again()
        topic.send(orders(100, 2), partition=1)
        for row in log:
            topic.send([row], at=START + row["id"] * 10 * MINUTE, partition=0)
        read += sum(r.rows.read for r in drain() if not isinstance(r, DriftdeskError))
        assert read == new[-1]["id"] + 2 == len(landed(workspace))
    assert "lost_messages" in kinds(workspace) and drain() == []


@pytest.mark.parametrize("is_first_run", [True, False])
def test_a_message_with_no_usable_time_does_not_date_a_backlog(topic, drain, is_first_run):
    if not is_first_run:
        topic.send(orders(9, 1))
        drain()
    topic.send(orders(1, 1), at=START * 3, partition=0)
    topic.send(orders(2, 2), at=START + 5 * HOUR, step=HOUR, partition=1)
    found = [(report.rows.read, report.arrived_at.timestamp() * 1000) for report in drain()]
    assert found == [(2, START + 6 * HOUR), (1, START + 7 * HOUR)]


def batches_of(workspace):
    return query(
        workspace,
        """SELECT name, period, arrived_at, list(id ORDER BY _row) FROM ledger.batches
        JOIN landing.orders ON batch = _batch GROUP BY ALL ORDER BY min(_batch)""",
    )


def test_a_backlog_gives_the_batches_of_live_reading(workspace, topic, tmp_path, monkeypatch):
    generator, now = random.Random(0), START
    monkeypatch.setattr(topic_input, "_now", lambda: now)
    settings = f'[inboxes]\norders = "{topic.url}?max_messages=25"\n[watch]\npoll = "0s"'
    live, rows = configured(workspace, settings), iter(orders(1, 1000))
    turns = iter(range(16))

    def produce_then_stop():
        """The watch asks this before each step. Time moves on once it has nothing more to do."""
        nonlocal now
        if (lag := live.views.statuses()[0].lag) and lag[0].seen_at.timestamp() * 1000 < now:
            return False
        if (turn := next(turns, None)) is None:
            return True
        for _ in range(generator.choice([0, 3, 30]) if turn < 11 else 0):
            late = generator.randrange(-20_000, 0)  # Producers' clocks and queues differ.
            topic.put(next(rows), now + generator.randrange(20 * MINUTE) + late)
        topic.producer.flush()
        now += 20 * MINUTE
        return False

    monkeypatch.setattr(topic_input.TopicInput, "is_due", True)
    assert all(report.status == "landed" for report in live.watch(produce_then_stop))
    late = Workspace.create(tmp_path / "late")
    write_contract(late, CONTRACT)
    list(late.load("orders", [f"{topic.url}?max_messages=25"]))
    assert batches_of(live) == batches_of(late) and len(batches_of(late)) > 4
    assert landed(late) == list(range(1, next(rows)["id"]))


def test_partitions_are_merged_in_order_while_those_ahead_are_paused(topic, monkeypatch):
    monkeypatch.setattr(topic_log, "_MOST_WAITING", 3000)
    monkeypatch.setattr(topic_log, "_AT_ONCE", 70)
    generator, expected = random.Random(1), []
    for partition in range(3):
        clock = 0
        for offset in range(600):
            at = START + offset // 5 * (1 + partition) + generator.randrange(4)
            topic.put(b"%d" % offset, at, partition=partition)
            expected.append((clock := max(clock, at), partition, offset))
    topic.producer.flush()
    address = topic_input.Topic.at(topic.url, [])
    defaults = topic_input._CONSUMER | {"group.id": "test"}
    with topic_input.kafka.connected("Consumer", address, topic_input.Kafka(), defaults) as client:
        log = topic_log.Log(client, topic.name)
        parts = log.in_order(dict.fromkeys(range(3), 0), dict.fromkeys(range(3), 600), 0, START * 2)
        found = pa.concat_tables(parts).select(["clock", "partition", "offset"]).to_pylist()
    assert [tuple(row.values()) for row in found] == sorted(expected)


def test_a_time_in_the_future_holds_up_nothing(workspace, topic):
    topic.send(orders(1, 2), partition=0)
    topic.send(orders(3, 1), at=START * 3, partition=0)
    topic.send(orders(4, 2), at=START + HOUR, partition=0)
    live, reports = configured(workspace, f'[inboxes]\norders = "{topic.url}"'), []
    for report in live.watch(lambda: len(reports) == 2):
        reports.append(report.rows.landed)
    assert reports == [3, 2]


def test_an_open_window_waits_and_shows_as_lag(workspace, topic):
    topic.send(orders(1, 3))
    topic.send(orders(4, 4), at=int(time.time() * 1000) + MINUTE)
    live = configured(workspace, f'[inboxes]\norders = "{topic.url}"')
    reports = live.watch(lambda: [lag.messages for lag in live.views.statuses()[0].lag] == [4])
    assert [report.rows.read for report in reports] == [3]
    assert f"4 messages of {topic.name} unread" in run_here("status", workspace=live).stdout
    assert re.search(r"topic_lag_messages{.*} 4\n", live.metrics(live.status()))
    assert [report.rows.read for report in live.watch(once=True)] == [4]


def test_a_quiet_topic_is_overdue(workspace, topic, drain):
    topic.send(orders(1, 12), step=HOUR)
    drain()
    assert drain() == []
    [incident] = workspace.incidents()
    assert incident.finding.kind == "overdue" and "every 60m" in incident.finding.message
    topic.send(orders(13, 1), at=None)
    drain()
    assert workspace.incidents() == []


def test_volume_goes_by_the_whole_window_however_it_was_cut(workspace, topic, drain):
    first, findings = 1, []
    for hour, count in enumerate([410, 395, 420, 380, 405, 400, 399, 390, 415, 401, 402, 40]):
        topic.send(orders(first, count), at=START + hour * HOUR)
        first += count
        reports = drain(max_messages=1000 if hour < 8 else 200)
        findings.append([f.kind for report in reports for f in report.findings if f.alarming])
    assert findings == [[]] * 11 + [["volume"]]


def test_a_window_is_as_short_as_the_contract_needs(workspace, topic, drain):
    write_contract(workspace, CONTRACT + "cadence: 10m\n")
    topic.send(orders(1, 4), step=5 * MINUTE)
    reports = drain()
    assert [report.rows.read for report in reports] == [2, 2]
    assert reports[0].arrived_at == datetime(2025, 3, 3, 0, 10, tzinfo=UTC)


def test_a_broker_that_is_down_is_an_incident_and_stops_no_other_source(workspace):
    topic = Topic(MockBroker())
    topic.send(orders(1, 3))
    write_contract(workspace, CONTRACT.replace("orders", "files"), "files")
    write_csv(workspace.path / "a.csv", orders(1, 2))
    settings = f'[inboxes]\norders = "{topic.url}"\nfiles = "*.csv"\n[watch]\nsettle = "0s"\n'
    live = configured(workspace, settings + "[kafka]\nsocket.timeout.ms = 500")
    topic.broker.stop()
    report, error = live.watch(once=True)
    assert report.source == "files" and "Connection refused" in str(error)
    assert kinds(live) == ["unreadable_topic"] and live.status()[0].health == "broken"
    topic.broker.start()
    assert [report.rows.landed for report in live.watch(once=True)] == [3] and kinds(live) == []


def test_a_held_batch_stops_no_reading_and_keeps_its_place_by_key(workspace, topic, drain):
    write_contract(workspace, CONTRACT + "on_repeat: latest\n")
    topic.send(orders(1, 4))
    topic.send(orders(1, 4, amount={1: 1, 2: 1}, currency={3: "CAD", 4: "CAD"}), at=START + HOUR)
    topic.send(orders(1, 3, amount={1: 2, 3: 2})[::2], at=START + 2 * HOUR)
    assert [report.status for report in drain()] == ["landed", "held", "landed"]
    workspace.edit("orders", approve=[("currency", "CAD")], replay=True)
    found = query(workspace, "SELECT id, _batch FROM landing.orders ORDER BY id")
    assert [batch[-1] for _, batch in found] == ["3", "2", "3", "2"]
    assert_sound(workspace)


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ('sasl.password = "hunter2"', "sasl.password_env"),
        ('"sasl.password_env" = "NO_SUCH_VARIABLE"', "NO_SUCH_VARIABLE"),
        ('isolation.level = "read_uncommitted"', "sets isolation.level itself"),
        ("no.such.setting = 1", "no.such.setting"),
        ('security.protocol_env = "A_SECRET"', "security.protocol"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is(
    workspace, topic, monkeypatch, settings, problem
):
    monkeypatch.setenv("A_SECRET", "hunter2")
    (workspace.path / "driftdesk.toml").write_text(f"[kafka]\n{settings}")
    done = run_here("ingest", "orders", topic.url, workspace=workspace)
    assert done.returncode == 2 and problem in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_settings_reach_the_client(workspace, topic, monkeypatch):
    monkeypatch.setenv("GROUP", "finance")
    topic.send(orders(1, 3))
    configured(workspace, '[kafka]\ngroup.id_env = "GROUP"')
    done = run_here("ingest", "orders", topic.url, "--json", workspace=workspace)
    assert json.loads(done.stdout)["rows"]["landed"] == 3 == sum(topic.committed("finance"))


@pytest.mark.parametrize(
    ("ending", "problem"),
    [("/more", "does not name a topic"), ("?windw=1h", "'window'"), ("?window=0s", "like 15m")],
)
def test_a_wrong_url_is_refused(workspace, topic, ending, problem):
    with pytest.raises(DriftdeskError, match=problem):
        list(workspace.load("orders", [topic.url + ending]))


def test_a_topic_of_the_same_name_on_another_cluster_has_its_own_place(workspace, topic, drain):
    other = Topic(MockBroker())
    other.name, other.url = topic.name, other.url.replace(other.name, topic.name)
    other.broker.create(topic.name, 3)
    topic.send(orders(1, 5))
    drain()
    other.send(orders(11, 2))
    error, report = workspace.load("orders", [other.url])
    assert "was made again" in str(error) and report.rows.landed == 2
    assert drain() == [] == list(workspace.load("orders", [other.url]))


def test_odd_keys_and_times_stop_nothing(workspace, topic, drain):
    topic.send(orders(1, 1), key=b"\0\0\0\0\1x")
    topic.send(orders(2, 1), at=2**62, key=b"[" * 5000)
    topic.send(orders(3, 1), at=1, key=b"")
    topic.send([None], key=b"[" * 5000)
    write_contract(workspace, CONTRACT.replace("30%", "100%"))
    drain()
    assert landed(workspace) == [1, 2, 3]


def test_one_good_topic_does_not_end_the_incident_of_another(workspace, topic):
    topic.send(orders(1, 3))
    live = configured(workspace, f'[inboxes]\norders = ["{topic.url}-typo", "{topic.url}"]')
    error, report = live.watch(once=True)
    assert "-typo" in str(error) and report.rows.landed == 3
    assert kinds(live) == ["unreadable_topic"]
