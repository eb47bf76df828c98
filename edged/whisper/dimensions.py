"""The sizes that all Whisper models share, and those that tell them apart."""

from dataclasses import dataclass

from edged.jobs import MAX_JOB_SAMPLES

FRAME_SAMPLES = 160
POSITION_SAMPLES = 2 * FRAME_SAMPLES
AUDIO_POSITIONS = MAX_JOB_SAMPLES // POSITION_SAMPLES
TEXT_POSITIONS = 448
HEAD_SIZE = 64
POOL = 8
"""How many positions of cached padding each of the decoder's keys stands for."""
POOLS = AUDIO_POSITIONS // POOL


@dataclass(frozen=True)
class Dimensions:
    mels: int
    width: int
    encoder_layers: int
    decoder_layers: int
    vocabulary: int

    @property
    def heads(self) -> int:
        return self.width // HEAD_SIZE
