"""The least real use of each GPU library. Run by `gpu.probe`, in a process of its own."""

import sys

from edged.errors import first_line

_SIZE = 64


def use_torch(device: str) -> None:
    import numpy as np
    import torch

    # Fails where torch was compiled for another numpy, or has no kernels for this GPU.
    ones = torch.from_numpy(np.ones((_SIZE, _SIZE), np.float32)).to(device)
    if not (ones @ ones == _SIZE).all():
        raise ArithmeticError("a matrix product came out wrong")


def use_triton(device: str) -> None:
    import torch

    from edged.doctor.kernel import count

    numbers = torch.zeros(_SIZE, dtype=torch.int32, device=device)
    count[(1,)](numbers, _SIZE)
    if numbers.tolist() != list(range(_SIZE)):
        raise ArithmeticError("a kernel's result came out wrong")


def use_tensorrt_llm(device: str) -> None:
    import tensorrt_llm  # noqa: F401


def main() -> None:
    name, device = sys.argv[1:]
    probes = {"torch": use_torch, "triton": use_triton, "tensorrt_llm": use_tensorrt_llm}
    try:
        probes[name](device)
    except Exception as error:
        sys.exit(first_line(error))


if __name__ == "__main__":
    main()
