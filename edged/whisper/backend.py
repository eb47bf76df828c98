"""What the decoding loop needs from a back end."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from torch import Tensor

from edged.jobs import Samples
from edged.whisper.ops import Ops
from edged.whisper.runner import Runner

MOST_SKIMMED = 128
"""A whole number of passes on any back end. A longer prompt is no help."""

Skim = Callable[[list[int]], None]
"""Feeds slot 0 up to `MOST_SKIMMED` tokens from position 0, quickly and with no logits.

The next `feed` is at position 0, or follows them.
"""


def width_for(count: int, widths: tuple[int, ...]) -> int:
    """The least of `widths` that holds so many tokens, or else the greatest."""
    return next((width for width in widths if width >= count), widths[-1])


class Backend(Protocol):
    runner: Runner
    ops: Ops
    """Chooses each token from the logits."""
    slots: int
    """How many utterances it decodes at once."""
    widths: tuple[int, ...]
    """How many tokens of one utterance `feed` takes, ascending from 1. More verify a draft."""

    def encode(self, samples: Samples, slot: int, full_window: bool) -> int:
        """Give `slot` its audio, and say how many of the 1500 positions were computed.

        It may overwrite slot 0, so fill that last.
        """

    def recall(self, slot: int) -> None:
        """Give slot 0 the audio of `slot`."""

    def feed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """`tokens` [batch, n] at consecutive `positions` [n], to logits [batch, n, vocabulary].

        What was fed before at these or later positions is forgotten.
        """

    def skimmer(self) -> Skim:
        """Called once, with the decoder's other captures, which are tuned on slot 0's audio."""


@runtime_checkable
class Aligner(Protocol):
    """A back end that shows the cross-attention of slot 0's alignment heads."""

    def alignment_queries(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """As `feed`, but to [n, heads, 64]."""

    def alignment_keys(self, positions: int) -> Tensor:
        """Of the first so many audio positions in time, on the host: [heads, positions, 64]."""
