"""The model's operations as Triton kernels: int8 weights are expanded only in registers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from edged.backends import kernels
from edged.whisper.dimensions import HEAD_SIZE
from edged.whisper.ops import NORM_EPSILON, Linear, Ops
from edged.whisper.weights import Matrix


class Tile(NamedTuple):
    """The share of the work that one program takes. For attention: queries, keys and head size."""

    rows: int
    columns: int
    depth: int
    warps: int
    stages: int
    swap: bool = False


# What the tuner chooses from. The first of each is the default, and all fit Orin's shared memory.
AUDIO_TILES = (
    Tile(64, 128, 64, 4, 3),
    Tile(128, 128, 64, 4, 3),
    Tile(64, 64, 128, 4, 4),
)
TOKEN_TILES = (
    Tile(16, 32, 128, 2, 4),
    Tile(16, 64, 128, 4, 4),
)
CONVOLUTION_TILES = (Tile(64, 64, 64, 4, 3), Tile(128, 128, 32, 4, 3))
AUDIO_ATTENTION_TILES = (Tile(64, 64, HEAD_SIZE, 4, 3), Tile(128, 64, HEAD_SIZE, 4, 3))
TOKEN_ATTENTION_TILES = (Tile(16, 128, HEAD_SIZE, 4, 3), Tile(16, 64, HEAD_SIZE, 2, 3))

_MOST_TOKEN_ROWS = 64
_WHOLE_DEPTH = 128

Launch = Callable[[Tile], None]


class TritonOps(Ops):
    def __init__(self, device: torch.device, tiles: dict[str, Tile]) -> None:
        """`tiles` is the tuner's choice for each shape of work."""
        super().__init__(device, torch.float16)
        self.tiles = tiles
        # On the CPU the kernels run in Triton's interpreter, which knows no PTX.
        self._assembly = device.type == "cuda"

    def dispatch(self, shape: str, candidates: tuple[Tile, ...], launch: Launch) -> None:
        launch(self.tiles.get(shape, candidates[0]))

    def start(self, kernel: Any, grid: tuple[int, ...], *arguments: Any, **options: Any) -> None:
        kernel[grid](*arguments, **options)

    def linear(self, matrix: Matrix, few_rows: bool = False) -> Linear:
        columns, depth = matrix.weight.shape
        quantised = matrix.weight.dtype == torch.int8
        candidates = TOKEN_TILES if few_rows else AUDIO_TILES if quantised else CONVOLUTION_TILES

        def apply(x: Tensor, gelu: bool = False, residual: Tensor | None = None) -> Tensor:
            rows = len(x)
            out = x.new_empty(rows, columns)

            def launch(tile: Tile) -> None:
                self.start(
                    kernels.linear,
                    (triton.cdiv(rows, tile.rows), triton.cdiv(columns, tile.columns)),
                    x, matrix.weight, matrix.scale, matrix.bias,
                    out if residual is None else residual, out,
                    rows, columns, depth, x.stride(0), int(gelu), int(residual is not None),
                    ROWS=tile.rows, COLUMNS=tile.columns, DEPTH=tile.depth,
                    RAGGED_DEPTH=depth % tile.depth != 0, ASSEMBLY=quantised and self._assembly,
                    SWAP=tile.swap,
                    num_warps=tile.warps, num_stages=tile.stages,
                )  # fmt: skip

            self.dispatch(f"linear {rows}x{columns}x{depth}", candidates, launch)
            return out

        return apply

    def embed(self, table: Matrix, tokens: Tensor, places: Tensor, positions: Tensor) -> Tensor:
        width = places.shape[1]
        out = places.new_empty(tokens.numel(), width)
        self.start(
            kernels.embed, (len(out),),
            table.weight, table.scale, tokens.contiguous(), places, positions, out,
            len(positions), width, WIDTH=triton.next_power_of_2(width),
        )  # fmt: skip
        return out

    def norm(self, weight: Tensor, bias: Tensor) -> Callable[[Tensor], Tensor]:
        def apply(x: Tensor) -> Tensor:
            rows, width = x.shape
            out = torch.empty_like(x)
            self.start(
                kernels.layer_norm, (rows,), x, weight, bias, out, width, NORM_EPSILON,
                WIDTH=triton.next_power_of_2(width), num_warps=4 if rows <= _MOST_TOKEN_ROWS else 2,
            )  # fmt: skip
            return out

        return apply

    def attend(
        self,
        query: Tensor,
        memory: Tensor,
        cached: Tensor | None = None,
        positions: Tensor | None = None,
    ) -> Tensor:
        batch, heads, queries, _ = query.shape
        length = memory.shape[3]
        out = query.new_empty(batch * queries, heads * HEAD_SIZE)
        more, more_length = (memory, 0) if cached is None else (cached, cached.shape[3])

        def launch(tile: Tile) -> None:
            self.start(
                kernels.attention, (triton.cdiv(queries, tile.rows), heads, batch),
                query, memory, more, positions, out, queries, length, more_length,
                query.stride(0), query.stride(2), *memory.stride()[:4],
                more.stride(0), more.stride(2),
                QUERIES=tile.rows, KEYS=tile.columns, CAUSAL=positions is not None,
                num_warps=tile.warps, num_stages=tile.stages,
            )  # fmt: skip

        candidates = TOKEN_ATTENTION_TILES if queries <= _MOST_TOKEN_ROWS else AUDIO_ATTENTION_TILES
        self.dispatch(f"attention {batch}x{queries}x{length + more_length}", candidates, launch)
        return out
