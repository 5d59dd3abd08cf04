"""Telling a URL from a path, and keeping its password out of all that is shown or stored."""

import re
from contextlib import suppress
from typing import TypeGuard
from urllib.parse import urlsplit

_OPTIONS = re.compile(r"\?(?=[\w.]+=)")
_SECRET_OPTION = r"[\w.]*password="
_SECRET_VALUE = r"(?:[^&]|&(?![\w.-]+=))*"
"""An `&` that starts no option is part of the password."""
# In a sentence a URL ends at a space, unless that stands in a password. One that was taken for a
# path has lost a slash, and one that has no scheme is known by the port or the path of its host.
_URL_IN_TEXT = re.compile(
    r"(?<![\w+])[\w+]+:/{1,2}(?:[^\s/:\[]*:(?:[^\d\s][^@\n]*|\d+ \S*)@)?(?:(?!\b[\w+]+://)\S)*"
    r"|(?<![\w.-])(?P<user>[A-Za-z][\w.-]*):[^\s/]+(?=@[\w.-]+(?::\d|/))"
)
# As in a URL, in libpq's `host=db password=x`, and in ODBC's `Server=db;Pwd=x`.
_OPTION_IN_TEXT = re.compile(
    rf"(?i)([?&]{_SECRET_OPTION}|(?:^|[ /;])password=|;\s*pwd=)"
    r"('[^']*'|\{[^}]*\}|(?:[^\s&]|&(?![\w.-]+=))+)"
)


def is_url(location: object) -> TypeGuard[str]:
    return isinstance(location, str) and bool(re.match(r"[A-Za-z][\w+]+://", location))


def without_passwords(location: str) -> str:
    """Return a URL or a path to show, with `***` in place of each password."""
    if is_url(location):
        option = rf"(?i)([?&]{_SECRET_OPTION}){_SECRET_VALUE}"
        location = re.sub(option, r"\1***", _masked(location))
    return redact(location)


def redact(text: str) -> str:
    """Put `***` in place of the password of each URL or connection string in a message."""

    def masked(url: re.Match[str]) -> str:
        return f"{url['user']}:***" if url["user"] else _masked(url[0])

    return _OPTION_IN_TEXT.sub(r"\1***", _URL_IN_TEXT.sub(masked, text))


def storable(url: str) -> str:
    """Return a URL with its passwords left out, so that it works with one from elsewhere."""
    before, _, after = _around_password(url)
    address, options = split_options(before + after)
    kept = [f"{name}={value}" for name, value in options.items()]
    kept = [option for option in kept if not re.match(f"(?i){_SECRET_OPTION}", option)]
    return f"{address}?{'&'.join(kept)}" if kept else address


def split_options(url: str) -> tuple[str, dict[str, str]]:
    """Return the address, and the options after its `?`, which are still percent-encoded."""
    before, password, after = _around_password(url)
    rest, *query = _OPTIONS.split(after, maxsplit=1)
    options = re.findall(rf"(?i){_SECRET_OPTION}{_SECRET_VALUE}|[^&]+", "".join(query))
    return before + password + rest, dict(option.partition("=")[::2] for option in options)


def _masked(url: str) -> str:
    before, password, after = _around_password(url)
    return f"{before}:***{after}" if password else url


def _around_password(url: str) -> tuple[str, str, str]:
    """Split a URL into what comes before its password, the password with its colon, and the rest.

    A URL with no password is all rest.
    """
    scheme = re.match(r"[\w+]+:/{1,2}", url)
    start = scheme.end() if scheme else 0
    login = _authority(url[:start], url[start:]).rpartition("@")[0]
    user, colon, password = login.partition(":")
    if not (scheme and colon) or "/" in user:
        return "", "", url
    return url[:start] + user, colon + password, url[start + len(login) :]


def _authority(scheme: str, rest: str) -> str:
    """Return the start of what follows the scheme, as far as a login could reach.

    People leave a password's `/`, `?`, `#` and `@` unencoded, and libpq takes some of those. So the
    standard is trusted only for a valid web address, whose path can well have an `@`.
    """
    if scheme.lower().startswith("http"):
        with suppress(ValueError):
            parts = urlsplit(f"//{rest}")
            if (parts.port or parts.hostname) and not parts.password:
                return parts.netloc
    first, slash, path = rest.partition("/")
    ends_in_host = re.search(r"(:\d+|\]|@[^:]*)$", first)
    return first + slash + _OPTIONS.split(path)[0] if ends_in_host else rest
