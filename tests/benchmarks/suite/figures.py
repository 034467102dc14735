"""What a measure is given, and how it sums up what it finds."""
import math
import statistics
import time
from collections.abc import Callable, Sequence

Sizes = dict[str, int]
Figures = dict[str, float]


def spread(name: str, seconds: Sequence[float]) -> Figures:
    """The 99th percentile is by nearest rank, and so the worst of fewer than 100."""
    ms = sorted(1e3 * each for each in seconds)
    return {f"{name}_median_ms": statistics.median(ms),
            f"{name}_p99_ms": ms[math.ceil(0.99 * len(ms)) - 1]}


def seconds_for(action: Callable[[], object], times: int = 1) -> float:
    start = time.monotonic()
    for _ in range(times):
        action()
    return time.monotonic() - start
