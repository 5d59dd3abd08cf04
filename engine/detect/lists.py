"""The elements of a list as a batch of their own, so that they get the same checks as fields."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import EACH, NUMERIC, Contract, FieldSpec, list_of
from driftdesk.engine.detect.inputs import Observed
from driftdesk.engine.gate.profile import FieldProfile, Profile
from driftdesk.engine.gate.sample import Column, Sample
from driftdesk.engine.read.records import Kind

_MOST_ELEMENTS = 2000
_MOST_PATHS = 40
_KINDS = {bool: Kind.BOOLEAN, int: Kind.INTEGER, float: Kind.NUMBER, str: Kind.STRING}
_ABSENT = object()


def elements_of(batch: Observed, name: str, last: Profile) -> Observed | None:
    """Make a batch with a row for each element of some sampled lists, numbered as its list.

    The paths that had values in the `last` batch are kept, so that one can be missed.
    """
    texts = batch.sample.columns[name].text
    picked: list[tuple[int, dict[str, Any]]] = []
    lists = 0
    for index in np.argsort(batch.sample.priorities).tolist():
        if len(picked) >= _MOST_ELEMENTS or (lists := lists + 1) > _MOST_ELEMENTS:
            break
        picked += [(index, dict(_leaves(item, name + EACH))) for item in _parsed(texts[index])]
    picked.sort(key=lambda pair: pair[0])
    seen = Counter(path for _, element in picked for path in element)
    if not seen:
        return None
    declared = [path for path in batch.contract.elements if path.startswith(name + EACH)]
    lengths = set(Counter(index for index, _ in picked).values())
    if not declared and name + EACH in seen and lengths in ({2}, {3}, {4}):
        return None  # A tuple, such as coordinates, has another measure in each place.
    declared += [path for path, own in last.fields.items() if own.absent < own.rows / 2]
    names = dict.fromkeys([*declared, *(path for path, _ in seen.most_common(_MOST_PATHS))])
    fields, columns = {}, {}
    for path in (candidate for candidate in names if candidate.count(EACH) == 1):
        cells = [element.get(path, _ABSENT) for _, element in picked]
        fields[path], columns[path] = _column(
            batch.contract, path, cells, last.fields.get(path, FieldProfile())
        )
    owners = np.array([index for index, _ in picked])
    weight = batch.profile.rows / min(lists, _MOST_ELEMENTS)
    profile = Profile(
        rows=round(len(picked) * weight),
        fields={path: _profile(column, weight) for path, column in columns.items()},
    )
    sample = Sample(
        batch.sample.rows[owners], batch.sample.priorities[owners], columns, len(picked)
    )
    contract = Contract.model_construct(source=name, fields=fields, drift=batch.contract.drift)
    return replace(batch, contract=contract, profile=profile, sample=sample, violations=[])


def _parsed(text: pa.Scalar) -> list[Any]:
    """Return the whole elements of a list, of which the sample may have only the start."""
    source, decoder, found = (text.as_py() or "").lstrip(), json.JSONDecoder(), []
    try:
        return list(parsed) if isinstance(parsed := decoder.decode(source or "[]"), list) else []
    except (ValueError, RecursionError):
        pass
    try:
        while source[:1] in ("[", ","):
            element, end = decoder.raw_decode(source := source[1:].lstrip())
            if source := source[end:].lstrip():
                found.append(element)
    except (ValueError, RecursionError):
        pass
    return found


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}.{paths.join((key,))}")
    elif not isinstance(value, list):
        yield path, value


def _column(
    contract: Contract, path: str, cells: list[Any], last: FieldProfile
) -> tuple[FieldSpec, Column]:
    """Build an element's column. An undeclared one has the type that it had last time."""
    blanks = {None: Kind.NULL, _ABSENT: Kind.ABSENT, "": Kind.EMPTY}
    kinds = np.array([blanks.get(cell, _KINDS.get(type(cell))) for cell in cells], np.uint8)
    texts = [
        None if kind <= Kind.NULL else str(cell).encode(errors="replace")
        for cell, kind in zip(cells, kinds.tolist(), strict=True)
    ]
    value = text = pa.array(texts, pa.string())
    before = [last.kinds.get(kind.name.lower(), 0) for kind in Kind if kind > Kind.EMPTY]
    now = [np.count_nonzero(kinds == kind) for kind in Kind if kind > Kind.EMPTY]
    usual = [kind for kind in Kind if kind > Kind.EMPTY][np.argmax(before if any(before) else now)]
    own = contract.elements.get(path)
    numeric = own.type in NUMERIC if own else usual in (Kind.INTEGER, Kind.NUMBER)
    if numeric:
        readable = np.isin(kinds, (Kind.INTEGER, Kind.NUMBER))
        value = pc.if_else(readable, text, None).cast(pa.float64())
    spec = FieldSpec(
        type="number" if numeric else "string",
        unit=own.unit if own else None,
        sensitive=contract.fields[list_of(path)].sensitive or bool(own and own.sensitive),
    )
    return spec, Column(path, True, kinds, text, value)


def _profile(column: Column, weight: float) -> FieldProfile:
    counts = np.bincount(column.kinds, minlength=len(Kind))
    return FieldProfile(
        kinds={kind.name.lower(): round(counts[kind] * weight) for kind in Kind if counts[kind]},
        invalid=round((column.value.null_count - column.text.null_count) * weight),
    )
