"""A topic as a destination. A consumer that keeps each key's last message must see landing."""

import json

import pytest

from brokers import MockBroker, Topic
from driftdesk import DriftdeskError
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.ops.publish.topic import TopicCopy
from support import CONTRACT, changes_of_every_kind, orders, query, run_here, write_contract


def compacted(topic):
    last = {message.key().decode(): message for message in topic.read()}
    return {
        key: (json.loads(message.value())["amount"], *(v.decode() for _, v in message.headers()))
        for key, message in last.items()
        if message.value() is not None
    }


def landed(workspace, key="id::VARCHAR"):
    rows = f"SELECT {key}, amount, _batch, _row::VARCHAR FROM landing.orders ORDER BY _batch"
    return {key: tuple(rest) for key, *rest in query(workspace, rows)}


def test_the_topic_follows_every_kind_of_change(workspace, deliver, topic):
    for change in changes_of_every_kind(workspace, deliver):
        [done] = workspace.publish("orders", topic.url)
        assert compacted(topic) == landed(workspace), change
        assert done.rows == 3 or not change.startswith("new fields")
        assert workspace.publish("orders", topic.url)[0].rows == 0


@pytest.mark.parametrize(
    ("setting", "key"),
    [
        ("", "_batch || ':' || _row"),
        ("key: [id, currency]", "to_json({id: id, currency: currency})::VARCHAR"),
        ("key: [id]\nkey_scope: batch", "id::VARCHAR"),
    ],
)
def test_any_key_ends_with_its_latest_row(workspace, deliver, topic, setting, key):
    write_contract(workspace, CONTRACT.replace("key: [id]", setting))
    held = deliver(orders(1, 4, currency={1: "CAD", 2: "CAD"}))
    last = deliver(orders(3, 4, amount={3: 1}))
    for step in (
        lambda: None,
        lambda: workspace.edit("orders", approve=[("currency", "CAD")], replay=True),
        lambda: workspace.repair(held.batch, "id", sql="id + 100", where="id = 2"),
        lambda: workspace.retract(last.batch, why="testing"),
    ):
        step()
        workspace.publish("orders", topic.url)
        assert compacted(topic) == landed(workspace, key)


def test_values_keep_their_types_and_can_be_read_back(workspace, topic, drain):
    fields = """
        at: {type: timestamp}
        day: {type: date}
        price: {type: decimal, scale: 2}
        to.city: {type: string}
        tags: {type: list}
        paid: {type: boolean}"""
    for source in ("orders", "copy"):
        write_contract(workspace, f"source: {source}\nkey: at\nfields:{fields}", source)
    text = (
        '{"at":"2025-03-04T05:06:07.5Z","day":"2025-03-04","price":12345678901234567890.10,'
        '"to.city":"Å\\n\\"","tags":[1,{"a":null}],"paid":null}'
    )
    (file := workspace.path / "a.jsonl").write_text(text + "\n")
    batch = workspace.ingest("orders", file).batch
    workspace.publish("orders", topic.url)
    assert [message.value().decode() for message in topic.read()] == [text]
    drain("copy")
    same = "SELECT COLUMNS('^[^_]') FROM landing."
    assert query(workspace, same + "copy") == query(workspace, same + "orders")
    workspace.retract(batch, why="testing")
    workspace.publish("orders", topic.url)
    drain("copy")
    assert query(workspace, same + "copy") == []


def test_a_row_that_was_sent_just_before_a_crash_still_gets_its_tombstone(
    workspace, deliver, topic, monkeypatch
):
    deliver(orders(1, 3))
    workspace.publish("orders", topic.url)
    batch, send = deliver(orders(4, 3)).batch, TopicCopy._send
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(TopicCopy, "_send", lambda *given: send(*given) or 1 / 0)
        workspace.publish("orders", topic.url)
    assert len(compacted(topic)) == 6
    workspace.retract(batch, why="testing")
    workspace.publish("orders", topic.url)
    assert compacted(topic) == landed(workspace)


def test_loads_go_on_while_the_broker_is_down_and_the_copy_catches_up(workspace):
    topic = Topic(MockBroker())
    settings = f'[publish]\norders = "{topic.url}"\n[kafka]\nsocket.timeout.ms = 500'
    (workspace.path / "driftdesk.toml").write_text(settings)
    workspace = Workspace(workspace.path)
    topic.broker.stop()
    assert workspace.ingest("orders", orders(1, 3)).status == "landed"
    assert [incident.finding.kind for incident in workspace.incidents()] == ["unpublished"]
    topic.broker.start()
    assert f"{topic.url}: current" in run_here("status", workspace=workspace).stdout
    assert compacted(topic) == landed(workspace) and workspace.incidents() == []


def test_a_row_that_is_too_large_is_named_and_waits(workspace, topic):
    rows = orders(1, 3)
    rows[1]["note"] = "x" * 1_100_000
    batch = workspace.ingest("orders", rows).batch
    with pytest.raises(DriftdeskError, match=f"Row 2 of {batch} is too large"):
        workspace.publish("orders", topic.url)
    (workspace.path / "driftdesk.toml").write_text("[kafka]\nmessage.max.bytes = 2000000")
    Workspace(workspace.path).publish("orders", topic.url)
    assert compacted(topic) == landed(workspace)


def test_a_source_cannot_publish_to_its_own_topic(workspace, topic, drain):
    topic.send(orders(1, 2))
    drain()
    with pytest.raises(DriftdeskError, match="its own rows again"):
        workspace.publish("orders", topic.url)
    assert len(topic.read()) == 2
