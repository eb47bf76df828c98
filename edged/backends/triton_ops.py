"""The model's operations as launches of our Triton kernels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import triton
from torch import Tensor

from edged.backends import tiles
from edged.backends.kernels import attention, linear, rows
from edged.backends.tiles import Tile
from edged.whisper.dimensions import HEAD_SIZE
from edged.whisper.ops import NORM_EPSILON, Linear, Ops
from edged.whisper.weights import Matrix

_MOST_TOKENS = 64
_LOGITS_A_BLOCK = 2048

Launch = Callable[[Tile], None]


class TritonOps(Ops):
    def __init__(self, device: torch.device, tuned: dict[str, Tile]) -> None:
        super().__init__(device, torch.float16)
        self.tuned = tuned
        # On the CPU the kernels run in Triton's interpreter, which knows no PTX.
        self.assembly = device.type == "cuda"

    def dispatch(self, shape: str, candidates: tuple[Tile, ...], launch: Launch) -> None:
        launch(self.tuned.get(shape, candidates[0]))

    def start(self, kernel: Any, grid: tuple[int, ...], *arguments: Any, **options: Any) -> None:
        kernel[grid](*arguments, enable_fp_fusion=True, **options)

    def keep_matrix(self, matrix: Matrix) -> Matrix:
        if matrix.weight.dtype == torch.int8:
            matrix = replace(matrix, weight=linear.pack(matrix.weight))
        return super().keep_matrix(matrix)

    def linear(self, matrix: Matrix, few_rows: bool = False) -> Linear:
        columns, depth = matrix.weight.shape

        def candidates(count: int) -> tuple[Tile, ...]:
            if matrix.weight.is_floating_point():
                return tiles.CONVOLUTION
            for_tokens = tiles.TOKEN_PRODUCT if count <= 8 else tiles.DRAFT_PRODUCT
            choices = for_tokens if few_rows else tiles.AUDIO_PRODUCT
            return tuple(tile for tile in choices if depth % tile.depth == 0)

        def apply(x: Tensor, gelu: bool = False, residual: Tensor | None = None) -> Tensor:
            count = len(x)
            out = x.new_empty(count, columns)
            residual_rows = 0 if residual is None else count

            def launch(tile: Tile) -> None:
                self.start(
                    linear.linear,
                    (triton.cdiv(count, tile.rows), triton.cdiv(columns, tile.columns)),
                    x, matrix.weight, matrix.scale, matrix.bias,
                    out if residual is None else residual, out,
                    count, columns, depth, x.stride(0), int(gelu), residual_rows,
                    ROWS=tile.rows, COLUMNS=tile.columns, DEPTH=tile.depth, SPLITS=tile.splits,
                    ASSEMBLY=self.assembly,
                    num_warps=tile.warps, num_stages=tile.stages,
                )  # fmt: skip

            shape = f"product {count}x{columns}x{depth} {matrix.weight.dtype}"
            self.dispatch(shape, candidates(count), launch)
            return out

        return apply

    def embed(self, table: Matrix, tokens: Tensor, places: Tensor, positions: Tensor) -> Tensor:
        half = table.weight.shape[1]
        out = places.new_empty(tokens.numel(), 2 * half)
        self.start(
            rows.embed, (len(out),),
            table.weight, table.scale, tokens.contiguous(), places, positions, out,
            len(positions), half, HALF=triton.next_power_of_2(half),
        )  # fmt: skip
        return out

    def norm(self, weight: Tensor, bias: Tensor) -> Callable[[Tensor], Tensor]:
        def apply(x: Tensor) -> Tensor:
            count, width = x.shape
            out = torch.empty_like(x)
            self.start(
                rows.layer_norm, (count,), x, weight, bias, out, width, NORM_EPSILON,
                WIDTH=triton.next_power_of_2(width), num_warps=4 if count <= _MOST_TOKENS else 2,
            )  # fmt: skip
            return out

        return apply

    def attend(self, query: Tensor, memory: Tensor, cached: Tensor | None = None) -> Tensor:
        return self._attend(tiles.AUDIO_ATTENTION, query, memory, cached)

    def attend_audio(self, query: Tensor, audio: Tensor, live: Tensor) -> Tensor:
        return self._attend(tiles.CROSS_ATTENTION, query, audio, live=live)

    def attend_text(self, query: Tensor, own: Tensor, text: Tensor, positions: Tensor) -> Tensor:
        return self._attend(tiles.SELF_ATTENTION, query, own, text, positions)

    def choose(self, logits: Tensor, rules: Tensor, positions: Tensor, record: Tensor) -> None:
        batch, count, size = logits.shape
        blocks = triton.cdiv(size, _LOGITS_A_BLOCK)
        bests = record.new_empty(batch * count, blocks, 3)
        self.start(
            rows.best_of_block, (len(bests), blocks),
            logits, rules, positions, bests, count, rules.shape[1], size, BLOCK=_LOGITS_A_BLOCK,
        )  # fmt: skip
        self.start(
            rows.record_best, (len(bests),),
            bests, positions, record, count, blocks, record.stride(0),
            BLOCKS=triton.next_power_of_2(blocks), num_warps=1,
        )  # fmt: skip

    def _attend(
        self,
        candidates: tuple[Tile, ...],
        query: Tensor,
        memory: Tensor,
        cached: Tensor | None = None,
        positions: Tensor | None = None,
        live: Tensor | None = None,
    ) -> Tensor:
        batch, heads, queries, _ = query.shape
        length = memory.shape[3]
        cached_length = 0 if cached is None else cached.shape[3]
        cached_strides = (0, 0, 0) if cached is None else cached.stride()[:3]
        out = query.new_empty(batch * queries, heads * HEAD_SIZE)

        def launch(tile: Tile) -> None:
            splits = tile.splits
            parts = out.new_empty(out.numel() * splits) if splits > 1 else out
            log_sums = out.new_empty(len(out) * heads * splits, dtype=torch.float32)
            self.start(
                attention.attention, (triton.cdiv(queries, tile.rows) * splits, heads, batch),
                query, memory, cached, positions, live, parts, log_sums,
                queries, length, cached_length,
                query.stride(0), query.stride(2), *memory.stride()[:4], *cached_strides,
                QUERIES=tile.rows, KEYS=tile.columns, SPLITS=splits,
                num_warps=tile.warps, num_stages=tile.stages,
            )  # fmt: skip
            if splits > 1:
                self.start(
                    attention.merge, (len(out) * heads,), parts, log_sums, out,
                    SPLITS=splits, PADDED=triton.next_power_of_2(splits), num_warps=1,
                )  # fmt: skip

        self.dispatch(f"attention {batch}x{queries}x{length}+{cached_length}", candidates, launch)
        return out
