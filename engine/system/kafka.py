"""Kafka's clients, made from the workspace's settings, with their failures as plain errors."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from driftdesk.engine.model.errors import DriftdeskError, needs_extra
from driftdesk.engine.model.kafka import FIXED, Kafka, Topic

_DEFAULTS = {"client.id": "driftdesk", "socket.timeout.ms": "10000"}
_log = logging.getLogger("driftdesk.librdkafka")
_log.propagate = False  # It logs each try to connect. The last failure goes into our own error.
_log.addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Client:
    handle: Any
    """A Consumer or a Producer."""
    timeout: float
    """How many seconds to wait for the broker."""
    cluster: str
    partitions: list[int]


def secret(variable: str) -> str:
    if not (value := os.environ.get(variable)):
        raise DriftdeskError(f"The table [kafka] names the variable {variable}. Set it.")
    return value


@contextmanager
def connected(
    kind: str, topic: Topic, settings: Kafka, defaults: Mapping[str, str]
) -> Iterator[Client]:
    """Open a `Consumer` or a `Producer`, once the broker has said that it has the topic."""
    try:
        import confluent_kafka
    except ImportError:
        raise needs_extra("A topic", "kafka") from None
    failures: list[str] = []

    def note(error: Any) -> None:
        if error.code() != confluent_kafka.KafkaError._ALL_BROKERS_DOWN:
            failures[:] = [error.str()]

    secrets = {name: secret(variable) for name, variable in settings.client_env.items()}
    config: dict[str, Any] = {**_DEFAULTS, **defaults, **settings.client, **secrets, **FIXED}
    config |= {"bootstrap.servers": topic.brokers, "error_cb": note, "logger": _log}
    try:
        handle = getattr(confluent_kafka, kind)(config)
    except confluent_kafka.KafkaException as error:
        problem = error.args[0].str().rstrip(".")
        for value in secrets.values():
            problem = problem.replace(value, "***")
        raise DriftdeskError(f"{problem}. Check the table [kafka] in driftdesk.toml.") from None
    try:
        timeout = int(config["socket.timeout.ms"]) / 1000
        cluster = handle.list_topics(topic.name, timeout=timeout)
        found = cluster.topics[topic.name]
        # A broker that makes topics on first use has no leader for this one yet.
        is_being_made = (
            kind == "Producer" and found.error and found.error.name() == "LEADER_NOT_AVAILABLE"
        )
        if found.error and not is_being_made:
            raise DriftdeskError(
                f"{topic}: {found.error.str()}. Check the topic's name, and your rights to it."
            )
        yield Client(handle, timeout, cluster.cluster_id or "", sorted(found.partitions))
    except confluent_kafka.KafkaException as error:
        handle.poll(0)  # This calls `note`.
        problem = (failures or [error.args[0].str()])[0].partition(" (after ")[0].rstrip(".")
        raise DriftdeskError(
            f"{topic} failed: {problem}. Check the broker, and the table [kafka] in driftdesk.toml."
        ) from None
    finally:
        if kind == "Consumer":
            handle.close()
        else:
            handle.purge()  # What is still queued must not overtake the next attempt's messages.
