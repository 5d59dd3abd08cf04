"""One alert in each service's own terms."""

import html
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeAlias

from driftdesk.engine.alerts.http import NotSetUp, Unanswered, Unavailable, post
from driftdesk.engine.model.alert import CLOSE, Alert
from driftdesk.engine.model.routes import Route
from driftdesk.engine.model.wording import shorten

_PAGERDUTY = "https://events.pagerduty.com/v2/enqueue"
_PAGERDUTY_SUMMARY = 1024
_SLACK_LENGTH = 3900


Steps: TypeAlias = dict[str, Callable[[], None]]
"""The requests that deliver an alert, by name. One that went through is never repeated."""


def steps(route: Route, alert: Alert) -> Steps:
    """Return the requests that deliver the alert. This, and each of them, can raise Undelivered."""
    senders = {"pagerduty": _pagerduty, "slack": _slack, "webhook": _webhook, "apprise": _apprise}
    return senders[route.type](route, alert)


def deliver(route: Route, alert: Alert) -> None:
    for step in steps(route, alert).values():
        step()


def _secret(variable: str | None) -> str:
    if not (value := os.environ.get(variable or "", "").strip()):
        raise NotSetUp(f"${variable} is not set")
    return value


def _pagerduty(route: Route, alert: Alert) -> Steps:
    url = route.url or _PAGERDUTY
    event = {"routing_key": _secret(route.key_env), "dedup_key": alert.key}
    if not alert.pages:
        action = "resolve" if alert.event == "resolved" else "acknowledge"
        return {action: partial(post, url, event | {"event_action": action})}
    first: Steps = {}
    if alert.event == "worsened" or alert.previous in ("acknowledged", "snoozed"):
        # A trigger on an alert that is still open is only logged, and wakes nobody.
        first[CLOSE] = partial(_close, url, event | {"event_action": "resolve"})
    payload = {
        # The limit is in characters. Counting bytes keeps within it however they are counted.
        "summary": _cut(alert.title, _PAGERDUTY_SUMMARY),
        "source": alert.source,
        "severity": "critical" if alert.severity == "critical" else "warning",
        "timestamp": alert.at.isoformat(),
        "class": alert.kind,
        "custom_details": {"Diagnosis": alert.title, **alert.details},
    } | ({"group": alert.owner} if alert.owner else {})
    linked = (alert.runbook or "").startswith(("http://", "https://"))
    links = [{"href": alert.runbook, "text": "Runbook"}] if linked else []
    trigger = {"event_action": "trigger", "client": "driftdesk", "payload": payload, "links": links}
    return first | {"trigger": partial(post, url, event | trigger)}


def _close(url: str, event: dict[str, str]) -> None:
    """Resolve a page, and go on if there is no answer.

    A slow PagerDuty may have resolved it, so the trigger must follow all the same.
    """
    with suppress(Unanswered):
        post(url, event)


def _cut(text: str, size: int) -> str:
    encoded = text.encode()
    return text if len(encoded) <= size else encoded[: size - 3].decode(errors="ignore") + "..."


def _message(title: str, details: dict[str, str], limit: int) -> str:
    """Write an alert in `limit` characters. The prose gives way, so that the command is kept."""
    *lines, command = [f"{label}: {text}" for label, text in details.items()] or [""]
    room = max(limit - len(command) - 1, limit // 2)
    title = shorten(title, max(room - len("\n".join(["", *lines])), room // 2))
    prose = shorten("\n".join([title, *lines]), room)
    return shorten(f"{prose}\n{command}".strip(), limit)


def _slack(route: Route, alert: Alert) -> Steps:
    text = html.escape(_message(alert.title, alert.details, _SLACK_LENGTH), quote=False)
    body = {"text": text, "mrkdwn": False, "unfurl_links": False}
    return {"post": partial(post, _secret(route.url_env), body)}


def _webhook(route: Route, alert: Alert) -> Steps:
    headers = {"Idempotency-Key": f"{alert.key}-{alert.event}-{alert.at:%Y%m%d%H%M%S%f}"}
    if route.token_env:
        headers["Authorization"] = f"Bearer {_secret(route.token_env)}"
    url = route.url or _secret(route.url_env)
    return {"post": partial(post, url, alert.model_dump(mode="json"), headers)}


def _apprise(route: Route, alert: Alert) -> Steps:
    try:
        import apprise
    except ImportError:
        raise NotSetUp("Apprise is not installed. Install driftdesk's `apprise` extra") from None
    services = apprise.Apprise()
    if not services.add(_secret(route.url_env)):
        raise NotSetUp(f"${route.url_env} is not a URL that Apprise knows")
    alarm = "failure" if alert.severity == "critical" else "warning"
    kind = alarm if alert.pages else "success" if alert.event == "resolved" else "info"

    heading = _no_mentions(alert.title)
    # An owner can be meant as a mention, and a runbook's URL or a path must stay as it is.
    details = {k: _no_mentions(text) if k == "Next" else text for k, text in alert.details.items()}

    def notify(position: int) -> None:
        service = services[position]
        # Unless its URL has `overflow`, Apprise sends too long a message, which is always refused.
        limit = service.body_maxlen if service.overflow_mode == "upstream" else sys.maxsize
        title = shorten(heading, min(200, limit // 3))
        body = _message(heading, details, limit - len(title) - len("\r\n"))
        with _without_netrc():
            sent = apprise.Apprise(service).notify(
                body, title, notify_type=kind, body_format="text"
            )
        if not sent:
            which = f" to URL {position + 1} of {len(services)}" if len(services) > 1 else ""
            raise Unavailable(f"Apprise could not deliver it{which}")

    return {f"url {n + 1}": partial(notify, n) for n in range(len(services))}


def _no_mentions(text: str) -> str:
    """Break up `@everyone`, `<@123>` and `<!here>` with a space, so that data pings nobody."""
    return re.sub(r"@(?=[\w&])|<(?=[!#])", r"\g<0> ", text)


@contextmanager
def _without_netrc() -> Iterator[None]:
    """Keep the logins in ~/.netrc out of the requests that Apprise makes."""
    before = os.environ.get("NETRC")
    os.environ["NETRC"] = os.devnull
    try:
        yield
    finally:
        del os.environ["NETRC"]
        if before is not None:
            os.environ["NETRC"] = before
