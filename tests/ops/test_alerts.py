import base64
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from driftdesk import DriftdeskError
from driftdesk.engine.alerts import http, send, services
from driftdesk.engine.alerts.owed import owed
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.model.actions import Discard, Respond, Selection
from driftdesk.engine.model.alert import Alert
from driftdesk.engine.model.routes import Route
from driftdesk.engine.views.status import statuses
from support import COMMAND, CONTRACT, column, orders, run_here, write_contract, write_csv

PAGER = "[routes.pager]\n<pagerduty>\n"
HOOK = "[routes.hook]\n<webhook>\n"
DAY = timedelta(days=1, minutes=1)


def foreign(first, rows=6, value="CAD"):
    """Of ten orders, six in an unknown currency hold the batch, and one is a warning."""
    return orders(first, 10, currency=dict.fromkeys(range(first, first + rows), value))


def respond(workspace, response, **more):
    Workspace(workspace.path).perform(Respond(incident="i-000001", response=response, **more))


def owed_after(workspace, wait):
    store = Workspace(workspace.path)._store
    with store.query() as db:
        return [alert.event for _, alert, _ in owed(store, db, datetime.now(UTC) + wait)]


def states(workspace):
    return column(workspace, "SELECT state FROM ledger.outbox ORDER BY id")


def test_one_incident_is_one_page_from_trigger_to_resolve(workspace, configure, service, deliver):
    configure(PAGER)
    deliver(foreign(1))
    deliver(foreign(11))
    respond(workspace, "acknowledged")
    workspace.approve("orders", "currency", ["CAD"])
    workspace.replay("orders")
    assert service.events == ["trigger", "acknowledge", "resolve"]
    assert len({body["dedup_key"] for body in service.accepted}) == 1
    page = service.accepted[0]
    assert (page["routing_key"], page["payload"]["severity"]) == ("s3cret-key", "critical")
    assert "CAD" in page["payload"]["summary"]
    assert (
        page["payload"]["custom_details"].items()
        >= {
            "Rows": "6 affected, 4 held, 6 quarantined",
            "Runbook": "https://wiki.example.com/orders",
            "Open": f"driftdesk tui -w {workspace.path} --incident i-000001",
        }.items()
    )


def test_routes_choose_by_owner_and_severity(configure, service, deliver):
    theirs = '[routes.theirs]\n<webhook>\nowners = ["search"]\nseverity = "warn"\n'
    configure(f'{PAGER}owners = "checkout"\n{HOOK}severity = "warn"\n{theirs}')
    deliver(foreign(1, rows=1))
    assert service.events == ["opened"]
    deliver(foreign(11))
    assert service.events == ["opened", "trigger", "worsened"]


def test_getting_worse_pages_again_though_acknowledged(workspace, configure, service, deliver):
    configure(PAGER + 'severity = "warn"')
    deliver(foreign(1, rows=1))
    respond(workspace, "acknowledged")
    deliver(foreign(11))
    assert service.events == ["trigger", "acknowledge", "resolve", "trigger"]
    assert service.accepted[-1]["payload"]["severity"] == "critical"


def test_reminders_are_daily_until_someone_answers(workspace, configure, service, deliver):
    configure(HOOK)
    deliver(foreign(1))
    assert (owed_after(workspace, DAY / 2), owed_after(workspace, DAY)) == ([], ["reminder"])
    with duckdb.connect(workspace.path / "warehouse.duckdb") as client:
        client.execute("UPDATE ledger.outbox SET tried_at = tried_at - INTERVAL 25 HOURS")
    Workspace(workspace.path).status()
    Workspace(workspace.path).status()
    assert service.events == ["opened", "reminder"]  # With no batch, and once.
    respond(workspace, "snoozed", until=datetime.now(UTC) + 2 * DAY)
    assert (owed_after(workspace, DAY), owed_after(workspace, 3 * DAY)) == ([], ["reminder"])
    respond(workspace, "acknowledged")
    assert owed_after(workspace, 9 * DAY) == []
    assert service.events == ["opened", "reminder", "snoozed", "acknowledged"]


@pytest.mark.parametrize("answer", ["acknowledged", "snoozed"])
def test_reminders_resume_once_an_answer_is_undone(workspace, configure, service, deliver, answer):
    configure(HOOK)
    deliver(foreign(1))
    respond(workspace, answer, until=datetime.now(UTC) + 9 * DAY)
    assert owed_after(workspace, 2 * DAY) == []
    Workspace(workspace.path).undo(workspace.log()[0].commit)
    assert service.events == ["opened", answer, "reminder"]
    assert (owed_after(workspace, DAY / 2), owed_after(workspace, DAY)) == ([], ["reminder"])


