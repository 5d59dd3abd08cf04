"""One alert in each service's own terms."""

import html
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeAlias

from driftdesk.engine.alerts.http import NotSetUp, Unanswered, Unavailable, post
from driftdesk.engine.model.alert import CLOSE, Alert
from driftdesk.engine.model.routes import Route
from driftdesk.engine.model.wording import shorten

_PAGERDUTY = "https://events.pagerduty.com/v2/enqueue"
_PAGERDUTY_SUMMARY = 1024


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


def _slack(route: Route, alert: Alert) -> Steps:
    # Slack asks for 4,000 characters at most. The title gives way, so that the command is kept.
    title = shorten(alert.title, max(300, 3900 - len(alert.body)))
    text = html.escape(f"{title}\n{alert.body}".strip(), quote=False)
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

    def notify(position: int) -> None:
        service = apprise.Apprise(services[position])
        body = f"{alert.title}\n{alert.body}".strip()
        if not service.notify(
            body, shorten(alert.title, 200), notify_type=kind, body_format="text"
        ):
            which = f" to URL {position + 1} of {len(services)}" if len(services) > 1 else ""
            raise Unavailable(f"Apprise could not deliver it{which}")

    return {f"url {n + 1}": partial(notify, n) for n in range(len(services))}
