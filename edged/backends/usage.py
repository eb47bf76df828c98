"""How much memory this process holds."""

from pathlib import Path

import torch

from edged.engine.machine import kib_field
from edged.engine.plan import MIB


def memory_in_use_mib() -> int:
    """Resident memory and torch's share of the GPU. The CUDA context's share is not visible."""
    reserved = torch.cuda.memory_reserved() if torch.cuda.is_initialized() else 0
    return (kib_field(Path("/proc/self/status"), "VmRSS") * 1024 + reserved) // MIB
