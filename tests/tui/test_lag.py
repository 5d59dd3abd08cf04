"""A topic's lag is stored with its position, so the console shows it without asking a broker."""

from datetime import UTC, datetime

from driftdesk.engine.inputs.protocol import Bookmark
from driftdesk.engine.inputs.topic_position import LAG
from driftdesk.engine.ledger import positions
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.kafka import Lag
from support import orders


async def test_a_source_shows_its_lag(console, workspace, deliver):
    deliver(orders(1, 5))
    lag = Lag(topic="orders.raw", messages=1234, seen_at=datetime.now(UTC))
    store = Store.open(workspace.path)
    with store.session() as db, store.writing(db):
        positions.save(db, "orders", [Bookmark(LAG, lag.topic, lag.to_ledger())])
    async with console() as ui:
        assert "lag 1,234 messages of orders.raw" in ui.text and "orders · lag 1,234" in ui.text
