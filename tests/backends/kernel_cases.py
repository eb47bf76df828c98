"""Every kernel at every tile size, beside the plain operations in float32.

Run as a program, since Triton chooses between compiler and interpreter when it is imported.
It prints one JSON line for each launch configuration.
"""

import json
import sys

import torch
import triton
from triton.backends.compiler import GPUTarget

from edged.backends.triton_ops import TritonOps
from edged.whisper.ops import Ops
from edged.whisper.weights import Matrix


class EveryTile(TritonOps):
    """Launches with candidate number `choice`, and notes how many there are."""

    choice = 0
    candidates = ()

    def dispatch(self, shape, candidates, launch):
        self.candidates = candidates
        launch(candidates[self.choice])


class OrinDriver:
    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 87, 32)


class OrinCompiler(EveryTile):
    def start(self, kernel, grid, *arguments, **options):
        compiled = kernel.warmup(*arguments, grid=grid, enable_fp_fusion=True, **options)
        ptx = compiled.asm["ptx"]
        facts = {"shared": compiled.metadata.shared, "cubin": len(compiled.asm["cubin"])}
        facts |= {"sm_87": ".target sm_87" in ptx, "tensor_cores": "mma.sync" in ptx}
        print(json.dumps({"kernel": kernel.__name__, **facts}))


def random(*shape):
    """Exact in float16, so that both sides start from the same numbers."""
    return torch.randn(*shape).half().float()


def matrix(columns, depth, quantise=True):
    return Matrix.from_float(random(columns, depth) / depth**0.5, random(columns), quantise)


def product(rows, columns, depth, quantise=True, few_rows=False, gelu=False, residual=False):
    weights, x, carried = (
        matrix(columns, depth, quantise),
        random(rows, depth),
        random(rows, columns),
    )
    x[:, 5] *= 30  # Whisper's activations have such channels.
    return lambda ops: ops.linear(ops.keep_matrix(weights), few_rows)(
        ops.keep(x), gelu, ops.keep(carried) if residual else None
    )


def norm(rows, width):
    weight, bias, x = random(width), random(width), random(rows, width) * 8 + 3
    return lambda ops: ops.norm(ops.keep(weight), ops.keep(bias))(ops.keep(x))


def embed(width):
    table, places = matrix(300, width), random(448, width) / 32
    tokens, positions = torch.randint(300, (2, 3)), torch.arange(7, 10)
    return lambda ops: ops.embed(
        ops.keep_matrix(table), *map(ops.keep, (tokens, places, positions))
    )


def heads_of(ops, qkv):
    return ops.keep(qkv).permute(2, 0, 3, 1, 4)


def encoder_attention(heads, live, cached):
    qkv, padding = random(1, live, 3, heads, 64) * 1.5, random(2, 1, heads, cached + 9, 64)

    def run(ops):
        split = heads_of(ops, qkv)
        return ops.attend(split[0], split[1:], ops.keep(padding)[:, :, :, 9:] if cached else None)

    return run


def cross_attention(heads, batch, count):
    query, audio = random(batch, count, 1, heads, 64) * 2, random(2, batch, heads, 1500, 64)
    live = torch.tensor([1500, 192, 1408][:batch])
    return lambda ops: ops.attend_audio(heads_of(ops, query)[0], ops.keep(audio), ops.keep(live))


def text_attention(heads, batch, start, count):
    qkv, earlier = random(batch, count, 3, heads, 64), random(2, batch, heads, 448, 64)

    def run(ops):
        split, text = heads_of(ops, qkv), ops.keep(earlier)
        mixed = ops.attend_text(split[0], split[1:], text, ops.keep(torch.arange(count) + start))
        assert torch.equal(text[:, :, :, start : start + count], split[1:]) or compiling
        return mixed

    return run


def choice(batch, count, size):
    logits, rules = random(batch, count, size) * 4, torch.zeros(batch, 3, size)
    rules[:, 1, : size - 7] = rules[0, 2, ::2] = -torch.inf

    def run(ops):
        record = torch.zeros(batch, 448, 2, device=ops.device)
        masks, positions = ops.keep(rules, torch.float32), ops.keep(torch.arange(count))
        ops.choose(ops.keep(logits), masks, positions, record)
        # Scaled so that a wrong token and a wrong probability both show.
        return torch.stack([record[..., 0] % 7, record[..., 1]])

    return run


def cases(width, audio_rows, vocabulary):
    heads = width // 64
    return {
        "qkv": product(audio_rows, 3 * width, width),
        "up": product(audio_rows, 4 * width, width, gelu=True),
        "down": product(audio_rows, width, 4 * width, residual=True),
        "convolution": product(audio_rows, width, 240, quantise=False, gelu=True),
        "token": product(1, width, 4 * width, few_rows=True, residual=True),
        "draft": product(20, 4 * width, width, few_rows=True, gelu=True),
        "logits": product(3, vocabulary, width, few_rows=True),
        "norm": norm(5, width),
        "embed": embed(width),
        "cached padding": encoder_attention(heads, audio_rows, min(1500 - audio_rows, 3 * width)),
        "full window": encoder_attention(heads, audio_rows + 60, 0),
        "cross attention": cross_attention(heads, 3, 3),
        "first tokens": text_attention(heads, 1, 0, 20),
        "later token": text_attention(heads, 2, 70, 1),
        "choice": choice(2, 4, max(vocabulary, 5000)),
    }


if __name__ == "__main__":
    mode = sys.argv[1]
    compiling = mode == "compile"
    torch.manual_seed(0)
    device = torch.device("cuda" if mode == "gpu" else "cpu")
    ops = (OrinCompiler if compiling else EveryTile)(device, {})
    if compiling:
        triton.runtime.driver.set_active(OrinDriver())
        ops.assembly = True
    sizes = {"gpu": (1280, 384, 51866), "compile": (1280, 64, 330), "interpret": (128, 70, 330)}
    for name, case in cases(*sizes[mode]).items():
        expected = None if compiling else case(Ops(torch.device("cpu"), torch.float32))
        ops.choice, ops.candidates = 0, ()
        while ops.choice < max(1, len(ops.candidates)):
            result = case(ops).float().cpu()
            if not compiling:
                error = float((result - expected).norm() / expected.norm())
                print(json.dumps({"case": name, "tile": ops.choice, "error": error}))
            ops.choice += 1
