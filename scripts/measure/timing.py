"""One way of timing a call."""

import statistics
import time
from collections.abc import Callable


def median_ms(call: Callable[[], object], repeats: int = 21, warm_ups: int = 3) -> float:
    """`call` must not return before its work is done."""
    times = []
    for _ in range(warm_ups + repeats):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times[warm_ups:])
