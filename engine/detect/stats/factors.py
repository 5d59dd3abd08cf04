"""The factors that unit changes have, and whether a measured ratio singles one out."""

import math
from dataclasses import dataclass

from driftdesk.engine.detect import thresholds


@dataclass(frozen=True)
class Factor:
    """New over old."""

    value: float
    units: tuple[str, str] | None = None
    """The old unit and the new, if it is a known conversion."""
    odds: float = 0

    @property
    def undo(self) -> str:
        """Return the argument of the repair that reverses this factor."""
        if self.value < 1:
            return f"{1 / self.value:.10g}"
        whole = math.log10(self.value).is_integer()
        return f"{1 / self.value:.12f}".rstrip("0") if whole else f"1/{self.value:.10g}"


# Each with the larger unit, the smaller one, and how common the mix-up is.
_CONVERSIONS = (
    (10, "units", "tenths", 1),
    (100, "dollars", "cents", 1),
    (1e3, "units", "thousandths", 1),
    (1e4, "fractions", "basis points", 0.2),
    (1e6, "units", "millionths", 0.5),
    (1e9, "seconds", "nanoseconds", 0.3),
    (60, "minutes", "seconds", 0.4),
    (3600, "hours", "seconds", 0.2),
    (6e4, "minutes", "milliseconds", 0.05),
    (86400, "days", "seconds", 0.05),
    (24, "days", "hours", 0.05),
    (12, "dozens", "pieces", 0.05),
    (8, "bytes", "bits", 0.05),
    (1024, "kibibytes", "bytes", 0.05),
    (1024**2, "mebibytes", "bytes", 0.03),
    (1.609344, "miles", "kilometres", 0.05),
    (1.852, "nautical miles", "kilometres", 0.02),
    (1852 / 1609.344, "nautical miles", "miles", 0.02),
    (1 / 0.45359237, "kilograms", "pounds", 0.05),
    (2.54, "inches", "centimetres", 0.05),
    (1 / 0.3048, "metres", "feet", 0.05),
    (3.6, "m/s", "km/h", 0.02),
    (3.785411784, "gallons", "litres", 0.02),
)
KNOWN = tuple(
    factor
    for ratio, large, small, odds in _CONVERSIONS
    for factor in (
        Factor(ratio, (large, small), odds),
        Factor(1 / ratio, (small, large), odds),
    )
)


def nearest(ratio: float, within: float) -> Factor | None:
    best = min(KNOWN, key=lambda factor: abs(math.log(factor.value / ratio)))
    return best if abs(math.log(best.value / ratio)) <= within else None


def single_out(shift: float, error: float) -> Factor | None:
    """Return the known factor that explains this log ratio far better than any other."""
    weights = [
        # Heavier tails than a normal curve, as the error is estimated from few batches.
        factor.odds
        * 0.38
        / error
        * (1 + ((shift - math.log(factor.value)) / error) ** 2 / 8) ** -4.5
        for factor in KNOWN
    ]
    best = KNOWN[weights.index(max(weights))]
    alike = sum(
        w for w, f in zip(weights, KNOWN, strict=True) if abs(f.value / best.value - 1) < 0.06
    )
    real_life = 1 / (1 + shift**2) ** 2  # Prices do double. They seldom grow a hundredfold.
    return best if alike >= thresholds.FACTOR_CERTAINTY * (sum(weights) + real_life) else None
