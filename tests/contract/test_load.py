import pytest

from driftdesk import ContractError
from driftdesk.engine.contract.load import parse

HEAD = "source: orders\nfields:\n  a: {type: integer}\n"


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        (HEAD + "halt_abov: 5%", 4, "Did you mean 'halt_above'?"),
        (HEAD + "  b: {type: string, requird: true}", 4, "Did you mean 'required'?"),
        (HEAD + "  b:\n    tpye: string", 5, "Did you mean 'type'?"),
        (HEAD + "  b: {type: float}", 4, "Did you mean 'number'?"),
        (HEAD + "  b: string", 4, "`b: {type: string}`"),
        (HEAD + "  a: {type: string}", 4, "appears twice"),
        (HEAD + "  A: {type: string}", 4, "only in case"),
        (HEAD + "  _row: {type: string}", 4, "aliases"),
        (HEAD + "  b: {type: string, min: 1}", 4, "applies to"),
        (HEAD + "  b: {type: integer, min: 2, max: 1}", 4, "above max"),
        (HEAD + "  b: {type: integer, values: [one]}", 4, "not a valid integer"),
        (HEAD + "  b: {type: decimal}", 4, "scale"),
        (HEAD + "  b: {type: string, required: true, nullable: true}", 4, "may_be_absent"),
        (HEAD + "  b: {type: string, pattern: '(?=a'}", 4, "pattern"),
        (HEAD + "  b: {type: timestamp, timezone: Europe/Pariss}", 4, "Europe/Paris"),
        (HEAD + "  b: {type: date, formats: ['%d/%m/%Y', '%m/%d/%Y']}", 4, "two dates"),
        (HEAD + "key: [aa]", 4, "Did you mean 'a'?"),
        (HEAD + "event_time: a", 4, "timestamp or a date"),
        (HEAD + "halt_above: 5", 4, "like 5%"),
        (HEAD + "metrics:\n  total: a", 5, "sum()"),
        (HEAD + "rules:\n  big: a + 1", 5, "true or false"),
        (HEAD + "  b: {type: string\nkey: a", 5, "not valid YAML"),
        ("fields: {a: {type: string}}", 1, "`source` is missing"),
    ],
)
def test_a_mistake_has_its_file_line_and_a_suggestion(text, line, said):
    with pytest.raises(ContractError) as caught:
        parse(text, "orders.yaml")
    assert str(caught.value).startswith(f"orders.yaml:{line}: ")
    assert said in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "expression",
    [
        "a > 0; DROP TABLE t",
        "a > (SELECT 1)",
        "a > 0 FROM other",
        "a > 0 UNION SELECT true",
        "a > len(read_text('notes.txt'))",
        "getenv('HOME') = ''",
        "current_date IS NULL",
        "random() > 0.5",
        "sum(a) > 0",
        "sum(a) OVER () > 0",
        "COLUMNS(*) > 0",
    ],
)
def test_a_rule_is_one_expression_over_its_row(expression):
    with pytest.raises(ContractError, match=r"rules\.r"):
        parse(HEAD + f'rules:\n  r: "{expression}"')


def test_values_are_read_as_written():
    contract = parse(HEAD + "  no: {type: string, values: [NO, on, 007, 1.10, null]}").contract
    assert contract.fields["no"].values == ["NO", "on", "007", "1.10", "null"]
