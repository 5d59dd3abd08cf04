import os

import pytest

from brokers import MockBroker, RealBroker, Registry, Topic


@pytest.fixture(scope="session")
def broker():
    address = os.environ.get("DRIFTDESK_TEST_BROKER")
    return RealBroker(address) if address else MockBroker()


@pytest.fixture
def topic(broker):
    return Topic(broker)


@pytest.fixture
def registry():
    yield (registry := Registry())
    registry.close()


@pytest.fixture
def drain(workspace, topic):
    """Ingest the topic, with any options for its URL, and return the reports and the errors."""

    def drain(source="orders", **options):
        query = "&".join(f"{name}={value}" for name, value in options.items())
        return list(workspace.load(source, [f"{topic.url}?{query}".rstrip("?")]))

    return drain
