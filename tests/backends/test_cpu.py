import pytest
import torch

from edged.backends.cpu import CpuOps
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
