"""A seeded sample of a batch's rows, as they arrived and as they were typed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.compile import LONGEST_VALUE, PRIORITY, value_columns
from driftdesk.engine.read.records import Kind
from driftdesk.engine.system.sql import ROW_GROUP, Scan

MOST_ROWS = 20_000


def sample_size(contract: Contract) -> int:
    return max(2000, min(MOST_ROWS, 600_000 // len(contract.fields)))


@dataclass(frozen=True)
class Column:
    """One field over the sampled rows, after the contract's aliases, maps and any repairs."""

    name: str
    declared: bool
    kinds: NDArray[np.uint8]
    text: pa.Array
    """Null where the cell has no value."""
    value: pa.Array
    """In the field's type, and also null where the cast failed. If undeclared, the text."""

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        """Numbers as floats, and times as seconds since 1970. NaN where there is none."""
        return as_numbers(self.value)


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that parsed, quarantined or not, in file order. A small batch is here whole."""

    rows: NDArray[np.int64]
    priorities: NDArray[np.float64]
    columns: dict[str, Column]
    lines: int
    """The size of what was sampled, which sets the rate."""

    def __len__(self) -> int:
        return len(self.rows)


def as_numbers(values: pa.Array) -> NDArray[np.float64]:
    kind, per_second = values.type, 1.0
    if pa.types.is_timestamp(kind):
        values, per_second = values.cast(pa.int64()), 1e6
    elif pa.types.is_date(kind):
        values, per_second = values.cast(pa.int32()), 1 / 86400
    elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
        return np.full(len(values), np.nan)
    if pa.types.is_decimal(kind):
        values = values.cast(pa.float64(), safe=False)
    return np.asarray(
        np.divide(values.to_numpy(zero_copy_only=False), per_second, dtype=np.float64)
    )


def take_sample(scan: Scan, contract: Contract, undeclared: list[str], lines: int) -> Sample:
    values = value_columns(contract)
    typed = ", ".join(f"k{index}, {column}" for index, column in enumerate(values.values()))
    wanted = f"_row, {PRIORITY} AS priority, _texts, _kinds, {typed}"
    found = scan(wanted, "_parsed AND _texts IS NOT NULL", ROW_GROUP).read_all()
    drawn = np.flatnonzero(found["priority"].to_numpy() * lines < sample_size(contract))
    drawn = drawn[np.argsort(found["_row"].to_numpy()[drawn], kind="stable")]
    if not np.array_equal(drawn, np.arange(len(found))):
        found = found.take(drawn)
    names = [*values, *undeclared]
    texts = pc.utf8_slice_codeunits(whole(found["_texts"]).flatten(), 0, LONGEST_VALUE)
    others = whole(found["_kinds"]).flatten().to_numpy().reshape(len(found), len(undeclared))
    columns: dict[str, Column] = {}
    for index, name in enumerate(names):
        text = texts.take(np.arange(index, len(texts), len(names)))
        declared = index < len(values)
        value = whole(found[values[name]]) if declared else text
        kinds = found[f"k{index}"].to_numpy() if declared else others[:, index - len(values)]
        columns.setdefault(name, Column(name, declared, kinds.copy(), text, value))
    return Sample(found["_row"].to_numpy(), found["priority"].to_numpy(), columns, lines)


def whole(column: pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks()


def merge_samples(samples: Sequence[Sample], size: int) -> Sample:
    """The sample that the parts would have given as one file."""
    if len(samples) == 1:
        return samples[0]
    lines = sum(sample.lines for sample in samples)
    priorities = np.concatenate([sample.priorities for sample in samples])
    rows = np.concatenate([sample.rows for sample in samples])
    kept = np.flatnonzero(priorities * lines < size)
    kept = kept[np.argsort(rows[kept])]
    columns = {}
    for name in dict.fromkeys(name for sample in samples for name in sample.columns):
        parts = [sample.columns.get(name) or _absent(name, len(sample)) for sample in samples]
        columns[name] = Column(
            name,
            parts[0].declared,
            np.concatenate([part.kinds for part in parts])[kept],
            pa.concat_arrays([part.text for part in parts]).take(kept),
            pa.concat_arrays([part.value for part in parts]).take(kept),
        )
    return Sample(rows[kept], priorities[kept], columns, lines)


def _absent(name: str, size: int) -> Column:
    nulls = pa.nulls(size, pa.string())
    return Column(name, False, np.full(size, Kind.ABSENT, np.uint8), nulls, nulls)
