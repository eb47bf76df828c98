"""Has the decoder read a text that we give it, against the audio in slot 0."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from edged.whisper.backend import Aligner, Backend, width_for
from edged.whisper.dimensions import TEXT_POSITIONS
from edged.words import shared_length

RANKED_TOKENS = 12
"""The longest text for `runners_up`."""

_RANKED_WIDTH = 16  # Holds those and the prompt.
_CHOICES = 5

_Pass = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Tokens [1, n], their positions [n] and the tokens that follow them [n], to a row for each."""


class Reader:
    def __init__(self, backend: Backend, poll: Callable[[], None]) -> None:
        self._backend = backend
        self._poll = poll
        self._prompt: list[int] = []
        self._cached: list[int] = []
        shape = (3, backend.widths[-1])
        self._inputs = torch.zeros(shape, dtype=torch.long, device=backend.runner.device)
        # The others wait for their first use, since few users need them, and they take memory.
        self._captured = cache(self._capture)
        for width in backend.widths:
            if width <= _RANKED_WIDTH:
                self._captured(self._rank, width)

    @property
    def most_tokens(self) -> int:
        return TEXT_POSITIONS - len(self._prompt)

    def begin(self, prompt: list[int]) -> None:
        """Slot 0 has new audio."""
        self._prompt, self._cached = prompt, []

    def log_probabilities(self, tokens: list[int], first: int = 0) -> list[float]:
        """Of each of `tokens[first:]`, given those before it."""
        return self._read(self._score, tokens, first).tolist()

    def runners_up(self, tokens: list[int]) -> list[dict[int, float]]:
        """For each of `tokens`, the likeliest others in its place, and their lag in nats."""
        rows = zip(tokens, self._read(self._rank, tokens, 0).tolist(), strict=True)
        return [{int(other): lag for other, lag in row if other != token} for token, row in rows]

    def attention(self, tokens: list[int], audio_positions: int) -> NDArray[np.float32]:
        """Where the decoder looks to choose each token: [heads, tokens, audio positions]."""
        queries = self._read(self._queries, tokens, 0).transpose(0, 1)
        return (queries.float() @ self._aligner.alignment_keys(audio_positions).float().mT).numpy()

    @property
    def _aligner(self) -> Aligner:
        if not isinstance(self._backend, Aligner):
            raise ValueError("word times from a back end that shows no cross-attention")
        return self._backend

    def _score(self, tokens: Tensor, positions: Tensor, following: Tensor) -> Tensor:
        logits = self._backend.feed(tokens, positions)[0]
        return logits.log_softmax(1, torch.float32).gather(1, following[:, None])[:, 0]

    def _rank(self, tokens: Tensor, positions: Tensor, following: Tensor) -> Tensor:
        logits = self._backend.feed(tokens, positions)[0]
        best, others = logits.topk(_CHOICES)
        lags = logits.gather(1, following[:, None]) - best
        return torch.stack([others.float(), lags.float()], dim=2)

    def _queries(self, tokens: Tensor, positions: Tensor, following: Tensor) -> Tensor:
        return self._aligner.alignment_queries(tokens, positions)

    def _read(self, compute: _Pass, tokens: list[int], first: int) -> Tensor:
        """The rows that choose `tokens[first:]`. What the decoder has cached is not fed again."""
        widths = self._backend.widths
        sequence = self._prompt + tokens
        wanted, end = len(self._prompt) + first - 1, len(sequence) - 1
        done = min(shared_length(self._cached, sequence), wanted)
        self._cached = sequence[:end]
        padded = sequence + [0] * widths[-1]
        rows = []
        while done < end:
            self._poll()
            width = width_for(end - done, widths)
            start = min(done, TEXT_POSITIONS - width)
            places = range(start, start + width)
            inputs = [[padded[at] for at in places], places, [padded[at + 1] for at in places]]
            self._inputs[:, :width].copy_(torch.tensor(inputs))
            rows.append(self._captured(compute, width)()[max(done, wanted) - start : end - start])
            done = start + width
        return torch.cat(rows)

    def _capture(self, compute: _Pass, width: int) -> Callable[[], Tensor]:
        tokens, positions, following = self._inputs[:, :width]
        latest: list[Tensor] = []

        def work() -> None:
            latest[:] = [compute(tokens[None], positions, following)]

        replay = self._backend.runner.capture(work)

        def run() -> Tensor:
            replay()
            return latest[0].cpu()

        return run
