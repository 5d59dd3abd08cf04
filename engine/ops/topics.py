"""Making inputs of the topics that a command or driftdesk.toml names."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from driftdesk.engine.inputs.topic import TopicInput
from driftdesk.engine.ledger import batches
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.kafka import READING, Topic, is_topic
from driftdesk.engine.read import messages
from driftdesk.engine.read.stream import Stream


def topic_among(given: Sequence[object], registry: str | None) -> Topic | None:
    """Return the topic, if that is what a command was given in place of files."""
    if not (urls := list(filter(is_topic, given))):
        if registry:
            raise DriftdeskError("--registry is for a topic, such as kafka://broker:9092/orders.")
        return None
    if len(given) > 1:
        raise DriftdeskError("Give one topic, and nothing else.")
    topic = Topic.at(urls[0], READING)
    return (
        Topic(topic.brokers, topic.name, {**topic.options, "registry": registry})
        if registry
        else topic
    )


def input_for(
    store: Store, source: str, topic: Topic, folder: Path, *, live: bool, dry_run: bool = False
) -> TopicInput:
    contract = store.contracts.load(source).contract
    window = topic.window(contract.cadence, contract.freshness)
    archived = partial(_archived, store, source, topic.name)
    return TopicInput(source, topic, store.settings.kafka, folder, window, live, dry_run, archived)


def _archived(store: Store, source: str, topic: str) -> Iterator[pa.Table]:
    with store.query() as db:
        found = batches.find(db, source=source)
    for batch in sorted(found, key=lambda batch: batch.commit, reverse=True):
        if (batch.name or "").startswith(f"{topic} ") and not store.is_pruned(batch):
            for part in store.unchecked_parts(batch):
                if messages.are_in(stream := Stream(part.path, part.name, store.settings.limits)):
                    yield messages.load(stream)
