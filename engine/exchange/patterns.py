"""Between our patterns and those of JSON Schema and ODCS.

Ours are RE2 and match a whole value. Theirs are ECMA-262 and match anywhere in it.
"""

import re

_ANYTHING = r"[\s\S]*"
_ESCAPE = r"\\x\{\w+\}|\\[pP]\{[^}]*\}|\\[pP].|\\x\w\w|\\."
_TOKEN = re.compile(
    rf"(?s){_ESCAPE}|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]|\(\?P?<\w+>|\(\?[\w-]+[:)]|."
)
_POSIX = {
    "[:alnum:]": "0-9A-Za-z",
    "[:alpha:]": "A-Za-z",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:space:]": r"\t-\r ",
    "[:upper:]": "A-Z",
    "[:word:]": r"\w",
    "[:xdigit:]": "0-9A-Fa-f",
}
_ONLY_RE2 = re.compile(r"\\[QCa0-9]|\\x\{.*|\\[pP]\{(?![A-Z][a-z]?\}).*|\[:.*:\]|\(\?[\w-]+[:)]")


def from_ecma(pattern: str) -> str:
    """Translate an ECMA-262 pattern that matches anywhere into RE2 for the whole value."""
    pattern = re.sub(r"\\u(\w{4})|\\.", lambda m: rf"\x{{{m[1]}}}" if m[1] else m[0], pattern)
    shape = re.sub(r"\\.|\[(?:\\.|[^\]\\])*\]", "x", pattern)
    while "(" in shape and (flatter := re.sub(r"\([^()]*\)", "x", shape)) != shape:
        shape = flatter
    if shape == "^x$" and pattern.startswith("^(?:"):
        return pattern[4:-2]
    if "|" in shape:
        return f"{_ANYTHING}(?:{pattern}){_ANYTHING}"
    start = pattern[1:] if shape.startswith("^") else _ANYTHING + pattern
    return start[:-1] if shape.endswith("$") else start + _ANYTHING


def to_ecma(pattern: str) -> str | None:
    """Translate our pattern into ECMA-262, or return None if that cannot say it without flags."""
    any_case = pattern.startswith("(?i)")
    tokens = _TOKEN.findall(pattern.removeprefix("(?i)").replace("(?s:.*)", _ANYTHING))
    parts = [_set(t, any_case) if t[0] == "[" else _single(t, any_case) for t in tokens]
    if None in parts:
        return None
    body = "".join(filter(None, parts))
    return f"^(?:{body})$" if "|" in body else f"^{body}$"


def _single(token: str, any_case: bool) -> str | None:
    token = {r"\A": "^", r"\z": "$"}.get(token, token).replace("(?P<", "(?<")
    token = re.sub(r"^\\x\{(\w{1,4})\}", lambda m: rf"\u{m[1]:0>4}", token)
    token = re.sub(r"^(\\[pP])(\w)", r"\1{\2}", token)
    if _ONLY_RE2.fullmatch(token):
        return None
    return f"[{token}{token.swapcase()}]" if any_case and token.isalpha() else token


def _set(token: str, any_case: bool) -> str | None:
    opening = "[^" if token.startswith("[^") else "["
    items = re.findall(rf"(?s)\[:\^?\w+:\]|{_ESCAPE}|.", token[len(opening) : -1])
    parts = [r"\]" if item == "]" else _single(_POSIX.get(item, item), False) for item in items]
    if None in parts:
        return None
    body = "".join(filter(None, parts))
    ranges = re.findall(r"\\[pP]\{\w+\}|\\u\w{4}|\\.|([a-z](?:-[a-z])?|[A-Z](?:-[A-Z])?)", body)
    other_case = "".join(ranges).swapcase() if any_case else ""
    if other_case and body.startswith("-"):
        body = "\\" + body
    return f"{opening}{other_case}{body}]"
