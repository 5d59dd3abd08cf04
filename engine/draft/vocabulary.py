"""Whether a column's values are a closed list, and which of them are only strays."""

import re
from dataclasses import dataclass

from driftdesk.engine.draft.census import Census
from driftdesk.engine.draft.types import ID_WORDS, words
from driftdesk.engine.system import sql

_LARGEST = 30
_OPEN_ENDED = {"name", "email", "url", "version", "ver", "build", "release", "date", "time"}
_VERSION = re.compile(r"v?\d+(\.\d+)+")
_MOST_STRAYS = 3
_STRAY_SHARE = 0.005
_SHARE_OF_ONE_FILE = 0.02
"""Well under `halt_above`, so that strays cannot hold the sample that they are in."""
_STRAY_GAP = 20
"""A stray is this many times rarer than the rarest regular. Otherwise it is a long tail."""


@dataclass(frozen=True)
class Vocabulary:
    values: list[str]
    strays: list[str]


def closed_vocabulary(
    db: sql.Connection, census: Census, name: str, counts: str
) -> Vocabulary | None:
    """Return the column's values if even the rarest keeps coming back, or else None.

    A rare value suggests that there are more to come.
    """
    if words(name)[-1] in ID_WORDS | _OPEN_ENDED:
        return None
    most = _LARGEST + _MOST_STRAYS
    found = sql.rows(db, f"SELECT text, rows, runs, files FROM {counts} LIMIT {most + 1}")
    regular: dict[str, int] = {}
    strays: dict[str, int] = {}
    for text, rows, runs, in_files in found:
        recurs = (
            rows >= 5 and runs >= 3 and in_files >= max(min(census.files, 2), census.files // 4)
        )
        if recurs:
            regular[text] = rows
        else:
            strays[text] = rows
    if not 2 <= len(regular) <= _LARGEST or len(strays) > min(_MOST_STRAYS, len(regular) // 2):
        return None
    if any(len(text) > 40 or _VERSION.fullmatch(text) for text in regular):
        return None
    smallest = min(sample.rows for sample in census.samples)
    few = sum(strays.values()) <= min(_STRAY_SHARE * census.rows, _SHARE_OF_ONE_FILE * smallest)
    apart = _STRAY_GAP * max(strays.values(), default=0) <= min(regular.values())
    return Vocabulary(sorted(regular), sorted(strays)) if few and apart else None
