"""Whisper's log-mel features, on whichever device holds the samples."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from edged.jobs import SAMPLE_RATE
from edged.whisper.dimensions import FRAME_SAMPLES

_FFT_SAMPLES = 400
_RANGE_DECADES = 8

# Slaney's mel scale is linear below the knee and logarithmic above it.
_KNEE_HZ = 1000
_KNEE_MEL = 15
_LOG_STEP = np.log(6.4) / 27


def _mel_filters(mels: int) -> NDArray[np.float64]:
    """Triangles of equal area: [mels, frequency bins]."""
    top_mel = _KNEE_MEL + np.log(SAMPLE_RATE / 2 / _KNEE_HZ) / _LOG_STEP
    mel = np.linspace(0, top_mel, mels + 2)
    edges_hz = _KNEE_HZ * np.where(
        mel < _KNEE_MEL, mel / _KNEE_MEL, np.exp((mel - _KNEE_MEL) * _LOG_STEP)
    )
    bins_hz = np.fft.rfftfreq(_FFT_SAMPLES, 1 / SAMPLE_RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges_hz, 3)
    return np.stack([np.interp(bins_hz, hz, [0, 2 / (hz[2] - hz[0]), 0]) for hz in corners])


class LogMel:
    def __init__(self, mels: int, device: torch.device) -> None:
        filters = torch.from_numpy(_mel_filters(mels)).float()
        # Each filter covers a few bins. Gathering those spares the process cuBLAS and its memory.
        weights, bins = filters.topk(int((filters > 0).sum(dim=1).max()))
        self._weights = weights[:, :, None].to(device)
        self._bins = bins.to(device)
        self._window = torch.hann_window(_FFT_SAMPLES).to(device)

    def __call__(self, samples: Tensor) -> Tensor:
        """[samples] to [frames, mels]. The caller pads the audio with zeros."""
        spectrum = torch.stft(
            samples, _FFT_SAMPLES, FRAME_SAMPLES, window=self._window, return_complex=True
        )[:, :-1]
        # Few kinds of operation: on a GPU, each kind loads 10 to 50 MiB of torch's kernels.
        power = (spectrum.real * spectrum.real + spectrum.imag * spectrum.imag).contiguous()
        level = (power[self._bins] * self._weights).sum(dim=1).clamp(min=1e-10).log10()
        return (level.clamp(min=level.max() - _RANGE_DECADES) * 0.25 + 1).T
