import pytest

from driftdesk.tui.drawing.charts import sparkline
from driftdesk.tui.drawing.words import count, rate


@pytest.mark.parametrize(
    ("values", "drawn"),
    [
        ([0, 0, 0], "▁▁▁"),
        ([1, 1, 1], "▆▆▆"),
        ([0.01, 0.0102, 0.01], "▂▂▂"),
        ([0.01, 0.9, None], "▂▆·"),
        ([1, 0, 0, 0.00001], "▁▁▂"),
        ([-1, 0, 1], "▁▃▆"),
        ([], "   "),
    ],
)
def test_a_sparkline_starts_from_zero_and_keeps_noise_flat(values, drawn):
    assert sparkline(values, 3, least_top=0.1).plain == drawn


def test_numbers_fit_their_columns_without_lying():
    shares = [0, 0.00004, 0.004, 0.0999, 0.9999, 1, None]
    assert [*map(rate, shares)] == ["0%", "<0.1%", "0.4%", "10%", ">99%", "100%", "-"]
    assert [*map(count, [99_999, 100_000, 999_999, 2e9])] == ["99,999", "100k", "1M", "2G"]
