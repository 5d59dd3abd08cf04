import pytest

from driftdesk.engine.contract.load import parse
from driftdesk.engine.model.errors import ContractError

BASE = "source: a\nfields:\n  id: {type: integer}\n"


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("  id[].x: {type: string}", r":4: fields.id\[\].x: id must be a list"),
        ("  l[].x: {type: string, patern: a}", ":4: .*Did you mean 'pattern'"),
        ("  l[].x: {type: string, min: 1}", ":4: .*applies to integer"),
        ("  l[]x: {type: string}", "written like"),
        ("  fax: {type: string, deprecated: true}", "not a date"),
        ("references: {r: {source: b, match: idd}}", "Did you mean 'id'"),
        ("references: {r: {source: b}}", "`match` is missing"),
        ("reconcile: {r: {total: id}}", "wrap its fields in sum"),
        ("reconcile: {r: {total: '(from b)'}}", "not allowed"),
        ("reconcile: {r: {on_fail: quarantine}}", "not allowed"),
        ("reconcile: {r: {tolerance: lots}}", "not a tolerance"),
        ("reconcile: {r: {match: id}}", "need another `source`"),
        ("agreements: {r: {source: b}}", "needs `match`"),
        ("freshness: 6h", "needs the contract's `event_time`"),
        ("late_arrivals: {r: {}}", "needs `time`"),
        ("late_arrivals: {r: {time: id}}", "must be a timestamp"),
        ("agreements: {r: {source: b, max_skew: 9%, on_fail: quarantine}}", "names no rows"),
        ("rules: {r: {check: id > 0, min_coverage: most}}", "not a share"),
        ("metrics: {m: {value: sum(id), by: idd}}", "Did you mean 'id'"),
        ("metrics: {m: {value: sum(id), min: 2, max: 1}}", "above max"),
        ("metrics: {m: {value: sum(id), on_fail: quarantine}}", "not allowed"),
        ("metrics: {m: {value: sum(id), mx: 1}}", "Did you mean 'max'"),
        ("  t: {type: string}\nmetrics: {m: median(t)}", "must be a number"),
        ("  t: {type: string}\ndrift: {fields: {t: {median: {min: 1}}}}", "needs numbers"),
        ("drift: {rows: {on_fail: hold}}", "would check nothing"),
        ("drift: {fields: {id: {null_rate: {min: 9%, max: 1%}}}}", "above max"),
        ("  d: {type: date}\nreferences: {r: {source: a, match: {d: id}}}", "can never equal"),
        ("rules: {r: id > 0}\nreconcile: {r: {}}", "also a name in rules"),
    ],
)
def test_a_mistake_in_a_check_is_explained(more, message):
    with pytest.raises(ContractError, match=message):
        parse(BASE + more)
