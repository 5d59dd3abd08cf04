"""The two number formats of a worksheet that change what a value means: codes, and hours."""

import operator
import re
from datetime import timedelta

BUILT_IN_CLOCKS = dict.fromkeys((18, 19, 20, 21, 32, 33, 45, 47), "h:mm")
"""The times of day that a workbook refers to by number, without giving their format."""
_LONGEST_DURATION = 10_000
"""In days. A number beyond it is a date after 1927, of which only the time is shown."""
_TOKEN = re.compile(r'\[[^\]]*\]|"[^"]*"|[\\_*].|.')
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def matters(code: str) -> bool:
    """Tell whether `meaning` can differ from the stored number under this format."""
    return _is_clock(code) or any(map(_template, code.split(";")))


def meaning(number: float, code: str) -> str | timedelta | None:
    """Return a code with the zeros that its format shows, or hours that run past one day.

    Returns None where the number means what calamine makes of it.
    """
    if _is_clock(code):
        is_duration = not 0 <= number < 1 and abs(number) < _LONGEST_DURATION
        return timedelta(milliseconds=round(number * 86_400_000)) if is_duration else None
    if number < 0 or not number.is_integer():
        return None
    template = _template(next((part for part in code.split(";") if _applies(part, number)), ""))
    if not template:
        return None
    places = template.count(None)
    digits = f"{number:0{places}.0f}"
    first = len(digits) - places + 1  # The first place takes the digits that have none.
    filling = iter([digits[:first], *digits[first:]])
    return "".join(next(filling) if part is None else part for part in template)


def _applies(section: str, number: float) -> bool:
    condition = re.search(r"\[([<>]=?)(\d+)\]", section)
    return not condition or bool(_COMPARISONS[condition[1]](number, int(condition[2])))


def _tokens(section: str) -> list[str]:
    """Split a format into its symbols, without colours, conditions and spacing."""
    return [token for token in _TOKEN.findall(section) if token[0] not in "[_*"]


def _is_clock(code: str) -> bool:
    symbols = {token.lower() for token in _tokens(code)}
    return bool(symbols & {"h", "s"}) and not symbols & {"d", "y", "e"}


def _template(section: str) -> list[str | None]:
    r"""Parse a format such as `00000\-0000` into its texts, with None for each digit.

    It is empty for any other format, such as one with decimals, a currency or a unit.
    """
    tokens = _tokens(section)
    # A telephone number has its zero in front, as in `0# ## ##`.
    digits = {"0", "#"} if tokens and tokens[0].strip('\\"') == "0" else {"0"}
    parts = [None if token in digits else token.strip('"').removeprefix("\\") for token in tokens]
    plain = all(len(token) > 1 or token in {*digits, *"-/ ()+"} for token in tokens)
    texts = "".join(filter(None, parts))
    is_code = plain and parts.count(None) + parts[:1].count("0") > 1 and parts[-1] is None
    return parts if is_code and re.fullmatch(r"[\w\s./()+#〒-]*", texts) else []
