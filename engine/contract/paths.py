"""Field names as paths: `a.b` is key `b` inside key `a`, and `a\\.b` is one key with a dot."""

import re
from collections.abc import Iterable

RESERVED = ("_batch", "_row", "_commit", "_key_hash")


def split(name: str) -> tuple[str, ...]:
    keys = [""]
    for token in re.findall(r"\\[.\\]|.", name, re.DOTALL):
        if token == ".":
            keys.append("")
        else:
            keys[-1] += token[-1]
    return tuple(keys)


def join(keys: Iterable[str]) -> str:
    return ".".join(key.replace("\\", "\\\\").replace(".", "\\.") for key in keys)


def flat(name: str) -> str:
    """The name as a flat file's header would spell it."""
    return ".".join(split(name))


def loose(name: str) -> str:
    """Equal for names that differ only in case, spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]+", "", name).casefold()
