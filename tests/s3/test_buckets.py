import io
import json
from collections import Counter
from http import HTTPStatus

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from driftdesk import DriftdeskError, InputError, Report, Workspace
from driftdesk.engine.inputs.files import Files
from driftdesk.engine.inputs.protocol import no_position
from driftdesk.engine.ops.publish import bucket as publishing
from driftdesk.engine.ops.publish import parts
from driftdesk.engine.system import stores
from support import (
    CONTRACT,
    assert_sound,
    changes_of_every_kind,
    column,
    orders,
    run,
    write_contract,
)

ORDER = [("_batch", "ascending"), ("_row", "ascending")]


def csv(first, count):
    rows = orders(first, count)
    return "".join(
        ",".join(map(str, line)) + "\n" for line in [rows[0], *map(dict.values, rows)]
    ).encode()


def configured(workspace, settings):
    (workspace.path / "driftdesk.toml").write_text(f'{settings}\n[watch]\nsettle = "0s"')
    Workspace.__init__(workspace, workspace.path)


def watch(workspace):
    return [
        each.file.rpartition("/")[2] if isinstance(each, Report) else str(each)
        for each in workspace.watch(once=True)
    ]


def landed(workspace):
    return workspace.sql("FROM landing.orders").sort_by(ORDER).to_pylist()


def test_objects_prefixes_and_globs_work_as_paths_do(workspace, bucket):
    for day in (1, 2):
        bucket.put(f"in/dt=2025-03-0{day}/shop=a/part 0.csv", csv(day * 100, 10))
        bucket.put(f"in/dt=2025-03-0{day}/_SUCCESS", b"")
    other = bucket.put("in/dt=2025-03-01-other/x[1].csv", csv(1, 3))
    assert "shop:" in workspace.infer("drafted", f"{bucket.url}/in/dt=2025-03-0?").read_text()
    write_contract(workspace, CONTRACT.replace("consumers", "  dt: {type: date}\nconsumers"))
    assert workspace.check("orders", other).rows.read == 3
    assert [each.data for each in Files([other]).poll(no_position)] == [other]
    assert workspace.ingest("orders", f"{bucket.url}/in/dt=2025-03-01/").rows.landed == 10
    done = run("ingest", "orders", f"{bucket.url}/in/dt=2025-03-0?", workspace=workspace)
    assert "1 skipped, 1 landed" in done.stdout, done.stderr
    assert column(workspace, "SELECT count(DISTINCT dt) FROM landing.orders") == [2]
    assert_sound(workspace)


def test_an_inbox_is_listed_to_its_end_and_waits_for_its_marker(workspace, bucket):
    write_contract(workspace, CONTRACT + "reconcile:\n  rows: {on_fail: hold}\n")
    configured(workspace, f'[inboxes]\norders = "{bucket.url}/in/*"')
    bucket.touch(f"in/{n}.tmp" for n in range(1001))  # More than a page.
    assert len(bucket.files.ls(f"{bucket.url}/in")) == 1001
    bucket.put("in/run/part-0.csv", csv(1, 10))
    bucket.put("in/run.control.json", b'{"rows": 10}')
    assert watch(workspace) == []
    bucket.put("in/run/_SUCCESS", b"")
    assert (watch(workspace), watch(workspace)) == (["run"], [])
    bucket.put("in/run/part-1.csv", csv(11, 2))
    bucket.put("in/run.control.json", b'{"rows": 12}')
    bucket.relay.cuts = lambda data: True
    (complaint,) = watch(workspace)
    assert ("check the connection" in complaint, workspace.status()[0].health) == (True, "broken")
    bucket.relay.cuts = lambda data: False
    assert (watch(workspace), len(landed(workspace))) == (["run"], 12)
    assert workspace.status()[0].incidents == []


def test_failures_are_named_and_lose_nothing(workspace, bucket):
    url = bucket.put("a.csv", csv(1, 20_000))
    for missing in (f"{url}x", "s3://no-such-bucket/a.csv"):
        with pytest.raises(InputError, match="There is no"):
            workspace.ingest("orders", missing)
    with pytest.raises(InputError, match="names no bucket"):
        workspace.ingest("orders", "s3://")
    refused = run("ingest", "orders", url, workspace=workspace, env={"AWS_SECRET_ACCESS_KEY": "x"})
    assert (refused.returncode, "Check the credentials" in refused.stderr) == (2, True)
    bucket.relay.cuts = lambda data: b",n15000\n" in data or b",n15001\n" in data
    with pytest.raises(DriftdeskError, match="Nothing is lost"):
        workspace.ingest("orders", url)
    bucket.relay.cuts = lambda data: False
    assert [workspace.ingest("orders", url).rows.landed for _ in "ab"] == [20_000, 0]


