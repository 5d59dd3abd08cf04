"""Arrow arrays as DuckDB can take them: their real size, their odd values and plainer types."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftdesk.engine.read.lines import Mask, Offsets, as_mask, invalid_utf8

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6}
_YEAR_1, _YEAR_10000 = -62_135_596_800, 253_402_300_800
types = pa.types
MIXED = pa.opaque(pa.string(), "mixed", "driftdesk")
"""A frame's column of Python objects of several types, each written as JSON."""


def _is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _as_list(array: pa.Array) -> pa.Array:
    kind = array.type
    if not types.is_map(kind):
        return array
    return array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))


def _parents(lists: pa.Array) -> Offsets:
    return np.repeat(np.arange(len(lists)), pc.list_value_length(lists).fill_null(0).to_numpy())


def row_sizes(array: pa.Array) -> Offsets:
    """Estimate the bytes that each row takes once decoded, without decoding its dictionaries."""
    array = _as_list(array)
    kind = array.type
    if types.is_dictionary(kind):
        sizes = pa.array(row_sizes(array.dictionary)).take(array.indices)
        return np.asarray(sizes.fill_null(0).to_numpy())
    if types.is_struct(kind):
        return sum(map(row_sizes, array.flatten()), np.ones(len(array), np.int64))
    if _is_list(kind):
        return np.bincount(_parents(array), row_sizes(array.flatten()), len(array)).astype(np.int64)
    if kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        return np.asarray(pc.binary_length(array).fill_null(0).to_numpy(), np.int64)
    return np.full(len(array), max(array.nbytes // max(len(array), 1), 1))


def odd_values(array: pa.Array, times: bool) -> Iterator[tuple[Mask, str]]:
    """Yield the rows with a value that DuckDB or Python would fail on, and what that value is."""
    is_map, array = types.is_map(array.type), _as_list(array)
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        yield from odd_values(array.storage, times)
    elif types.is_struct(kind):
        for child in array.flatten():
            yield from odd_values(child, times)
    elif types.is_dictionary(kind):
        for mask, what in odd_values(array.dictionary, times):
            yield as_mask(pa.array(mask).take(array.indices).fill_null(False)), what
    elif _is_list(kind):
        items = array.flatten()
        for mask, what in odd_values(items, times):
            yield np.isin(np.arange(len(array)), _parents(array)[mask]), what
        if is_map and not types.is_nested(items.field(0).type):
            pairs = pa.table({"row": _parents(array), "key": items.field(0)})
            counts = pairs.group_by(["row", "key"], use_threads=False).aggregate(
                [([], "count_all")]
            )
            twice = counts["row"].to_numpy()[counts["count_all"].to_numpy() > 1]
            yield np.isin(np.arange(len(array)), twice), "a map with the same key twice"
    elif "string" in str(kind) and not types.is_nested(kind):
        try:
            array.validate(full=True)
        except pa.ArrowInvalid:
            raw = array.cast(pa.large_binary()).fill_null(b"")
            yield invalid_utf8(raw, b"\xff"), "text that is not valid UTF-8"
    elif times and (types.is_date(kind) or (types.is_timestamp(kind) and kind.unit != "ns")):
        scale = 1 / 86400 if types.is_date32(kind) else _PER_SECOND[getattr(kind, "unit", "ms")]
        numbers = array.view(pa.int32() if types.is_date32(kind) else pa.int64())
        ticks = numbers.fill_null(0).to_numpy()
        low, high = round(_YEAR_1 * scale), round(_YEAR_10000 * scale)
        yield (ticks < low) | (ticks >= high), "a time outside the years 1 to 9999"


def too_precise(array: pa.Array) -> Iterator[tuple[Mask, str]]:
    """Yield the rows in which `nested_type` would lose digits."""
    if (kind := array.type) != (plain := nested_type(kind)) and "decimal256" in str(kind):
        back = array.cast(plain, safe=False).cast(kind, safe=False)
        changed = [a != b for a, b in zip(array, back, strict=True)]
        yield np.array(changed, bool), "a number of more than 38 digits"


def nested_type(kind: pa.DataType) -> pa.DataType:
    """Return the type with those parts replaced that DuckDB does not have."""
    if types.is_map(kind):
        return pa.map_(nested_type(kind.key_type), nested_type(kind.item_type))
    if types.is_struct(kind):
        return pa.struct([field.with_type(nested_type(field.type)) for field in kind])
    if _is_list(kind):
        inner = nested_type(kind.value_type)
        return kind if inner == kind.value_type else pa.large_list(inner)
    if types.is_dictionary(kind):
        return nested_type(kind.value_type)
    if types.is_decimal256(kind):
        return pa.decimal128(38, min(kind.scale, 38 if kind.precision <= 38 else 18))
    # Arrow cannot filter views, which Polars and Delta write.
    plainer = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    if types.is_string_view(kind) or types.is_binary_view(kind):
        return plainer[kind]
    return pa.float32() if types.is_float16(kind) else kind


def plain(array: pa.Array) -> pa.Array:
    """Return the array in a type that DuckDB takes without loss."""
    kind = array.type
    if types.is_dictionary(kind):
        return plain(array.dictionary).take(array.indices)
    if types.is_run_end_encoded(kind):
        return plain(pc.run_end_decode(array))
    if kind == MIXED:
        return array.storage
    if types.is_null(kind):
        return array.cast(pa.string())
    if types.is_decimal256(kind):  # As JSON text, which is checked by its spelling.
        return array.cast(pa.string()).cast(pa.json_())
    if types.is_timestamp(kind) and kind.tz and kind.unit == "ns":
        text = array.view(pa.timestamp("ns")).cast(pa.string())
        return pc.binary_join_element_wise(text, "Z", "")
    return array if (other := nested_type(kind)) == kind else array.cast(other, safe=False)
