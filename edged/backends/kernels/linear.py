"""The matrix product, which reads int8 weights and expands them only in registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

# A byte b under the exponent byte 0x64 is the float16 1024 + b. That expands four weights in four
# instructions, where the GPU's conversion unit would hold up its tensor cores.
_EXPAND = tl.constexpr("""{
    .reg .b32 low, high, offset;
    prmt.b32 low, $2, 0x64646464, 0x4240;
    prmt.b32 high, $2, 0x64646464, 0x4341;
    mov.b32 offset, 0x64806480;
    sub.f16x2 $0, low, offset;
    sub.f16x2 $1, high, offset;
}""")
_MANY_ROWS = tl.constexpr(64)


def pack(weight: Tensor) -> Tensor:
    """int8 [out, in] to int16 [out, in / 2]: each row's halves side by side, offset by 128.

    Sixteen-bit words reach the tensor cores' layout through `ldmatrix`; bytes need shuffling.
    """
    low, high = (weight.view(torch.uint8) ^ 0x80).chunk(2, dim=1)
    return high.short().bitwise_left_shift_(8).bitwise_or_(low)


@triton.jit
def unpack(words, ASSEMBLY: tl.constexpr):
    """The two float16 weights of each word."""
    if ASSEMBLY:
        low, high = tl.inline_asm_elementwise(
            _EXPAND, "=r,=r,r", [words], (tl.float16, tl.float16), is_pure=True, pack=2
        )
    else:
        low = ((words & 0xFF) - 128).to(tl.float16)
        high = (((words >> 8) & 0xFF) - 128).to(tl.float16)
    return low, high


@triton.jit
def _gelu(x):
    """x * sigmoid(odd polynomial): within 3e-5 of the erf form, at a third of its cost."""
    square = tl.minimum(x * x, 50.0)
    return x / (1 + tl.exp2(x * (-2.30112 + square * (-0.106776 + square * 0.00101426))))


@triton.jit
def _tile_of(row, column, rows, columns):
    inside = (row < rows)[:, None] & (column < columns)[None, :]
    return row[:, None] * columns + column[None, :], inside


@triton.jit(do_not_specialize=["rows", "gelu", "residual_rows"])
def linear(
    x, weight, scale, bias, residual, out,
    rows, columns, depth, x_stride, gelu, residual_rows,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr, SPLITS: tl.constexpr,
    ASSEMBLY: tl.constexpr,
):  # fmt: skip
    """out [rows, columns] from x and weight [columns, depth], which is packed or float16."""
    # Rows vary fastest, so that neighbouring programs share each weight tile through the cache.
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    safe_column = tl.minimum(column, columns - 1)
    step = tl.arange(0, DEPTH)
    x += tl.minimum(row, rows - 1) * x_stride
    weight += safe_column * depth

    if ROWS < _MANY_ROWS:
        # A few tokens. The tensor cores' short side takes them, and since such a launch is mostly
        # waiting for memory, what is needed after the loop is asked for before it.
        gain, shift = tl.load(scale + safe_column), tl.load(bias + safe_column)
        place, inside = _tile_of(row, column, residual_rows, columns)
        carried = tl.load(residual + place, inside, 0)
        if SPLITS > 1:
            # A sum's instructions wait for one another, so each warp takes a part of it.
            parts = tl.arange(0, SPLITS)[:, None] * (DEPTH // SPLITS)
            parts += tl.arange(0, DEPTH // SPLITS)[None, :]
            across, down = parts[:, None, :], parts[:, :, None]
            flipped = tl.zeros((SPLITS, COLUMNS, ROWS), tl.float32)
        else:
            across, down = step[None, :], step[:, None]
            flipped = tl.zeros((COLUMNS, ROWS), tl.float32)
        for done in range(0, depth, DEPTH):
            low, high = unpack(tl.load(weight[:, None] + done + across), ASSEMBLY)
            inputs = x[None, :] + done + down
            flipped = tl.dot(high, tl.load(inputs + depth), tl.dot(low, tl.load(inputs), flipped))
        if SPLITS > 1:
            flipped = tl.sum(flipped, 0)
        total = tl.trans(flipped)
    else:
        total = tl.zeros((ROWS, COLUMNS), tl.float32)
        for done in range(0, depth, DEPTH):
            inputs = x[:, None] + done + step[None, :]
            weights = weight[None, :] + done + step[:, None]
            if weight.dtype.element_ty == tl.int16:
                low, high = unpack(tl.load(weights), ASSEMBLY)
                total = tl.dot(tl.load(inputs + depth), high, tl.dot(tl.load(inputs), low, total))
            else:
                left = step < depth - done
                total = tl.dot(
                    tl.load(inputs, left[None, :], 0), tl.load(weights, left[:, None], 0), total
                )
        gain, shift = tl.load(scale + safe_column), tl.load(bias + safe_column)

    total = total * gain[None, :] + shift[None, :]
    if gelu:
        total = _gelu(total)
    result = total.to(tl.float16)
    place, inside = _tile_of(row, column, rows, columns)
    if ROWS < _MANY_ROWS:
        result += carried
    elif residual_rows:
        result += tl.load(residual + place, inside)
    tl.store(out + place, result, inside)
