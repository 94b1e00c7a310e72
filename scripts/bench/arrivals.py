"""Statistics of what one end of a run saw."""

import bisect
import statistics
from dataclasses import dataclass
from itertools import pairwise

WINDOW_S = 0.1


@dataclass(frozen=True)
class Trace:
    samples: list[tuple[float, int]]  # seconds since the start, and the bytes so far
    flows: list[int]  # each one's bytes between warm_s and end_s
    warm_s: float
    end_s: float

    def total_at(self, time_s: float) -> int:
        return self.samples[bisect.bisect(self.samples, time_s, key=lambda s: s[0]) - 1][1]

    def rate(self) -> float:
        """The slope of a line through the arrivals, which one late timer does not tilt."""
        points = [sample for sample in self.samples if sample[0] >= self.warm_s]
        if len(points) < 2:
            return sum(self.flows) / (self.end_s - self.warm_s)
        # A line through the arrivals alone would not see a stall at either end.
        longest_gap_s = max(b[0] - a[0] for a, b in pairwise(points))
        silence_s = max(points[0][0] - self.warm_s, self.end_s - points[-1][0])
        if silence_s > longest_gap_s + WINDOW_S:
            return sum(self.flows) / (self.end_s - self.warm_s)
        # Arrivals are recorded once a millisecond at most, so a gap must weigh as its length.
        step_s = (points[-1][0] - points[0][0]) / 1000
        times = [time_s for time_s, _ in points]
        grid = [points[bisect.bisect(times, times[0] + i * step_s) - 1] for i in range(1000)]
        grid.append(points[-1])
        return statistics.linear_regression([p[0] for p in grid], [p[1] for p in grid]).slope

    def window_rates(self, from_s: float) -> list[float]:
        count = round((self.end_s - from_s) / WINDOW_S)
        totals = [self.total_at(from_s + i * WINDOW_S) for i in range(count + 1)]
        return [(after - before) / WINDOW_S for before, after in pairwise(totals)]

    def variation(self) -> float:
        rates = self.window_rates(self.warm_s)
        return statistics.pstdev(rates) / statistics.mean(rates) if any(rates) else float("nan")


def jain_index(shares: list[int]) -> float:
    squares = sum(share * share for share in shares)
    return sum(shares) ** 2 / (len(shares) * squares) if squares else 0
