"""Telling a URL from a path, and keeping its password out of all that is shown or stored."""

import re
from typing import TypeGuard

# A URL that was taken for a path has lost a slash. A number after the colon is a port.
_PASSWORD = re.compile(
    r"""(\w:/{1,2}[^\s/:]*:)(?!\d+(?:[/\s?,)'"]|\.\s|\.?$))\S[^@\n]*(?:@[^\s@]*)*(?=@)"""
)
_PARAMETER = re.compile(r"((?:[?&]\w*password| password)=)('[^']*'|[^\s&]+)", re.IGNORECASE)


def is_url(location: object) -> TypeGuard[str]:
    return isinstance(location, str) and bool(re.match(r"[A-Za-z][\w+]+://", location))


def without_passwords(text: str) -> str:
    """Remove the passwords from a URL, or from any text that may quote one."""
    return _PARAMETER.sub(r"\1***", _PASSWORD.sub(r"\1***", text))


def split_options(url: str) -> tuple[str, dict[str, str]]:
    """Return the address, and the options after its `?`, which are still percent-encoded."""
    found = re.fullmatch(r"(.*?)\?(\w+=.*)", url, re.DOTALL)
    address, query = found.groups() if found else (url, "")
    return address, dict(option.partition("=")[::2] for option in query.split("&") if option)
