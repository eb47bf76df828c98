"""A folder of recordings with a `manifest.tsv`, optionally degraded by noise or a room."""

import csv
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

RATE = 16000
WINDOW_SAMPLES = 30 * RATE
NOISE_RATIO_DB = 5
HALVES = {"tuning": slice(0, None, 2), "held-out": slice(1, None, 2), "both": slice(None)}


@dataclass(frozen=True)
class Clip:
    name: str
    language: str
    text: str
    samples: np.ndarray

    def windows(self) -> Iterator[np.ndarray]:
        """Pieces of at most 30 s, cut at the quietest 200 ms of each window's last third."""
        rest, span = self.samples, RATE // 5
        while len(rest) > WINDOW_SAMPLES:
            first = WINDOW_SAMPLES * 2 // 3
            energy = np.square(rest[first:WINDOW_SAMPLES]).reshape(-1, span).sum(axis=1)
            cut = first + int(energy.argmin()) * span + span // 2
            yield rest[:cut]
            rest = rest[cut:]
        yield rest


def read_audio(path: Path) -> np.ndarray:
    resampler = av.AudioResampler("flt", "mono", RATE)
    with av.open(str(path)) as container:
        frames = itertools.chain(container.decode(audio=0), [None])
        blocks = [out.to_ndarray()[0] for frame in frames for out in resampler.resample(frame)]
    return np.concatenate(blocks)


def add_noise(speech: np.ndarray, noise: np.ndarray, seed: int) -> np.ndarray:
    offset = np.random.default_rng(seed).integers(len(noise))
    piece = np.resize(np.roll(noise, -offset), len(speech))
    return speech + piece * (speech.std() / piece.std() / 10 ** (NOISE_RATIO_DB / 20))


def reverberate(speech: np.ndarray, response: np.ndarray) -> np.ndarray:
    size = len(speech) + len(response)
    wet = np.fft.irfft(np.fft.rfft(speech, size) * np.fft.rfft(response, size), size)[: len(speech)]
    return (wet * speech.std() / wet.std()).astype(np.float32)


def read_corpus(
    folder: Path,
    count: int | None = None,
    prefix: str = "",
    noise: Path | None = None,
    rooms: Path | None = None,
    half: str = "both",
) -> list[Clip]:
    """The clips whose names start with `prefix`, or `count` of them evenly spread."""
    with (folder / "manifest.tsv").open(encoding="utf-8") as manifest:
        table = csv.DictReader(manifest, delimiter="\t", quoting=csv.QUOTE_NONE)
        rows = [row for row in table if row["file"].startswith(prefix)][HALVES[half]]
    count = min(count or len(rows), len(rows))
    noise_samples = read_audio(noise) if noise else None
    responses = [read_audio(path) for path in sorted(rooms.glob("*.flac"))] if rooms else []
    clips = []
    for index in (step * len(rows) // count for step in range(count)):
        row = rows[index]
        samples = read_audio(folder / row["file"])
        if noise_samples is not None:
            samples = add_noise(samples, noise_samples, seed=index)
        if responses:
            samples = reverberate(samples, responses[index % len(responses)])
        clips.append(Clip(row["file"], row["language"], row["text"], samples))
    return clips
