"""Posting JSON, and telling the failures apart. No message quotes a URL, which can be a secret."""

import re
from contextlib import suppress
from http.client import responses
from typing import Any
from urllib.parse import unquote, unquote_to_bytes, urlsplit

import requests
from requests.auth import HTTPBasicAuth
from requests.utils import requote_uri
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from driftdesk.engine.model.urls import redact
from driftdesk.engine.model.version import VERSION
from driftdesk.engine.model.wording import shorten

TIMEOUT = 5.0


class Undelivered(Exception):
    """An alert was not delivered. The message is safe to store and to print."""


class Unavailable(Undelivered):
    """The service may take the same alert later."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unanswered(Unavailable):
    """The request went out, so the service may well have acted on it."""


class Rejected(Undelivered):
    """The service will never take this request."""


class NotSetUp(Undelivered):
    """This process lacks what the route needs. Another process may have it."""


def post(url: str, body: dict[str, Any], headers: dict[str, str] | None = None) -> None:
    """Post `body` as JSON, and raise a kind of Undelivered unless the service accepts it."""
    headers = {"User-Agent": f"driftdesk/{VERSION}"} | (headers or {})
    try:
        parts = urlsplit(url)
        # As bytes, since requests would refuse a password outside Latin-1.
        login = [unquote_to_bytes(part or "") for part in (parts.username, parts.password)]
        # A redirect would be followed with a GET, and the alert would seem to have been delivered.
        answer = requests.post(
            parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(),
            json=body,
            headers=headers,
            auth=HTTPBasicAuth(*login) if any(login) else _as_it_is,
            timeout=TIMEOUT,
            allow_redirects=False,
        )
    except ValueError:
        raise NotSetUp(
            "its URL or token is malformed. The URL must start with http or https"
        ) from None
    except requests.ReadTimeout:
        raise Unanswered("no answer (ReadTimeout)") from None
    except requests.RequestException as error:
        raise Unavailable(f"no answer ({type(error).__name__})") from None
    if answer.status_code < 300:
        return
    said = f"HTTP {answer.status_code} {responses.get(answer.status_code, '')}".strip()
    if answer.status_code in (408, 429) or answer.status_code >= 500:
        wait = 0.0
        with suppress(InvalidHeader):
            wait = Retry().parse_retry_after(answer.headers.get("Retry-After", "0"))
        raise Unavailable(said, wait)
    credential = str(answer.request.headers.get("Authorization", "")).partition(" ")[2]
    secrets = [*re.split("[/?&=]", f"{parts.path}?{parts.query}"), parts.password or ""]
    reason = _reason(answer, [*secrets, credential, body.get("routing_key", "")])
    raise Rejected(f"{said}: {reason}" if reason else said)


def _as_it_is(request: requests.PreparedRequest) -> requests.PreparedRequest:
    """Add no login. With no `auth` at all, requests would take one from ~/.netrc."""
    return request


def _reason(answer: requests.Response, secrets: list[str]) -> str:
    """Return the service's error message on one line, with any secret that it echoes masked."""
    text = answer.text
    with suppress(ValueError, AttributeError):
        said = [answer.json().get(key) for key in ("message", "error", "errors", "detail")]
        listed = [value if isinstance(value, list) else [value] for value in said if value]
        text = ": ".join(", ".join(map(str, messages)) for messages in listed) or text
    if "html" in answer.headers.get("Content-Type", ""):
        text = re.sub(r"<[^<>]*>", " ", text)
    spellings = {*secrets, *map(unquote, secrets), *map(requote_uri, secrets)}
    for secret in sorted(spellings - {""}, key=len, reverse=True):
        # A short one, such as a path's `v2`, is hidden only where it stands alone.
        alone = r"(?<![^\W_]){}(?![^\W_])" if len(secret) < 8 else "{}"
        text = re.sub(alone.format(re.escape(secret)), "***", text)
    return shorten(redact(" ".join(text.split())), 300)
