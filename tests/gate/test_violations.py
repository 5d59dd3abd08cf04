import duckdb
import pytest

from driftdesk.engine.gate.measure import violations_in


@pytest.mark.parametrize("order", ["ASC", "DESC"])
def test_equally_common_values_give_the_message_of_the_earliest_row(order):
    failing = f"""(SELECT i AS _row,
        [{{field: 'qty', rule: 'max', value: (100 + i)::VARCHAR, message: 'row ' || i}}] AS _reasons
        FROM range(1, 80) AS rows(i) ORDER BY i {order})"""
    with duckdb.connect() as db:
        [violation] = violations_in(db, failing)
    assert violation.message == "row 1"
    assert [example.row for example in violation.examples] == [1, 2, 3]
    assert "179" in violation.values
