"""Chooses tile sizes by timing the model's own launches on this GPU."""

from collections import defaultdict
from collections.abc import Callable

import torch
from triton.runtime.errors import OutOfResources

from edged.backends.graphs import GraphRunner
from edged.backends.tiles import Tile
from edged.backends.triton_ops import Launch, TritonOps
from edged.whisper.runner import Work

_LAUNCHES_A_SHAPE = 4
_TIMINGS = 5


class RecordingOps(TritonOps):
    """Notes the launches of each shape that has no tile yet."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device, {})
        self.untuned: dict[tuple[str, tuple[Tile, ...]], list[Launch]] = defaultdict(list)

    def dispatch(self, shape: str, candidates: tuple[Tile, ...], launch: Launch) -> None:
        super().dispatch(shape, candidates, launch)
        if shape not in self.tuned and len(self.untuned[shape, candidates]) < _LAUNCHES_A_SHAPE:
            self.untuned[shape, candidates].append(launch)


class TuningRunner(GraphRunner):
    """Tunes whatever it is asked to capture, so that exactly the shapes in use get a tile."""

    def __init__(self, ops: RecordingOps, announce: Callable[[], None]) -> None:
        super().__init__(ops.device)
        self._ops = ops
        self._announce = announce
        cache_bytes = torch.cuda.get_device_properties(ops.device).L2_cache_size
        self._cache_filler = torch.empty(2 * cache_bytes, dtype=torch.int8, device=ops.device)

    def capture(self, work: Work) -> Work:
        work()
        for (shape, candidates), launches in self._ops.untuned.items():
            self._announce()
            times = {tile: self._milliseconds(launches, tile) for tile in candidates}
            self._ops.tuned[shape] = min(times, key=times.__getitem__)
        self._ops.untuned.clear()
        return work

    def _milliseconds(self, launches: list[Launch], tile: Tile) -> float:
        def launch_all() -> None:
            for launch in launches:
                launch(tile)

        try:
            replay = super().capture(launch_all)
        except OutOfResources:  # Some desktop GPUs have less shared memory than Orin.
            return float("inf")
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        times: list[float] = []
        for _ in range(_TIMINGS):
            # In service the other layers have pushed these weights out of the cache.
            self._cache_filler.zero_()
            start.record()
            replay()
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end))
        return min(times)
