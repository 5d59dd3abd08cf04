"""Field names as paths: `a.b` is key `b` inside key `a`, and `a\\.b` is one key with a dot."""

import re
from collections.abc import Iterable

RESERVED = ("_batch", "_row", "_commit", "_key_hash")


def split(name: str) -> tuple[str, ...]:
    """Split a field's name into its keys, at each dot that is not escaped."""
    keys = [""]
    for token in re.findall(r"\\[.\\]|.", name, re.DOTALL):
        if token == ".":
            keys.append("")
        else:
            keys[-1] += token[-1]
    return tuple(keys)


def join(keys: Iterable[str]) -> str:
    """Join keys into a field's name, escaping their dots and backslashes."""
    return ".".join(key.replace("\\", "\\\\").replace(".", "\\.") for key in keys)


def flat(name: str) -> str:
    """Return the name as a flat file's header would spell it."""
    return ".".join(split(name))


def loose(name: str) -> str:
    """Normalise a name, so that case, spaces, hyphens and underscores make no difference."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def overlaps(name: str, others: Iterable[str]) -> bool:
    """Tell whether a field is one of the others however it is spelt, is inside one or holds one."""
    own, *rest = (loose(flat(field)).replace("[]", "") + "." for field in (name, *others))
    return any(own.startswith(other) or other.startswith(own) for other in rest)
