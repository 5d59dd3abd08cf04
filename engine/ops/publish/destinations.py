"""Opening the destination that a path or a URL names."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from driftdesk.engine.ledger import publications
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError, refuse_connection_string, refuse_unknown
from driftdesk.engine.model.kafka import Topic, is_topic
from driftdesk.engine.model.times import length_of
from driftdesk.engine.model.urls import is_url, split_options
from driftdesk.engine.ops.publish.bucket import Bucket
from driftdesk.engine.ops.publish.catalog import NAME
from driftdesk.engine.ops.publish.folder import Folder
from driftdesk.engine.ops.publish.postgres import PostgresTable
from driftdesk.engine.ops.publish.protocol import Destination
from driftdesk.engine.ops.publish.topic import TopicCopy
from driftdesk.engine.system import postgres


@contextmanager
def opened(store: Store, source: str, to: str) -> Iterator[Destination]:
    """Open the source's copy at `to`: a folder, or a URL of a bucket, Postgres or Kafka."""
    if not is_url(to):
        refuse_connection_string(to)
        store.refuse_own_file(Path(to, NAME))
        if Path(to).exists() and not Path(to).is_dir():
            raise DriftdeskError(f"{to} is a file. Publish to a folder.")
        yield Folder(Path(to), source)
        return
    if is_topic(to):
        yield TopicCopy(
            Topic.at(to, []), store.settings.kafka, publications.lock(store.root, source, to)
        )
        return
    address, options = split_options(to)
    with tempfile.TemporaryDirectory(prefix="driftdesk-") as staging:
        if postgres.is_postgres(to):
            schema = unquote(options.pop("schema", "landing"))
            rest = "&".join(f"{name}={value}" for name, value in options.items())
            with postgres.connected(f"{address}?{rest}".rstrip("?"), "publish to") as connection:
                yield PostgresTable(connection, schema, source, Path(staging))
        else:
            refuse_unknown(options, ["keep"])
            yield Bucket(address, source, length_of(options.get("keep", "0s")), Path(staging))
