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
ENGLISH_ONLY_VOCABULARY = 51864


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

    @property
    def is_multilingual(self) -> bool:
        return self.vocabulary > ENGLISH_ONLY_VOCABULARY

    @property
    def can_translate(self) -> bool:
        """turbo and the distilled models have cut-down decoders, retrained only to transcribe."""
        return self.is_multilingual and self.decoder_layers >= self.encoder_layers
