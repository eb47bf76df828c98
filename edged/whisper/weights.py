"""An engine's tensors on disk: one file a layer, so that no step holds more than one in memory.

The parts are `encoder`, `decoder`, `encoder.N` and `decoder.N`. In each, a matrix NAME is
`NAME.weight` [out, in], `NAME.scale` [out] and `NAME.bias` [out]; a norm has no scale.
"""

from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

_INT8_LIMIT = 127


@dataclass(frozen=True)
class Matrix:
    """The affine map `x @ (weight * scale[:, None]).T + bias`. The weight is int8 or float."""

    weight: Tensor
    scale: Tensor
    bias: Tensor

    @classmethod
    def from_float(cls, weight: Tensor, bias: Tensor, quantise: bool) -> "Matrix":
        if not quantise:
            return cls(weight.float(), torch.ones(len(weight)), bias.float())
        largest = weight.abs().amax(dim=1).float()
        scale = torch.where(largest > 0, largest / _INT8_LIMIT, 1)
        return cls((weight / scale[:, None]).round_().to(torch.int8), scale, bias.float())

    @classmethod
    def stacked(cls, matrices: list["Matrix"]) -> "Matrix":
        fields = zip(*(vars(matrix).values() for matrix in matrices), strict=True)
        return cls(*map(torch.cat, fields))

    def dequantised(self, dtype: torch.dtype) -> Tensor:
        return self.weight.to(dtype, copy=True).mul_(self.scale[:, None])


class Part:
    def __init__(self, tensors: dict[str, Tensor] | None = None) -> None:
        self.tensors = tensors or {}

    @classmethod
    def read(cls, folder: Path, name: str) -> "Part":
        """Maps the file: copy what is to be kept."""
        return cls(safetensors.torch.load_file(folder / f"{name}.safetensors"))

    def write(self, folder: Path, name: str) -> None:
        tensors = {key: tensor.contiguous() for key, tensor in self.tensors.items()}
        # Written by Python, so that a full disk is an OSError and the umask applies.
        (folder / f"{name}.safetensors").write_bytes(safetensors.torch.save(tensors))

    def matrix(self, name: str) -> Matrix:
        return Matrix(*(self.tensors[f"{name}.{field}"] for field in ("weight", "scale", "bias")))

    def add_matrix(self, name: str, matrix: Matrix) -> None:
        self.tensors |= {f"{name}.{field}": tensor for field, tensor in vars(matrix).items()}

    def norm(self, name: str) -> tuple[Tensor, Tensor]:
        return self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]
