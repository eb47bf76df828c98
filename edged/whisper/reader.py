"""Has the decoder read a text that we give it, against the audio in slot 0."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from edged.whisper.backend import Aligner, Backend
from edged.whisper.dimensions import TEXT_POSITIONS
from edged.words import shared_length


class Reader:
    def __init__(self, backend: Backend, prompt: list[int], poll: Callable[[], None]) -> None:
        self._backend = backend
        self._prompt = prompt
        self._poll = poll
        self._cached: list[int] = []
        self.most_tokens = TEXT_POSITIONS - len(prompt)

    def log_probabilities(self, tokens: list[int], first: int = 0) -> list[float]:
        """Of each of `tokens[first:]`, given those before it."""
        found: list[float] = []
        for fed, positions, rows in self._passes(tokens[:-1], first):
            logits = self._backend.feed(fed, positions)[0, rows].float()
            following = tokens[first + len(found) :][: len(logits)]
            found += logits.log_softmax(dim=1)[range(len(logits)), following].tolist()
        return found

    def attention(self, aligner: Aligner, tokens: list[int], audio: int) -> NDArray[np.float32]:
        """Where the decoder looks to choose each token, and the end: [heads, tokens + 1, audio]."""
        passes = self._passes(tokens, 0)
        queries = [aligner.alignment_queries(fed, at)[:, rows] for fed, at, rows in passes]
        scores = torch.cat(queries, dim=1).float() @ aligner.alignment_keys(audio).float().mT
        return scores.numpy()

    def _passes(self, tokens: list[int], first: int) -> Iterator[tuple[Tensor, Tensor, slice]]:
        """What to feed, where, and which of the rows come after `tokens[:first]` or more."""
        widths, device = self._backend.widths, self._backend.runner.device
        sequence = self._prompt + tokens
        wanted = len(self._prompt) + first - 1
        done = min(shared_length(self._cached, sequence), wanted)
        self._cached = sequence
        while done < len(sequence):
            self._poll()
            width = next((w for w in widths if w >= len(sequence) - done), widths[-1])
            start = min(done, TEXT_POSITIONS - width)
            fed = sequence[start : start + width]
            yield (
                torch.tensor([fed + [0] * (width - len(fed))], device=device),
                torch.tensor(range(start, start + width), device=device),
                slice(max(done, wanted) - start, len(fed)),
            )
            done = start + len(fed)
