"""Kernels that work on one row each: the norm, the embedding and the choice of a token."""

import triton
import triton.language as tl

from edged.backends.kernels.linear import unpack


@triton.jit
def layer_norm(x, weight, bias, out, width, epsilon, WIDTH: tl.constexpr):
    column = tl.arange(0, WIDTH)
    inside = column < width
    place = tl.program_id(0) * width + column
    values = tl.load(x + place, inside, 0).to(tl.float32)
    gain, shift = tl.load(weight + column, inside), tl.load(bias + column, inside)
    centred = tl.where(inside, values - tl.sum(values) / width, 0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred) / width + epsilon)
    tl.store(out + place, (normal * gain + shift).to(tl.float16), inside)


@triton.jit(do_not_specialize=["count"])
def embed(table, scale, tokens, places, positions, out, count, half, HALF: tl.constexpr):
    """`table` is packed, `half` words a row. Each utterance has `count` tokens."""
    row = tl.program_id(0)
    column = tl.arange(0, HALF)
    inside = column < half
    token = tl.load(tokens + row)
    gain = tl.load(scale + token)
    low, high = unpack(tl.load(table + token * half + column, inside), False)
    places += tl.load(positions + row % count) * 2 * half + column
    out += row * 2 * half + column
    tl.store(out, (low * gain + tl.load(places, inside)).to(tl.float16), inside)
    tl.store(out + half, (high * gain + tl.load(places + half, inside)).to(tl.float16), inside)


@triton.jit(do_not_specialize=["count", "rule_count"])
def best_of_block(logits, rules, positions, bests, count, rule_count, size, BLOCK: tl.constexpr):
    """For one block of one row's masked logits: the largest, its token, and their softmax sum."""
    row, block = tl.program_id(0), tl.program_id(1)
    token = block * BLOCK + tl.arange(0, BLOCK)
    rule = row // count * rule_count + tl.minimum(tl.load(positions + row % count), rule_count - 1)
    values = tl.load(logits + row * size + token, token < size, 0).to(tl.float32)
    values += tl.load(rules + rule * size + token, token < size, -float("inf"))
    # Finite, so that a block with nothing allowed gives no NaN.
    values = tl.maximum(values, -1e30)
    largest, index = tl.max(values, 0, return_indices=True)
    bests += (row * tl.num_programs(1) + block) * 3
    tl.store(bests, largest)
    tl.store(bests + 1, (block * BLOCK + index).to(tl.float32))
    tl.store(bests + 2, tl.sum(tl.exp(values - largest)))


@triton.jit(do_not_specialize=["count"])
def record_best(bests, positions, record, count, blocks, record_stride, BLOCKS: tl.constexpr):
    row = tl.program_id(0)
    block = tl.arange(0, BLOCKS)
    bests += (row * blocks + block) * 3
    largests = tl.load(bests, block < blocks, -float("inf"))
    tokens, sums = tl.load(bests + 1, block < blocks, 0), tl.load(bests + 2, block < blocks, 0)
    record += row // count * record_stride + (tl.load(positions + row % count) + 1) * 2
    largest, winner = tl.max(largests, 0, return_indices=True)
    tl.store(record, tl.sum(tl.where(block == winner, tokens, 0)))
    tl.store(record + 1, -tl.log(tl.sum(sums * tl.exp(largests - largest))))