def test_a_backfill_is_silent_until_a_live_batch_repeats_it(configure, service, deliver):
    configure(HOOK)
    deliver(foreign(1), backfill=True, at="2025-03-04")
    assert service.requests == []
    deliver(foreign(11))
    assert service.events == ["opened"]


def test_checks_and_previews_tell_nobody(workspace, configure, service, deliver, tmp_path):
    configure(HOOK)
    workspace.check("orders", write_csv(tmp_path / "a.csv", foreign(1)))
    assert service.requests == []
    held = Selection(batch=deliver(foreign(1)).batch)
    Workspace(workspace.path).perform(Discard(source="orders", selection=held), dry_run=True)
    assert (service.events, states(workspace)) == (["opened"], ["sent"])


def test_a_new_route_hears_of_open_incidents_only(workspace, configure, service, deliver):
    deliver(foreign(1))
    workspace.approve("orders", "currency", ["CAD"])
    workspace.replay("orders")
    deliver(foreign(11, value="GBP"))
    configure(HOOK)
    Workspace(workspace.path).status()
    assert [(body["event"], body["incident"]) for body in service.accepted] == [
        ("opened", "i-000002")
    ]


def test_an_outage_delays_alerts_and_keeps_their_order(workspace, configure, service, deliver):
    configure(PAGER)
    service.answers = [503, 429, (500, {"Retry-After": "3600"})]
    assert deliver(foreign(1)).status == "held"
    respond(workspace, "acknowledged")
    workspace = Workspace(workspace.path)
    assert [(e.attempts, e.problem) for e in workspace.alerts()] == [
        (3, "HTTP 500 Internal Server Error"),
        (0, None),
    ]
    assert owed_after(workspace, DAY) == []
    workspace.retry_alerts()
    assert (service.events, workspace.alerts()) == (["trigger", "acknowledge"], [])


@pytest.mark.parametrize("answer", [400, (302, {"Location": "/elsewhere"})])
def test_a_rejection_is_shown_and_not_retried(workspace, configure, service, deliver, answer):
    configure(PAGER)
    service.answers = [answer]
    deliver(foreign(1))
    workspace = Workspace(workspace.path)
    workspace.status()
    assert (len(service.requests), [e.state for e in workspace.alerts()]) == (
        1,
        ["rejected"],
    )
    workspace.approve("orders", "currency", ["CAD"])
    workspace.replay("orders")
    workspace.retry_alerts()  # Must not open a page for what is over.
    assert (service.events, states(workspace)) == (["resolve"], ["superseded", "sent"])


def test_a_sender_killed_in_mid_request_loses_nothing(workspace, configure, service, tmp_path):
    configure(PAGER)
    file = write_csv(tmp_path / "a.csv", foreign(1))
    service.answers = [500]
    service.on_request = lambda: (process.kill(), process.wait())
    process = subprocess.Popen([*COMMAND, "ingest", "orders", file, "-w", workspace.path])
    process.wait()
    assert states(workspace) == ["pending"]
    assert run_here("status", workspace=workspace).returncode == 1
    assert service.events == ["trigger"]


def test_those_without_the_secret_leave_it_to_one_sender(
    workspace, configure, service, deliver, monkeypatch
):
    configure(PAGER)
    monkeypatch.delenv("PAGER_KEY")
    deliver(foreign(1))
    workspace = Workspace(workspace.path)
    assert [entry.problem for entry in workspace.alerts()] == ["$PAGER_KEY is not set"]
    monkeypatch.setenv("PAGER_KEY", "s3cret-key")
    seen = []
    # The warehouse is not locked meanwhile.
    service.on_request = lambda: seen.append(len(workspace.view(statuses)))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Workspace(workspace.path).status(), range(4)))
    assert (service.events, seen) == (["trigger"], [1])


def test_status_does_not_wait_for_another_sender(
    workspace, configure, service, deliver, monkeypatch
):
    configure(PAGER)
    waits, holding = [], send.holding
    monkeypatch.setattr(send, "holding", lambda *given: waits.append(given[1]) or holding(*given))
    service.on_request = lambda: Workspace(workspace.path).status()
    deliver(foreign(1))
    assert (service.events, waits) == (["trigger"], [5, 0])


