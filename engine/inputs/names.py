"""A delivery's name: its whole path, in which some folders say which period it is for."""

import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from driftdesk.engine.model.times import time_in_name
from driftdesk.engine.read.partitions import PARTITION

_YEAR = r"(?:19|20)\d\d"
_PERIOD = re.compile(
    rf"""{_YEAR} | 1\d{{9}}(\d{{3}})?
    | (.*[-_ ])? ({_YEAR}[-_.]?(0[1-9]|1[0-2]|W\d\d|Q[1-4]) | \d\d?[-_.]\d\d?[-_.]{_YEAR})""",
    re.VERBOSE,
)
_MONTH = re.compile(rf"(?<!\d)({_YEAR})[-_./]?(?:month=)?(0[1-9]|1[0-2])(?!\d)")
_DAY_PARTITION = re.compile(r"(\w+_)?(dt|ds|date|day|hour)=", re.IGNORECASE)
_REST_OF_A_DATE = re.compile(r"T?\d\d?([-_:.]?\d\d){0,2}Z?")


def qualified(folders: Iterable[str], file: str) -> str:
    """Name a file with its date and partition folders, as in `2025-03-01/data.csv`.

    Other folders are left out.
    """
    kept = []
    after_date = False
    for folder in folders:
        after_date = bool(
            time_in_name(folder)
            or _PERIOD.fullmatch(folder)
            or (after_date and _REST_OF_A_DATE.fullmatch(folder))
        )
        if after_date or PARTITION.fullmatch(folder):
            kept.append(folder)
    return printable("/".join([*kept, file]))


def shortened(name: str | None) -> str:
    """Leave only the date and partition folders in a name. Formats 1 and 2 recorded no others."""
    *folders, file = (name or "").split("/")
    return qualified(folders, file)


def is_dated(name: str | None) -> bool:
    """Say whether a name is that of one period or partition, and so not used anew every night."""
    stem = base(name).partition(".")[0]
    is_period = time_in_name(base(name)) or _PERIOD.fullmatch(stem) or PARTITION.fullmatch(stem)
    return bool(is_period) or "/" in shortened(name)


def is_delivered_once(name: str | None) -> bool:
    """Say whether a dated name is that of one delivery.

    A file can come every night to a folder such as `2025/` or `region=eu/`.
    """
    stem = base(name).partition(".")[0]
    by_day = any(_DAY_PARTITION.match(part) for part in (name or "").split("/"))
    return bool(by_day or time_in_path(name) or _PERIOD.fullmatch(stem))


def dated_folder(name: str | None) -> str | None:
    """Return the folder of one day that a file is in, whose parts a writer may name anew."""
    folder = (name or "").rpartition("/")[0]
    return f"{folder}/" if folder and is_delivered_once(f"{folder}/") else None


def period_of(name: str | None, arrived: datetime) -> datetime | None:
    """Return the start of the day or the month that a name is for, unless that is yet to come."""
    start = time_in_path(name)
    if not start and (month := _MONTH.search(shortened(name))):
        start = datetime(int(month[1]), int(month[2]), 1, tzinfo=UTC)
    return start if start and start < arrived + timedelta(days=2) else None


def place_of(name: str | None) -> tuple[str, datetime | None]:
    """Return the folder and the time in a name, which a renamed copy shares with its original."""
    return (name or "").rpartition("/")[0], time_in_path(name)


def of_part(delivery: str, relative: str) -> str:
    """Return a part's name in its batch, with the partition folders above the batch's own."""
    partitions = filter(PARTITION.fullmatch, delivery.split("/"))
    return "/".join([*partitions, relative]) if relative else delivery


def printable(name: str) -> str:
    """Escape the bytes of a file's name that are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def base(name: str | None) -> str:
    """Return a name without its folders."""
    return (name or "").rpartition("/")[2]


def alike(one: str | None, other: str | None) -> bool:
    """Say whether two names are the same, but for outer folders that only one of them has."""
    shorter, longer = sorted([one or "", other or ""], key=len)
    return longer == shorter or longer.endswith(f"/{shorter}")


def time_in_path(name: str | None) -> datetime | None:
    """Return the time in a file's name, or else in folders such as `year=2025/month=3/day=1`."""
    values = [part.rpartition("=")[2] for part in shortened(name).split("/")]
    return time_in_name(base(name)) or time_in_name(
        re.sub(r"(?<=\d{4}/\d\d/\d\d)/|(?<=\d{4}-\d\d-\d\d)/", "T", "/".join(map(_padded, values)))
    )


def _padded(value: str) -> str:
    return value.zfill(2) if value.isdigit() else value


def is_marker(relative: str) -> bool:
    """Say whether a path is a writer's own, such as _SUCCESS or a hidden checksum, and not data."""
    return any(
        part.startswith(".") or (part.startswith("_") and not PARTITION.fullmatch(part))
        for part in relative.split("/")
    )
