import os
import subprocess
import sys

import pytest
import torch

from edged.backends import cpu_attention
from edged.backends.cpu import CpuOps, X86Ops
from edged.whisper.weights import Matrix


@pytest.mark.parametrize(
    ("engine", "few_rows", "tolerance"),
    [
        ("fbgemm", False, 0.02),
        ("fbgemm", True, 0.0005),
        ("qnnpack", False, 0.02),
        ("qnnpack", True, 0.02),
    ],
)
def test_int8_products_match_float32_in_quiet_rows_too(monkeypatch, engine, few_rows, tolerance):
    if engine not in torch.backends.quantized.supported_engines:
        pytest.skip(f"this torch has no {engine}")
    torch.manual_seed(0)
    matrix = Matrix.from_float(torch.randn(96, 512), torch.zeros(96), quantise=True)
    x = torch.randn(4, 512) * torch.tensor([[1e-3], [1], [1e3], [0]])
    ops = CpuOps()
    monkeypatch.setattr(torch.backends.quantized, "engine", engine)
    result = ops.linear(matrix, few_rows)(x)
    expected = x @ matrix.dequantised(torch.float32).T
    assert ((result - expected).norm(dim=1) <= tolerance * expected.norm(dim=1)).all()


@pytest.mark.parametrize("residuals", [[1, 1e4, 1, 1e4], [1] * 4, [1e4] * 4])
def test_a_large_models_rounding_stays_small_beside_each_rows_residual(residuals):
    if "fbgemm" not in torch.backends.quantized.supported_engines:
        pytest.skip("only x86 multiplies to 14 bits")
    torch.manual_seed(0)
    matrix = Matrix.from_float(torch.randn(1280, 2048), torch.randn(1280), quantise=True)
    x, sizes = torch.randn(4, 2048), torch.tensor(residuals)
    residual = torch.randn(4, 1280) * sizes[:, None] * 10
    expected = x @ matrix.dequantised(torch.float32).T + matrix.bias + residual
    errors = (CpuOps().linear(matrix)(x, residual=residual) - expected).norm(dim=1)
    assert (errors < 0.0025 * residual.norm(dim=1)).all()
    # The others were spared the second pass.
    assert torch.equal(errors > 5, sizes > 1)


@pytest.mark.parametrize("instructions", [{}, {"FBGEMM_ENABLE_INSTRUCTIONS": "AVX2"}])
def test_the_largest_products_do_not_saturate(instructions):
    script = """
import torch
from edged.backends.cpu import CpuOps
from edged.whisper.weights import Matrix
matrix = Matrix.from_float(torch.ones(96, 512), torch.zeros(96), quantise=True)
print(float(CpuOps().linear(matrix)(torch.ones(200, 512)).min()))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | instructions)
    assert float(printed) == pytest.approx(512, rel=0.01)


def error_of(result, expected):
    return float((result - expected).norm() / expected.norm())


@pytest.mark.parametrize("has_bfloat16", [False, True])
@pytest.mark.parametrize("cached", [None, 130])
def test_the_encoders_attention_matches_float32(monkeypatch, has_bfloat16, cached):
    monkeypatch.setattr(cpu_attention, "_HAS_BFLOAT16", has_bfloat16)
    torch.manual_seed(0)
    qkv = torch.randn(1, 70, 3, 3, 64).permute(2, 0, 3, 1, 4)
    padding = cached and torch.randn(2, 1, 3, cached, 64).half()
    result, expected = (ops.attend(qkv[0], qkv[1:], padding) for ops in (X86Ops(), CpuOps()))
    assert error_of(result, expected) < 0.01


@pytest.mark.parametrize(
    ("live", "tokens"),
    [([192], 1), ([1500], 5), ([1408, 192, 1500], 1), ([208, 320], 1), ([200], 40), ([1500], 6)],
)
def test_the_decoders_attention_matches_float32(live, tokens):
    torch.manual_seed(0)
    query = torch.randn(len(live), tokens, 3, 64).transpose(1, 2) * 2
    audio = torch.randn(2, len(live), 3, 1500, 64)
    ops = X86Ops()
    stored = audio.to(ops.audio_dtype)
    ops.audio_keys(stored).copy_(audio[0])
    result = ops.attend_audio(query, stored, torch.tensor(live))
    assert error_of(result, CpuOps().attend_audio(query, audio, torch.tensor(live))) < 0.003


def test_a_draft_attends_to_the_audio_as_its_tokens_would_one_by_one():
    torch.manual_seed(0)
    query, audio = torch.randn(1, 3, 40, 64) * 2, torch.randn(2, 1, 3, 1500, 64).half()
    ops, live = X86Ops(), torch.tensor([376])
    singly = torch.cat([ops.attend_audio(token, audio, live) for token in query.split(1, dim=2)])
    # Without the same rounding it is 0.001.
    assert error_of(ops.attend_audio(query, audio, live), singly) < 0.0002