def test_secrets_are_neither_stored_nor_printed(workspace, configure, service, deliver, caplog):
    configure(PAGER + HOOK)
    service.answers = [400] * 4
    deliver(foreign(1))
    listed, tried = (
        run_here("alerts", workspace=workspace),
        run_here("alerts", "test", workspace=workspace),
    )
    assert (listed.returncode, tried.returncode) == (1, 1)
    shown = listed.stdout + listed.stderr + tried.stdout + tried.stderr + caplog.text
    assert shown.count("HTTP 400") == 6
    assert "s3cret" not in shown
    stored = [path.read_bytes() for path in workspace.path.rglob("*") if path.is_file()]
    assert not any(b"s3cret" in content for content in stored)
    assert len(Workspace(workspace.path).dismiss_alerts(why="wrong keys")) == 2
    assert Workspace(workspace.path).log()[0].summary == "dismiss 2 undelivered alerts"
    assert states(workspace) == ["dismissed", "dismissed"]


def test_sensitive_values_stay_out(workspace, configure, service, deliver):
    configure(HOOK)
    write_contract(workspace, CONTRACT.replace("    values:", "    sensitive: true\n    values:"))
    deliver(foreign(1))
    assert service.events == ["opened"]
    assert "CAD" not in str(service.requests)


def test_slack_gets_escaped_text_and_its_retry_after(workspace, configure, service, deliver):
    configure('[routes.chat]\ntype = "slack"\nurl_env = "HOOK_URL"')
    service.answers = [(429, {"Retry-After": "600"})]
    before = datetime.now(UTC)
    deliver(foreign(1, value="<!channel>&"))
    workspace = Workspace(workspace.path)
    workspace.status()
    (request,) = service.requests
    assert "&lt;!channel&gt;&amp;" in request["text"]
    assert "<" not in request["text"]
    assert workspace.alerts()[0].retry_at >= before + timedelta(seconds=600)


def test_a_pagerduty_summary_fits_and_is_one_line(service):
    alert = Alert(
        **dict.fromkeys(("key", "incident", "source", "kind", "command"), "x"),
        event="opened",
        at=datetime.now(UTC),
        severity="warn",
        diagnosis="é\n" * 5000,
    )
    services.deliver(Route(type="pagerduty", key_env="PAGER_KEY", url=service.url), alert)
    summary = service.accepted[0]["payload"]["summary"]
    assert 1000 < len(summary.encode()) <= 1024
    assert "\n" not in summary


def test_a_misplaced_workspace_is_not_ignored(workspace, configure, service, tmp_path):
    configure(PAGER)
    done = run_here("alerts", "-w", tmp_path, "test", workspace=workspace)
    assert (done.returncode, service.requests) == (2, [])
    assert "Put the options after `test`" in done.stderr


def test_trying_routes(workspace, configure, service, monkeypatch):
    mail = '[routes.mail]\ntype = "apprise"\nurl_env = "MAIL_URL"\n'
    configure(f'{PAGER}{HOOK}token_env = "PAGER_KEY"\n{mail}')
    workspace = Workspace(workspace.path)
    monkeypatch.setenv("MAIL_URL", service.url.replace("http", "json"))
    assert [workspace.test_route(name) for name in ("pager", "hook")] == [None, None]
    assert service.events == ["trigger", "resolve", "opened"]
    assert service.headers[-1]["Authorization"] == "Bearer s3cret-key"
    assert workspace.test_route("mail") is None
    assert "is testing the route mail" in service.accepted[-1]["message"]
    service.answers = [500]
    assert workspace.test_route("mail") == "Apprise could not deliver it"
    monkeypatch.setenv("HOOK_URL", "s3cret")
    assert "must start with http" in workspace.test_route("hook")
    with pytest.raises(DriftdeskError, match="Did you mean 'pager'"):
        workspace.test_route("pagr")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ('[routes.a]\ntype = "slack"', "a slack route takes `url_env`"),
        ('[routes.a]\ntype = "slack"\nurl_env = "x://s3cret"', "must name an environment variable"),
        ('[routes.a]\ntype = "slak"', "Did you mean 'slack'"),
        (HOOK + "owner = 1", "Did you mean 'owners'"),
        ('[routes."a b"]\n<webhook>', "cannot name a route"),
        (HOOK + 'remind = "0s"', "without pause"),
        ('[retention]\narchive = "long"', "is not a duration"),
    ],
)
def test_a_mistake_in_the_settings_is_explained(configure, settings, said):
    with pytest.raises(DriftdeskError, match=said) as raised:
        configure(settings)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("failures", [[500, 500], [429] * 4])
def test_a_retried_page_is_resolved_once_and_ends_open(configure, service, deliver, failures):
    configure(PAGER + 'severity = "warn"')
    deliver(foreign(1, rows=1))
    service.answers = [200, *failures]
    deliver(foreign(11))
    sent = [body["event_action"] for body in service.requests]
    assert (sent.count("resolve"), service.events) == (1, ["trigger", "resolve", "trigger"])


