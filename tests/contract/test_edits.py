import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftdesk import ContractError
from driftdesk.engine.contract import edits
from driftdesk.engine.contract.load import parse
from driftdesk.engine.model.fixes import (
    Adopt,
    Alias,
    AllowFormat,
    AllowNullToken,
    Approve,
    MapValue,
    SetKey,
    SetOption,
)

TEXT = """\
source:   s   # odd spacing stays
version: 7
null_tokens: [NA]
fields:
    flow: { type: string, values: [ a, 'b' ] }  # one line
    block:
        type: string
        values:
        - a  # first

        # - retired
    day: {type: date}

# the end
"""


def edited(*steps, text=TEXT):
    return edits.apply(parse(text), steps, "s.yaml").text


@pytest.mark.parametrize(
    ("edit", "old", "new"),
    [
        (Approve(field="flow", values=["NO"]), "'b' ]", "'b', \"NO\" ]"),
        (Approve(field="block", values=["b", "a"]), "# first\n", "# first\n        - b\n"),
        (Alias(field="day", name="Day of sale"), "date}", "date, aliases: [Day of sale]}"),
        (MapValue(field="block", value="A", to="a"), "# first\n", "# first\n        map: {A: a}\n"),
        (AllowFormat(field="day", format="%d.%m.%Y"), "date}", 'date, formats: ["%d.%m.%Y"]}'),
        (AllowNullToken(field="day", token="-"), "date}", 'date, null_tokens: [NA, "-"]}'),
        (Adopt(field="a: b"), "date}\n", 'date}\n    "a: b": {type: string}\n'),
        (SetKey(fields=["day"]), "stays\n", "stays\nkey: [day]\n"),
        (SetOption(setting="csv.decimal", value=","), "stays\n", 'stays\ncsv: {decimal: ","}\n'),
        (SetOption(field="day", setting="type", value="string"), "date}", "string}"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_edit_changes_its_own_line_and_the_version(edit, old, new, newline):
    expected = TEXT.replace(old, new).replace("version: 7", "version: 8").replace("\n", newline)
    assert edited(edit, text=TEXT.replace("\n", newline)) == expected
    assert edited(edit, text=expected) == expected


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.text(min_size=1), st.sampled_from(["flow", "block"]))
def test_any_text_can_be_approved(value, field):
    assert (
        value in parse(edited(Approve(field=field, values=[value]))).contract.fields[field].values
    )


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (Approve(field="blok", values=["x"]), "Did you mean 'block'"),
        (Approve(field="day", values=["x"]), "no list of values"),
        (MapValue(field="flow", value="x", to="z"), "not among the values"),
    ],
)
def test_an_impossible_edit_says_why(edit, said):
    with pytest.raises(ContractError, match=said):
        edited(edit)


def test_an_edit_never_leaks_through_an_anchor():
    text = "source: s\nfields:\n  a: &both {type: string, values: [x]}\n  b: *both\n"
    with pytest.raises(ContractError, match="anchor"):
        edited(Approve(field="a", values=["y"]), text=text)


@pytest.mark.parametrize("order", [1, -1])
def test_settings_that_need_each_other_are_one_step(order):
    settings = [("type", "decimal"), ("scale", 2)][::order]
    steps = [SetOption(field="day", setting=name, value=value) for name, value in settings]
    assert parse(edited(*steps)).contract.fields["day"].sql_type == "DECIMAL(38,2)"
