"""How far apart two distributions are, and how much of that the size of the samples explains."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from driftdesk.engine.system import sql

_FEWEST_CLUSTERS = 10


@dataclass(frozen=True)
class Skew:
    distance: float
    by_chance: float
    """About what two samples of these sizes from one distribution would show."""
    most_by_chance: float

    def exceeds(self, limit: float) -> bool:
        return self.distance > max(limit + self.by_chance, self.most_by_chance)


def skew_between(
    db: sql.Connection, ours: str, theirs: str, *, ordered: bool, chance: float
) -> Skew | None:
    """Measure two queries of values, among which null counts. Return None if one is empty.

    `ours` has a second column, which is equal for rows that came about together, or else null.
    The distance is Kolmogorov-Smirnov's for `ordered` values, and otherwise the total variation.
    Noise alone passes `most_by_chance` with a probability of about `chance`.
    """
    shares = f"""SELECT value, sum(sum(own)) OVER () AS n, sum(sum(1 - own)) OVER () AS m,
            sum(own) / nullif(n, 0) - sum(1 - own) / nullif(m, 0) AS gap,
            count(*) / (n + m) AS pooled
        FROM (SELECT #1, 1 FROM ({ours}) UNION ALL SELECT *, 0 FROM ({theirs})) t(value, own)
        GROUP BY value"""
    n, m, largest, total, scatter = sql.rows(
        db,
        f"""SELECT min(n), min(m), max(abs(running)), sum(abs(gap)) / 2,
            sum(sqrt(pooled * (1 - pooled))) / 2
        FROM (SELECT *, sum(gap) OVER (ORDER BY value) AS running FROM ({shares}))""",
    )[0]
    if not (n and m):
        return None
    noise = math.sqrt(_design_effect(db, ours, ordered=ordered) / n + 1 / m)
    if ordered:
        # The mean of Kolmogorov's distribution, and the bound of Dvoretzky, Kiefer and Wolfowitz.
        return Skew(round(largest, 9), 0.87 * noise, math.sqrt(math.log(2 / chance) / 2) * noise)
    # Each value's share is off by its own noise. The sum of those varies by under 0.4 of `noise`.
    usual = scatter * noise
    return Skew(round(total, 9), usual, usual - 0.4 * noise * NormalDist().inv_cdf(chance))


def _design_effect(db: sql.Connection, rows: str, *, ordered: bool) -> float:
    """Return how many of the rows are worth one independent row. The lines of an order are alike.

    That is how much more the share of low values, or of the commonest, varies between clusters than
    it would between rows that were dealt out at random.
    """
    marked = "value <= median(value) OVER ()" if ordered else "value = mode(value) OVER ()"
    effect = sql.scalar(
        db,
        f"""SELECT sum((hits - share * size) ** 2) / nullif(sum(size * share * (1 - share)), 0)
        FROM (SELECT count_if(marked) AS hits, count(*) AS size,
                sum(hits) OVER () / sum(size) OVER () AS share
            FROM (SELECT cluster, ({marked}) IS true AS marked FROM ({rows}) t(value, cluster))
            WHERE cluster IS NOT NULL GROUP BY cluster)
        HAVING count(*) >= {_FEWEST_CLUSTERS}""",
    )
    return max(effect or 1, 1)