def test_a_slow_pagerduty_ends_with_the_page_open(configure, service, deliver, monkeypatch):
    configure(PAGER + 'severity = "warn"')
    deliver(foreign(1, rows=1))
    post = http.requests.post

    def answered_too_late(*arguments, **options):
        post(*arguments, **options)
        raise http.requests.ReadTimeout

    monkeypatch.setattr(http.requests, "post", answered_too_late)
    deliver(foreign(11))
    assert service.events[:2] == ["trigger", "resolve"]
    assert set(service.events[2:]) == {"trigger"}


def test_a_failing_apprise_url_neither_repeats_nor_holds_up_the_others(
    workspace, configure, service, deliver, monkeypatch
):
    configure('[routes.both]\ntype = "apprise"\nurl_env = "URLS"\n')
    url = service.url.replace("http", "json")
    monkeypatch.setattr("apprise.URLBase.throttle", lambda *_, **__: None)
    monkeypatch.setenv("URLS", f"{url}/a?:to=down {url}/b?:to=up")
    service.answers = [500, 200, 500, 500]
    deliver(foreign(1))
    (entry,) = workspace.alerts()
    assert entry.problem == "Apprise could not deliver it to URL 1 of 2"
    with duckdb.connect(workspace.path / "warehouse.duckdb") as client:
        client.execute("UPDATE ledger.outbox SET retry_at = now() + INTERVAL 1 HOUR")
    respond(workspace, "acknowledged")
    assert [body["to"] for body in service.accepted] == ["up", "up"]
    workspace.retry_alerts()
    assert [body["to"] for body in service.accepted] == ["up", "up", "down", "down"]


def test_a_secret_is_masked_as_it_was_sent(workspace, configure, service, monkeypatch):
    configure(HOOK)
    monkeypatch.setenv("HOOK_URL", f"{service.url}/s3cret é")
    service.answers, service.reason = [400], "There is no /s3cret%20%C3%A9"
    assert "There is no /***" in workspace.test_route("hook")


def test_a_webhook_logs_in_and_shows_why_it_was_refused(workspace, configure, service, monkeypatch):
    configure(HOOK)
    monkeypatch.setenv("HOOK_URL", service.url.replace("//", "//ann:p%40ss€s3cret@") + "/in")
    assert workspace.test_route("hook") is None
    login = service.headers[0]["Authorization"].removeprefix("Basic ")
    assert base64.b64decode(login).decode() == "ann:p@ss€s3cret"
    service.answers, service.reason = [400], f"The field is too long. {login} p@ss€s3cret"
    assert workspace.test_route("hook").startswith(
        "HTTP 400 Bad Request: The field is too long. *** ***"
    )


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://ann:s3@cr/et@db:5432/shop", "postgresql://ann:***@db:5432/shop"),
        ("no file https:/ann:s3 cret@host/a.csv.", "no file https:/ann:***@host/a.csv."),
        ("postgresql://db/shop?password=s3cret&x=1", "postgresql://db/shop?password=***&x=1"),
        ("https://wiki:8080/@ann, s3://b/t=06:00@1", "https://wiki:8080/@ann, s3://b/t=06:00@1"),
    ],
)
def test_no_error_shows_a_password(text, shown):
    assert str(DriftdeskError(text)) == shown


def test_no_route_takes_a_login_from_netrc(workspace, configure, service, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login ann password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("MAIL_URL", service.url.replace("http", "json"))
    mail = '[routes.mail]\ntype = "apprise"\nurl_env = "MAIL_URL"\n'
    configure(f'{PAGER}{mail}{HOOK}token_env = "PAGER_KEY"\n')
    assert [workspace.test_route(name) for name in ("pager", "mail", "hook")] == [None] * 3
    logins = [headers["Authorization"] for headers in service.headers]
    assert logins == [None, None, None, "Bearer s3cret-key"]


def test_a_message_for_discord_fits_and_mentions_nobody(service, monkeypatch):
    monkeypatch.setattr("apprise.plugins.discord.NotifyDiscord.notify_url", service.url)
    monkeypatch.setenv("URL", f"discord://{'1' * 24}/{'t' * 64}")
    long = "'@everyone', 'x@here', '<@&12>' " * 100
    alert = Alert(
        **dict.fromkeys(["key", "incident", "source", "kind"], "x"),
        event="opened",
        at=datetime.now(UTC),
        severity="critical",
        diagnosis=long,
        action=long,
        command="driftdesk tui",
    )
    services.deliver(Route(type="apprise", url_env="URL"), alert)
    [text] = [body["content"] for body in service.accepted]
    assert len(text) <= 2000 and text.endswith("Open: driftdesk tui")
    assert "everyone" in text and not re.search(r"@[\w&]", text)
