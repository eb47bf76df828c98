# mypy: allow-untyped-defs, allow-untyped-decorators
"""Triton kernels for the `cuda` back end. They use nothing that Orin (sm_87) lacks.

Triton reads annotations as its own types, so pointers and sizes have none.
"""

import triton
import triton.language as tl

_HEAD = tl.constexpr(64)
# Softmax's 1 / sqrt(64), and log2(e) so that it can use the hardware's exp2.
_SCORE_SCALE = tl.constexpr(0.125 * 1.4426950408889634)

# Four int8 to four float16 in five instructions, where the conversion unit manages a quarter of
# the rate: a byte b under the exponent byte 0x64 is the float16 1024 + b.
_EXPAND_INT8 = tl.constexpr("""{
    .reg .b32 biased, low, high, offset;
    xor.b32 biased, $2, 0x80808080;
    prmt.b32 low, biased, 0x64646464, 0x4140;
    prmt.b32 high, biased, 0x64646464, 0x4342;
    mov.b32 offset, 0x64806480;
    sub.f16x2 $0, low, offset;
    sub.f16x2 $1, high, offset;
}""")


@triton.jit(do_not_specialize=["rows", "gelu", "add_residual"])
def linear(
    x, weight, scale, bias, residual, out,
    rows, columns, depth, x_stride, gelu, add_residual,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
    RAGGED_DEPTH: tl.constexpr, ASSEMBLY: tl.constexpr, SWAP: tl.constexpr,
):  # fmt: skip
    """out [rows, columns] from x [rows, depth] and weight [columns, depth], int8 or float16."""
    # Rows vary fastest, so that neighbouring programs share each weight tile through the cache.
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    step = tl.arange(0, DEPTH)
    safe_row = tl.minimum(row, rows - 1)
    safe_column = tl.minimum(column, columns - 1)
    if SWAP:
        x_tile = x + safe_row[None, :] * x_stride + step[:, None]
        weight_tile = weight + safe_column[:, None] * depth + step[None, :]
        total = tl.zeros((COLUMNS, ROWS), tl.float32)
    else:
        x_tile = x + safe_row[:, None] * x_stride + step[None, :]
        weight_tile = weight + safe_column[None, :] * depth + step[:, None]
        total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for done in range(0, depth, DEPTH):
        if RAGGED_DEPTH:
            inputs = tl.load(x_tile, step[None, :] < depth - done, 0)
            weights = tl.load(weight_tile, step[:, None] < depth - done, 0)
        else:
            inputs = tl.load(x_tile)
            weights = tl.load(weight_tile)
        if ASSEMBLY:
            weights = tl.inline_asm_elementwise(
                _EXPAND_INT8, "=r,=r,r", [weights], tl.float16, is_pure=True, pack=4
            )
        if SWAP:
            total = tl.dot(weights.to(tl.float16), inputs, total)
        else:
            total = tl.dot(inputs, weights.to(tl.float16), total)
        x_tile += DEPTH
        weight_tile += DEPTH
    if SWAP:
        total = tl.trans(total)
    total = total * tl.load(scale + safe_column)[None, :] + tl.load(bias + safe_column)[None, :]
    if gelu:
        total *= 0.5 + 0.5 * tl.erf(total * 0.7071067811865476)
    result = total.to(out.dtype.element_ty)
    place = row[:, None] * columns + column[None, :]
    inside = (row < rows)[:, None] & (column < columns)[None, :]
    if add_residual:
        result += tl.load(residual + place, inside)
    tl.store(out + place, result, inside)


@triton.jit
def layer_norm(x, weight, bias, out, width, epsilon, WIDTH: tl.constexpr):
    """One program a row."""
    column = tl.arange(0, WIDTH)
    inside = column < width
    place = tl.program_id(0) * width + column
    values = tl.load(x + place, inside, 0).to(tl.float32)
    gain, shift = tl.load(weight + column, inside), tl.load(bias + column, inside)
    centred = tl.where(inside, values - tl.sum(values) / width, 0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred) / width + epsilon)
    tl.store(out + place, (normal * gain + shift).to(tl.float16), inside)