@pytest.mark.parametrize(
    "status", [HTTPStatus.INTERNAL_SERVER_ERROR, HTTPStatus.SERVICE_UNAVAILABLE]
)
def test_a_request_that_fails_once_is_made_again(workspace, bucket, status):
    url, tries = bucket.put("in/a.csv", csv(1, 10)), Counter()

    def at_first(method, target):
        tries[method, target] += 1
        return status if tries[method, target] == 1 else None

    bucket.relay.refuses = at_first
    assert workspace.ingest("orders", url).rows.landed == 10
    assert {method for method, _ in tries} == {"GET", "HEAD"}


def test_rights_to_a_feeds_own_prefix_are_enough(workspace, bucket):
    url = bucket.put("drop/orders/dt=2025-03-01/a.csv", csv(1, 10))
    other = bucket.put("drop/other/a.csv", csv(1, 10))
    allowed = ("drop/orders/", "drop/empty/", "lake/")
    bucket.relay.refuses = lambda method, target: (
        None if any(prefix in target for prefix in allowed) else HTTPStatus.FORBIDDEN
    )
    for data in (url, url.rpartition("/")[0], f"{bucket.url}/drop/orders"):
        assert workspace.check("orders", data).rows.read == 10
    configured(workspace, f'[inboxes]\norders = "{bucket.url}/drop/empty/*"')
    assert watch(workspace) == []
    workspace.ingest("orders", url)
    assert [workspace.publish("orders", f"{bucket.url}/lake")[0].rows for _ in "ab"] == [10, 0]
    with pytest.raises(DriftdeskError, match="Check the credentials and rights"):
        workspace.ingest("orders", other)
    configured(workspace, f'[inboxes]\norders = "{bucket.url}/drop/other/*"')
    assert "rights" in watch(workspace)[0]


def test_parts_that_are_rewritten_during_a_read_do_not_land_mixed(workspace, bucket, monkeypatch):
    def write(first):
        return [bucket.put(f"in/part-{n}.csv", csv(first + 10 * n, 10)) for n in (0, 1)]

    def and_rewrite(source, target):
        download(source, target)
        write(1900)

    sizes, download = [*map(bucket.files.size, write(1000))], stores.download
    with monkeypatch.context() as patch, pytest.raises(InputError, match="still being written"):
        patch.setattr(stores, "download", and_rewrite)
        workspace.ingest("orders", f"{bucket.url}/in")
    assert [*map(bucket.files.size, write(1900))] == sizes
    workspace.ingest("orders", f"{bucket.url}/in")
    assert [row["id"] for row in landed(workspace)] == list(range(1900, 1920))


def test_a_folders_marker_is_no_delivery_and_a_key_can_have_colons(workspace, bucket):
    bucket.put("in/dt=2025-03-01_$folder$", b"")
    bucket.put("in/dt=2025-03-01/shop_$folder$", b"")
    bucket.put("in/dt=2025-03-01/_SUCCESS", b"")
    key = bucket.put("in/dt=2025-03-01/shop/Shop::Order.csv", csv(1, 10))
    assert workspace.check("orders", key).rows.read == 10
    assert [
        report.rows.read
        for report in workspace.load("orders", [f"{bucket.url}/in/*"], dry_run=True)
    ] == [10]
    configured(workspace, f'[inboxes]\norders = "{bucket.url}/in/*"')
    assert (watch(workspace), len(landed(workspace))) == (["dt=2025-03-01"], 10)


def test_a_delta_table_in_a_bucket(workspace, bucket, tmp_path):
    write_deltalake(tmp_path / "t", pa.Table.from_pylist(orders(1, 20)), partition_by="currency")
    DeltaTable(tmp_path / "t").delete("id > 15")
    bucket.files.put(str(tmp_path / "t"), f"{bucket.url}/t", recursive=True)
    assert workspace.ingest("orders", f"{bucket.url}/t").rows.landed == 15
    with pytest.raises(InputError, match="is a Delta table"):
        workspace.ingest("orders", f"{bucket.url}/t/currency=EUR")
    with pytest.raises(DriftdeskError, match="not the last to write it"):
        bucket.files.put(str(tmp_path / "t"), f"{bucket.url}/orders", recursive=True)
        workspace.publish("orders", bucket.url)


def test_exports(workspace, bucket, deliver):
    deliver(orders(1, 10))
    workspace.export_to("orders", f"{bucket.url}/all.parquet")
    assert len(pq.read_table(io.BytesIO(bucket.files.cat(f"{bucket.url}/all.parquet")))) == 10
    sent = [workspace.export_to("orders", f"{bucket.url}/out", incremental=True).rows]
    deliver(orders(11, 5))
    sent += [
        workspace.export_to("orders", f"{bucket.url}/out", incremental=True).rows for _ in "ab"
    ]
    assert (sent, len(bucket.files.glob(f"{bucket.url}/out/*.parquet"))) == ([10, 5, 0], 2)


