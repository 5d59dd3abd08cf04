"""The factors that unit changes have, and the intervals in which they are measured."""

import math
from dataclasses import dataclass

from driftdesk.engine.detect import thresholds

_ERRORS = 2.5
"""An interval reaches this many standard errors to each side."""
_COMMON = 0.2
"""The odds from which a conversion is so common that it is the likeliest factor near it."""
_CLOSE, _VERY_CLOSE = 1.1, 1.02
"""All of an interval must be this close to a common conversion, or to a rare one, to name it."""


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
LARGE_AND_COMMON = [known for known in KNOWN if known.value >= 60 and known.odds >= _COMMON]


def nearest(ratio: float, within: float) -> Factor | None:
    best = min(KNOWN, key=lambda factor: abs(math.log(factor.value / ratio)))
    return best if abs(math.log(best.value / ratio)) <= within else None


def exactly(ratio: float) -> Factor:
    """Return the factor that digits have shown, as a known conversion if it is one."""
    return nearest(ratio, thresholds.SAME_FACTOR) or Factor(ratio)


@dataclass(frozen=True)
class Interval:
    """The factors that a measurement cannot tell apart."""

    low: float
    high: float

    @classmethod
    def around(cls, shift: float, error: float) -> "Interval":
        """Make the interval of a logarithm that was measured with this standard error."""
        return cls(math.exp(shift - _ERRORS * error), math.exp(shift + _ERRORS * error))

    def __contains__(self, factor: float) -> bool:
        return self.low <= factor <= self.high

    @property
    def middle(self) -> float:
        return math.sqrt(self.low * self.high)

    def is_within(self, ratio: float, of: float) -> bool:
        return of / ratio <= self.low and self.high <= of * ratio

    @property
    def is_sharp(self) -> bool:
        """Tell whether any factor in it would do for a repair."""
        return self.is_within(_VERY_CLOSE, self.middle)

    @property
    def estimate(self) -> float | None:
        """Return its middle, if that cannot be far off."""
        return float(f"{self.middle:.3g}") if self.is_within(_CLOSE, self.middle) else None

    @property
    def conversion(self) -> Factor | None:
        """Return the known conversion that it is tight around. The true one may be on no list."""
        inside = (f for f in KNOWN if f.value in self)
        tight = [
            f
            for f in inside
            if self.is_within(_CLOSE if f.odds >= _COMMON else _VERY_CLOSE, f.value)
        ]
        return max(tight, key=lambda factor: factor.odds, default=None)

    @property
    def simplest(self) -> Factor:
        """Return its conversion, or else the factor or divisor in it that has the fewest digits."""
        rounded = (
            float(f"{self.middle**power:.{digits}g}") ** power
            for digits in range(1, 10)
            for power in (1, -1)
        )
        inside = (value for value in rounded if value in self)
        return self.conversion or Factor(next(inside, self.middle))
