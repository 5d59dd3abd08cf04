"""Posting JSON, and telling the failures apart. No message quotes a URL, which can be a secret."""

import re
from contextlib import suppress
from http.client import responses

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from driftdesk.engine.model.version import VERSION

TIMEOUT = 5.0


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


def post(url: str, body: object, headers: dict[str, str] | None = None) -> None:
    headers = {"User-Agent": f"driftdesk/{VERSION}"} | (headers or {})
    try:
        # A redirect would be followed with a GET, and the alert would seem to have been delivered.
        answer = requests.post(
            url, json=body, headers=headers, timeout=TIMEOUT, allow_redirects=False
        )
    except ValueError:
        raise NotSetUp(
            "its URL or token is malformed. The URL must start with http or https"
        ) from None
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
    # Slack answers with a code such as channel_is_archived. Other bodies may echo the request.
    code = re.fullmatch(r"[a-z]+(_[a-z]+)+", answer.text) and answer.text not in url
    raise Rejected(f"{said}: {answer.text}" if code else said)
