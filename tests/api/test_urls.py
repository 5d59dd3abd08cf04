"""No password in a URL is shown or stored, whatever characters it has."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from driftdesk import DriftdeskError
from driftdesk.engine.contract.load import parse
from driftdesk.engine.exchange.dbt_export import sources_yaml
from driftdesk.engine.model.urls import split_options, storable, without_passwords
from support import CONTRACT, orders

ORDERS = parse(CONTRACT, "").contract
PLACES = ["db", "db:5432", "db:5432/shop", "[::1]:5432/shop", "a:1,b:2/shop?user=ann@corp&x=1"]


@settings(max_examples=300, derandomize=True, deadline=None)
@example("7,", "db/shop")
@example("2024)", "db/shop")
@example("9'", "db/shop")
@example("7 ", "db/shop")
@example("7?a=", "db/shop")
@given(st.text("07a,)'\" .:/?#@[]%&\\é", max_size=5), st.sampled_from(PLACES))
def test_a_password_is_taken_out_whole(start, place):
    url, bare = f"postgresql://app:{start}Secret@{place}", f"postgresql://app@{place}"
    assert "Secret" not in without_passwords(url) + storable(url)
    if "/" not in start or "@" not in place:  # With both, nobody can tell where the password ends.
        assert without_passwords(url) == f"postgresql://app:***@{place}"
        assert (storable(url), split_options(url)[1]) == (bare, split_options(bare)[1])
    if " " not in start:
        assert "Secret" not in str(DriftdeskError(f"Cannot read '{url}' (as ann@corp)."))


@pytest.mark.parametrize("place", PLACES)
def test_a_url_with_no_password_is_left_as_it_is(place):
    url = f"postgresql://{place}"
    message = f"Cannot read {url}: there is no role ann@corp. Try postgresql://user@host:5432/db."
    assert (storable(url), without_passwords(url)) == (url, url)
    assert str(DriftdeskError(message)) == message


def test_a_password_among_the_options():
    url = "postgresql://db/shop?sslpassword=a b&x=1&password=c@d"
    assert without_passwords(url) == "postgresql://db/shop?sslpassword=***&x=1&password=***"
    assert storable(url) == "postgresql://db/shop?x=1"


def test_an_ampersand_does_not_end_such_a_password():
    url = "postgresql://db/shop?password=a&Secret&x=1"
    assert without_passwords(url) == "postgresql://db/shop?password=***&x=1"
    assert storable(url) == "postgresql://db/shop?x=1"
    assert split_options(url)[1] == {"password": "a&Secret", "x": "1"}
    assert "Secret" not in str(DriftdeskError(f"Cannot read {url}."))


@pytest.mark.parametrize(
    "to",
    [
        "app:Secret@db:5432/shop",
        "app:a@Secret@db/shop",
        "postgresql:/app:Secret@db/shop",
        " postgresql://app:Secret@db/shop",
        "jdbc:postgresql://db/shop?user=app&password=Secret",
        "host=db password='a Secret'",
        "password=Secret host=db",
        "Server=db;Uid=app;Pwd=Secret;",
    ],
)
def test_a_connection_string_never_becomes_a_path(to, workspace, deliver, tmp_path, monkeypatch):
    deliver(orders(1, 4))
    monkeypatch.chdir(tmp_path)
    for write in (workspace.publish, workspace.export_to):
        with pytest.raises(DriftdeskError, match="has a password") as raised:
            write("orders", to)
        assert "Secret" not in str(raised.value)
    for file in tmp_path.rglob("*"):
        assert "Secret" not in str(file.relative_to(tmp_path))
        assert file.is_dir() or b"Secret" not in file.read_bytes()


@pytest.mark.parametrize("text", ["mailto:ann@corp.com", "/data/12:30@utc/a", "ann@corp/a:b"])
def test_what_only_looks_like_a_login_is_left(text):
    assert without_passwords(text) == text


@pytest.mark.parametrize(
    ("url", "line"),
    [
        ("postgresql://loader:Secret@db:5432", "name: driftdesk\n    schema: landing"),
        ("postgresql://loader:7/Secret@db?dbname=dw&password=Secret", "database: dw"),
        ("s3://key:Secret@lake/clean", "@lake/clean/orders"),
    ],
)
def test_the_dbt_export_has_none(url, line):
    text = sources_yaml(ORDERS, url)
    assert (line in text, "Secret" in text) == (True, False)
