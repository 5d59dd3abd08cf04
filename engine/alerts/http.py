"""Posting JSON, and telling the failures apart. No message quotes a URL, which can be a secret."""

import json
import re
import urllib.request
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http.client import HTTPException, InvalidURL, responses
from urllib.error import HTTPError

from driftdesk.engine.model.version import VERSION

TIMEOUT = 5.0
_LONGEST_RETRY_AFTER = 24 * 3600.0


class Undelivered(Exception):
    """Its message is safe to store and to print."""


class Unavailable(Undelivered):
    """The service may take the same alert later."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Rejected(Undelivered):
    """The service will never take this request."""


class NotSetUp(Undelivered):
    """This process lacks what the route needs. Another process may have it."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with a GET, and the alert would seem to have been delivered."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def post(url: str, body: object, headers: dict[str, str] | None = None) -> None:
    malformed = NotSetUp("its URL or token is malformed. The URL must start with http or https")
    if not re.match("https?://[^/]", url):
        raise malformed
    own = {"Content-Type": "application/json", "User-Agent": f"driftdesk/{VERSION}"}
    try:
        request = urllib.request.Request(url, json.dumps(body).encode(), own | (headers or {}))
        urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT).close()
    except HTTPError as answer:
        with answer:
            raise _failure(answer, url) from None
    except (ValueError, InvalidURL):
        raise malformed from None
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        why = getattr(cause, "strerror", None) or type(cause).__name__
        raise Unavailable(f"no answer ({why})") from None


def _failure(answer: HTTPError, url: str) -> Undelivered:
    said = f"HTTP {answer.code} {responses.get(answer.code, '')}".strip()
    if answer.code in (408, 429) or answer.code >= 500:
        return Unavailable(said, _seconds(answer.headers.get("Retry-After", "")))
    with suppress(OSError, HTTPException):
        # Slack answers with a code such as channel_is_archived. Other bodies may echo the request.
        code = answer.read(60).decode(errors="replace")
        if re.fullmatch(r"[a-z]+(_[a-z]+)+", code) and code not in url:
            said += f": {code}"
    return Rejected(said)


def _seconds(retry_after: str) -> float:
    """The header holds a number of seconds, or a date."""
    try:
        if re.fullmatch(r"\d+(\.\d+)?", retry_after.strip()):
            return min(float(retry_after), _LONGEST_RETRY_AFTER)
        left = parsedate_to_datetime(retry_after) - datetime.now(UTC)
    except (ValueError, TypeError):
        return 0
    return min(left.total_seconds(), _LONGEST_RETRY_AFTER)