@triton.jit(do_not_specialize=["count"])
def embed(table, scale, tokens, places, positions, out, count, width, WIDTH: tl.constexpr):
    """One program a token; each utterance has `count` of them."""
    row = tl.program_id(0)
    column = tl.arange(0, WIDTH)
    inside = column < width
    token, position = tl.load(tokens + row), tl.load(positions + row % count)
    value = tl.load(table + token * width + column, inside).to(tl.float32) * tl.load(scale + token)
    value += tl.load(places + position * width + column, inside)
    tl.store(out + row * width + column, value.to(tl.float16), inside)


@triton.jit
def _attend_block(
    query, keys, value_offset, stride, index, seen, largest, weight_sum, mixed,
    MASKED: tl.constexpr,
):  # fmt: skip
    """One step of the running softmax, over the keys numbered `index`."""
    channel = tl.arange(0, _HEAD)
    scores = tl.dot(query, tl.load(keys + index[None, :] * stride + channel[:, None]))
    if MASKED:
        scores = tl.where(seen, scores, -float("inf"))
    new_largest = tl.maximum(largest, tl.max(scores, 1) * _SCORE_SCALE)
    weights = tl.exp2(scores * _SCORE_SCALE - new_largest[:, None])
    decay = tl.exp2(largest - new_largest)
    values = tl.load(keys + value_offset + index[:, None] * stride + channel[None, :])
    mixed = tl.dot(weights.to(tl.float16), values, mixed * decay[:, None])
    return new_largest, weight_sum * decay + tl.sum(weights, 1), mixed


@triton.jit
def _attend_all(
    query, keys, value_offset, stride, length, largest, weight_sum, mixed, KEYS: tl.constexpr
):
    whole = length // KEYS * KEYS
    for first in range(0, whole, KEYS):
        largest, weight_sum, mixed = _attend_block(
            query, keys, value_offset, stride, first + tl.arange(0, KEYS), None,
            largest, weight_sum, mixed, False,
        )  # fmt: skip
    if whole < length:
        index = whole + tl.arange(0, KEYS)
        largest, weight_sum, mixed = _attend_block(
            query, keys, value_offset, stride, tl.minimum(index, length - 1),
            index[None, :] < length, largest, weight_sum, mixed, True,
        )  # fmt: skip
    return largest, weight_sum, mixed


@triton.jit(do_not_specialize=["queries", "length", "cached_length"])
def attention(
    query, memory, cached, positions, out, queries, length, cached_length,
    query_batch_stride, query_stride,
    value_offset, batch_stride, head_stride, key_stride,
    cached_value_offset, cached_head_stride,
    QUERIES: tl.constexpr, KEYS: tl.constexpr, CAUSAL: tl.constexpr,
):  # fmt: skip
    """Flash attention over `memory` and then `cached`. The grid is (query tiles, heads, batch)."""
    head, batch = tl.program_id(1), tl.program_id(2)
    row = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
    safe_row = tl.minimum(row, queries - 1)
    channel = head * _HEAD + tl.arange(0, _HEAD)
    query += batch * query_batch_stride
    tile = tl.load(query + safe_row[:, None] * query_stride + channel[None, :])
    memory += batch * batch_stride + head * head_stride
    largest = tl.full((QUERIES,), -float("inf"), tl.float32)
    weight_sum = tl.zeros((QUERIES,), tl.float32)
    mixed = tl.zeros((QUERIES, _HEAD), tl.float32)
    if CAUSAL:
        start = tl.load(positions).to(tl.int32)
        for first in range(0, start + queries, KEYS):
            index = first + tl.arange(0, KEYS)
            largest, weight_sum, mixed = _attend_block(
                tile, memory, value_offset, key_stride, tl.minimum(index, length - 1),
                index[None, :] <= start + safe_row[:, None], largest, weight_sum, mixed, True,
            )  # fmt: skip
    else:
        largest, weight_sum, mixed = _attend_all(
            tile, memory, value_offset, key_stride, length, largest, weight_sum, mixed, KEYS
        )
        largest, weight_sum, mixed = _attend_all(
            tile, cached + head * cached_head_stride, cached_value_offset, _HEAD, cached_length,
            largest, weight_sum, mixed, KEYS,
        )  # fmt: skip
    place = (batch * queries + row[:, None]) * tl.num_programs(1) * _HEAD + channel[None, :]
    tl.store(out + place, (mixed / weight_sum[:, None]).to(tl.float16), (row < queries)[:, None])
