"""Flash attention over two runs of keys: the fresh ones, and those cached earlier."""

import math

import triton
import triton.language as tl

from edged.whisper.dimensions import POOL, POOLS

_POOL, _POOLS = tl.constexpr(POOL), tl.constexpr(POOLS)
_HEAD = tl.constexpr(64)
# Softmax's 1 / sqrt(64), and log2(e) so that it can use the hardware's exp2.
_SCORE_SCALE = tl.constexpr(0.125 * 1.4426950408889634)
# Added to a score before that scaling, it makes the key count POOL times.
_POOL_BIAS = tl.constexpr(8 * math.log(POOL))
_UNSEEN = tl.constexpr(-math.inf)


@triton.jit
def _attend_block(query, keys, value_offset, stride, index, bias, state):
    """One step of the running softmax, over the keys numbered `index`. `bias` may be None."""
    largest, weight_sum, mixed = state
    channel = tl.arange(0, _HEAD)
    scores = tl.dot(query, tl.load(keys + index[None, :] * stride + channel[:, None]))
    values = tl.load(keys + value_offset + index[:, None] * stride + channel[None, :])
    if bias is not None:
        scores += bias
    new_largest = tl.maximum(largest, tl.max(scores, 1) * _SCORE_SCALE)
    weights = tl.exp2(scores * _SCORE_SCALE - new_largest[:, None])
    decay = tl.exp2(largest - new_largest)
    mixed = tl.dot(weights.to(tl.float16), values, mixed * decay[:, None])
    return new_largest, weight_sum * decay + tl.sum(weights, 1), mixed


@triton.jit
def _attend_run(query, keys, value_offset, stride, end, state, KEYS: tl.constexpr):
    """Over the keys up to `end`, with a mask on the last block only."""
    whole = end // KEYS * KEYS
    for first in range(0, whole, KEYS):
        index = first + tl.arange(0, KEYS)
        state = _attend_block(query, keys, value_offset, stride, index, None, state)
    if whole < end:
        rest = whole + tl.arange(0, KEYS)
        bias = tl.where(rest < end, 0.0, _UNSEEN)[None, :]
        state = _attend_block(
            query, keys, value_offset, stride, tl.minimum(rest, end - 1), bias, state
        )
    return state


@triton.jit(do_not_specialize=["queries", "length", "cached_length"])
def attention(
    query, memory, cached, positions, live, out, log_sums, queries, length, cached_length,
    query_batch_stride, query_stride,
    value_offset, batch_stride, head_stride, key_stride,
    cached_value_offset, cached_batch_stride, cached_head_stride,
    QUERIES: tl.constexpr, KEYS: tl.constexpr, SPLITS: tl.constexpr,
):  # fmt: skip
    """The grid is (query tiles * SPLITS, heads, batch); `out` is [rows, heads, SPLITS, 64].

    With `positions`, `memory` is the queries' own tokens: it is seen causally and appended to
    `cached`. With `live`, the keys of `memory` beyond so many are pooled ones, and SPLITS
    programs share them all: `merge` joins their results.
    """
    split, head, batch = tl.program_id(0) % SPLITS, tl.program_id(1), tl.program_id(2)
    row = tl.program_id(0) // SPLITS * QUERIES + tl.arange(0, QUERIES)
    safe_row, inside = tl.minimum(row, queries - 1), row < queries
    channel = tl.arange(0, _HEAD)
    query += batch * query_batch_stride + head * _HEAD
    tile = tl.load(query + safe_row[:, None] * query_stride + channel[None, :])
    memory += batch * batch_stride + head * head_stride
    state = (
        tl.full((QUERIES,), -float("inf"), tl.float32),
        tl.zeros((QUERIES,), tl.float32),
        tl.zeros((QUERIES, _HEAD), tl.float32),
    )
    if cached is not None:
        cached += batch * cached_batch_stride + head * cached_head_stride
    if positions is not None:
        cached_length = tl.load(positions).to(tl.int32)
        own = memory + safe_row[:, None] * key_stride + channel[None, :]
        own_keys, own_values = tl.load(own), tl.load(own + value_offset)
        for first in range(0, queries, 16):
            index = first + tl.arange(0, 16)
            state = _attend_block(
                tile, memory, value_offset, key_stride, tl.minimum(index, queries - 1),
                tl.where(index[None, :] <= safe_row[:, None], 0.0, _UNSEEN), state,
            )  # fmt: skip
    elif live is not None:
        fresh = tl.load(live + batch).to(tl.int32)
        count = fresh + _POOLS - fresh // _POOL
        end = count * (split + 1) // SPLITS
        for first in range(count * split // SPLITS, end, KEYS):
            index = first + tl.arange(0, KEYS)
            bias = tl.where(index < end, tl.where(index < fresh, 0.0, _POOL_BIAS), _UNSEEN)
            state = _attend_block(
                tile, memory, value_offset, key_stride, tl.minimum(index, end - 1),
                bias[None, :], state,
            )  # fmt: skip
    else:
        state = _attend_run(tile, memory, value_offset, key_stride, length, state, KEYS)
    if cached is not None:
        state = _attend_run(tile, cached, cached_value_offset, _HEAD, cached_length, state, KEYS)
    if positions is not None:
        appended = cached + (cached_length + row[:, None]) * _HEAD + channel[None, :]
        tl.store(appended, own_keys, inside[:, None])
        tl.store(appended + cached_value_offset, own_values, inside[:, None])

    largest, weight_sum, mixed = state
    place = ((batch * queries + row) * tl.num_programs(1) + head) * SPLITS + split
    result = (mixed / weight_sum[:, None]).to(tl.float16)
    tl.store(out + place[:, None] * _HEAD + channel[None, :], result, inside[:, None])
    if SPLITS > 1:
        tl.store(log_sums + place, largest + tl.log2(weight_sum), inside)


@triton.jit
def merge(parts, log_sums, out, SPLITS: tl.constexpr, PADDED: tl.constexpr):
    """One program for each head of each row."""
    split, channel = tl.arange(0, PADDED), tl.arange(0, _HEAD)
    place = tl.program_id(0) * SPLITS + split
    log_sum = tl.load(log_sums + place, split < SPLITS, -float("inf"))
    values = tl.load(parts + place[:, None] * _HEAD + channel[None, :], split[:, None] < SPLITS, 0)
    share = tl.exp2(log_sum - tl.max(log_sum))
    result = tl.sum(values * share[:, None], 0) / tl.sum(share)
    tl.store(out + tl.program_id(0) * _HEAD + channel, result.to(tl.float16))