def as_delta(bucket):
    return (
        pa.table(DeltaTable(f"{bucket.url}/orders").scan())
        .cast(DeltaTable(f"{bucket.url}/orders").to_pyarrow_dataset().schema)
        .sort_by(ORDER)
        .to_pylist()
    )


def as_parquet(bucket):
    files = bucket.files.glob(f"{bucket.url}/orders/**/*.parquet")
    return pq.read_table(files, filesystem=bucket.files).sort_by(ORDER).to_pylist()


def test_delta_and_parquet_readers_follow_every_change(workspace, bucket, deliver, monkeypatch):
    monkeypatch.setattr(publishing, "_CHECKPOINT_EVERY", 3)
    configured(workspace, f'[publish]\norders = "{bucket.url}"')
    for step in changes_of_every_kind(workspace, deliver):
        assert as_delta(bucket) == as_parquet(bucket) == landed(workspace), step
    configured(workspace, f'[publish]\norders = "{bucket.url}?keep=1h"')
    monkeypatch.setattr(publishing, "_CHECKPOINT_EVERY", 1)
    for first in (101, 111):
        deliver(orders(first, 10))
    assert not bucket.files.exists(f"{bucket.url}/orders/_delta_log/{0:020d}.json")
    assert as_delta(bucket) == landed(workspace)


def test_a_commit_that_is_cut_off_is_not_seen_and_is_made_good(workspace, bucket, deliver):
    configured(workspace, f'[publish]\norders = "{bucket.url}"')
    deliver(orders(1, 10))
    bucket.relay.cuts = lambda data: data.startswith(b"PUT") and b"_delta_log" in data
    assert deliver(orders(11, 10)).status == "landed"
    assert len(as_delta(bucket)) == 10
    bucket.relay.cuts = lambda data: data.startswith(b"PUT") and b"_driftdesk_version" in data
    with pytest.raises(DriftdeskError, match="Nothing is lost"):
        workspace.publish("orders")
    bucket.relay.cuts = lambda data: False
    workspace.publish("orders")
    assert as_delta(bucket) == as_parquet(bucket) == landed(workspace)
    assert workspace.status()[0].incidents == []
    reading = DeltaTable(f"{bucket.url}/orders")
    configured(workspace, f'[publish]\norders = "{bucket.url}?keep=1h"')
    workspace.retract("1", why="testing")
    assert (len(pa.table(reading.scan())), len(as_delta(bucket))) == (20, 10)


@pytest.mark.parametrize("harm", ["remove a file", "empty a file", "remove all"])
def test_status_writes_again_what_was_removed(workspace, bucket, deliver, harm):
    configured(workspace, f'[publish]\norders = "{bucket.url}"')
    deliver(orders(1, 10))
    deliver(orders(11, 10))
    file = min(bucket.files.glob(f"{bucket.url}/orders/*.parquet"))
    if harm == "empty a file":
        bucket.files.pipe(file, b"")
    else:
        bucket.files.rm(f"{bucket.url}/orders" if harm == "remove all" else file, recursive=True)
    assert "has lost" in workspace.verify()[0].problems[0]
    assert workspace.status()[0].health == "ok"
    assert as_delta(bucket) == as_parquet(bucket) == landed(workspace)


def test_a_table_that_is_made_again_has_a_new_id(workspace, bucket, deliver):
    def published_id():
        workspace.publish("orders", bucket.url)
        return DeltaTable(f"{bucket.url}/orders").metadata().id

    deliver(orders(1, 10))
    first = published_id()
    workspace.edit("orders", adopt=("added", "string"))
    assert published_id() == first
    bucket.files.rm(f"{bucket.url}/orders", recursive=True)
    assert published_id() != first


def test_a_streaming_reader_gets_each_row_once_through_merges(
    workspace, bucket, deliver, monkeypatch
):
    monkeypatch.setattr(parts, "MERGED_AT_ONCE", 2)
    configured(workspace, f'[publish]\norders = "{bucket.url}?keep=1h"')
    table = f"{bucket.url}/orders"

    def logged(kind):
        lines = b"".join(
            map(bucket.files.cat, sorted(bucket.files.glob(f"{table}/_delta_log/*.json")))
        )
        return [action[kind] for action in map(json.loads, lines.splitlines()) if kind in action]

    for first in range(1, 60, 10):
        deliver(orders(first, 10))
    assert {action["dataChange"] for action in logged("remove")} == {False}
    added = [f"{table}/{action['path']}" for action in logged("add") if action["dataChange"]]
    streamed = pa.concat_tables(pq.read_table(io.BytesIO(bucket.files.cat(file))) for file in added)
    assert streamed.to_pylist() == as_delta(bucket) == landed(workspace)
    workspace.retract("1", why="testing")
    assert any(action["dataChange"] for action in logged("remove"))
