"""A topic's first windows, to draft a contract from. Nothing is committed, to any group either."""

import shutil
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from driftdesk.engine.inputs.protocol import Delivery, Position, no_position
from driftdesk.engine.inputs.table_catalog import Declared
from driftdesk.engine.inputs.topic import TopicInput
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.settings import Limits
from driftdesk.engine.read import avro_schema, message_keys, messages
from driftdesk.engine.read.message_text import spread_over
from driftdesk.engine.read.stream import Stream

_MOST_WINDOWS = 60
_ENOUGH_MESSAGES = 200_000


@dataclass(frozen=True)
class TopicSamples:
    windows: list[Delivery]
    declared: Declared
    """What the messages' keys and schemas say."""

    def poll(self, position: Position) -> Generator[Delivery, None, None]:
        yield from self.windows


@contextmanager
def sampled(input: TopicInput, limits: Limits) -> Iterator[TopicSamples]:
    windows: list[Delivery] = []
    keyed, written = [], avro_schema.Written()
    total = tombstones = 0
    with TemporaryDirectory(prefix="driftdesk-") as scratch:
        with closing(replace(input, dry_run=True).read(no_position)) as polled:
            for window in (item for item in polled if isinstance(item, Delivery)):
                path = Path(shutil.move(str(window.data), Path(scratch, str(len(windows)))))
                windows.append(replace(window, data=path))
                table = messages.load(Stream(path, window.name or "", limits))
                some = table.take(pa.array(spread_over(table)[::4], pa.int64()))
                keyed += message_keys.keyed_samples(some)
                written |= messages.avro_fields(schema for schema, _ in messages.schemas_in(table))
                total, tombstones = total + len(table), tombstones + table["value"].null_count
                if len(windows) == _MOST_WINDOWS or total >= _ENOUGH_MESSAGES:
                    break
        if not windows:
            raise InputError(f"{input.topic} has no messages. Draft the contract once it has some.")
        key = message_keys.key_fields(keyed)
        yield TopicSamples(
            windows, Declared(message_key=key, tombstones=tombstones, written=written)
        )
