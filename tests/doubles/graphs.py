"""Holds work to the rules of a CUDA graph, on the CPU.

A graph repeats the operations that it saw, on the memory that it saw, and runs none of our Python.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from edged.whisper.ops import Ops
from edged.whisper.runner import Runner

aten = torch.ops.aten
# Reading a value, a shape that depends on values, and a tensor made from Python's numbers.
_NEED_THE_HOST = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.lift_fresh}


def _as_they_lie(tensors):
    """The same memory, safe from a later `transpose_` and its like."""
    return tree_map_only(torch.Tensor, torch.detach, tensors)


class _Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self._steps = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation.overloadpacket in _NEED_THE_HOST:
            raise RuntimeError(f"{operation} cannot be captured")
        if torch.Tag.inplace_view in operation.tags:
            return operation(*arguments, **options)
        seen_arguments, seen_options = _as_they_lie((arguments, options))
        outputs = operation(*arguments, **options)
        self.add(lambda: operation(*seen_arguments, **seen_options), outputs)
        return outputs

    def add(self, step, outputs):
        self._steps.append((step, tree_leaves(_as_they_lie(outputs))))

    def replay(self):
        for step, outputs in self._steps:
            for kept, new in zip(outputs, tree_leaves(step()), strict=True):
                if kept.data_ptr() != new.data_ptr():
                    kept.copy_(new)


class ReplayingRunner(Runner):
    def __init__(self):
        super().__init__(torch.device("cpu"))
        self._graph = None

    def capture(self, work):
        with _Graph() as self._graph:
            work()
        graph, self._graph = self._graph, None
        return graph.replay

    def launch(self, kernel):
        """One step of a graph, whatever it does inside."""
        with _disable_current_modes():
            outputs = kernel()
        if self._graph:
            self._graph.add(kernel, outputs)
        return outputs


class ReplayedOps(Ops):
    """On the CPU these two read a length, which a GPU's kernels read for themselves."""

    def __init__(self, runner):
        super().__init__(runner.device, torch.float32)
        self._launch = runner.launch

    def attend_text(self, *arguments):
        return self._launch(lambda: Ops.attend_text(self, *arguments))

    def attend_audio(self, *arguments):
        return self._launch(lambda: Ops.attend_audio(self, *arguments))
