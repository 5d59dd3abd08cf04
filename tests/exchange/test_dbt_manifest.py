import json

import duckdb
import pytest

from driftdesk.engine.exchange.dbt_manifest import reached

SOURCE = "{{ source('driftdesk', 'orders') }}"
MODELS = [
    "select distinct on (id) * from @",
    "from @",
    "from @ where id > 0",
    "select o.* from @ o",
    "select o from @ o",
    "select to_json(orders) from @",
    "select columns('am.*') from @",
    "select #2 from @",
    'select "Amount" from @',
    "with o as (from @) select sum(amount) from o",
    "select id from @",
    "select count(*), max(id * 2) from @",
    "select id, 'amount' as label from @ -- no amount, *",
]


def manifest(tmp_path, code):
    def node(kind, name, parent, **more):
        return {"resource_type": kind, "name": name, "depends_on": {"nodes": [parent]}} | more

    content = {
        "sources": {"orders": node("source", "orders", "", schema="landing")},
        "nodes": {"model": node("model", "model", "orders", raw_code=code)},
        "semantic_models": {"semantic": node("semantic_model", "semantic", "model")},
        "metrics": {"revenue": node("metric", "revenue", "semantic")},
    }
    (path := tmp_path / "manifest.json").write_text(json.dumps(content))
    return path


@pytest.mark.parametrize("model", MODELS)
def test_a_model_is_reached_if_the_field_changes_its_result(tmp_path, model):
    before, after = (
        duckdb.connect()
        .execute(f"create table orders as select 1 id, {n} amount; {model.replace('@', 'orders')}")
        .fetchall()
        for n in (5, 6)
    )
    path = manifest(tmp_path, "{{ config(materialized='view') }}\n" + model.replace("@", SOURCE))
    assert reached(path, "orders", ["amount"]) == (["model", "revenue"] if before != after else [])


@pytest.mark.parametrize("code", [f"select {{{{ picked() }}}} from {SOURCE}", "select (", ""])
def test_a_model_that_cannot_be_parsed_is_reached(tmp_path, code):
    assert reached(manifest(tmp_path, code), "orders", ["amount"]) == ["model", "revenue"]
