"""The greedy decoding loop. Tokens, rules and choices all stay on the back end's device."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import torch

from edged.jobs import Job
from edged.whisper.backend import Backend
from edged.whisper.dimensions import TEXT_POSITIONS
from edged.whisper.hypothesis import Hypothesis
from edged.whisper.lexicon import Lexicon, Task

_REMEMBERED_RULES = 8


class GreedyDecoder:
    def __init__(self, backend: Backend, lexicon: Lexicon, poll: Callable[[], None]) -> None:
        self._backend = backend
        self._runner = backend.runner
        self._lexicon = lexicon
        self._poll = poll
        self._last_language = "en"
        self._rules_for = lru_cache(_REMEMBERED_RULES)(lexicon.rules)

        device, shape = self._runner.device, (backend.slots, TEXT_POSITIONS)
        self._slot_tasks = [Task()] * backend.slots
        self._rules = self._rules_for(Task()).repeat(backend.slots, 1, 1).to(device)
        self._offsets = torch.arange(TEXT_POSITIONS, device=device)
        self._position = torch.zeros(1, dtype=torch.long, device=device)
        # Tokens and their log-probabilities, by position. Float32 holds any token id exactly.
        self._record = torch.zeros(*shape, 2, device=device)
        self._record_on_host = self._runner.host_buffer(self._record)
        self._read = self._record_on_host.numpy()

        shapes = [(1, width) for width in reversed(backend.widths)]
        shapes += [(batch, 1) for batch in range(2, backend.slots + 1)]
        self._advance_by = {}
        for batch, width in shapes:
            self._position.zero_()
            self._advance_by[batch, width] = self._runner.capture(
                partial(self._advance, batch, width)
            )

    def decode(self, jobs: Sequence[Job]) -> list[Hypothesis]:
        """Job n's audio is in the back end's slot n."""
        lexicon = self._lexicon
        start = lexicon.prompt("en")[0]
        hypotheses = []
        for slot, job in enumerate(jobs):
            if self._slot_tasks[slot] != (task := Task.of(job)):
                self._rules[slot].copy_(self._rules_for(task), non_blocking=True)
                self._slot_tasks[slot] = task
            hypotheses.append(
                Hypothesis([start], lexicon.prompt_length, lexicon.end, len(job.samples))
            )
        if len(jobs) == 1 and len(self._backend.widths) > 1:
            self._verify(hypotheses[0], self._guess(jobs[0]))
        else:
            self._record[:, 0, 0] = start
        self._continue(hypotheses)
        self._last_language = lexicon.language_of(hypotheses[-1].tokens)
        return hypotheses

    def _guess(self, job: Job) -> list[int]:
        """What the tokens will probably be. Without a draft, that is just the prompt."""
        if job.draft:
            return [*self._lexicon.prompt(job.draft.language, job.translate), *job.draft.tokens]
        allowed = job.languages or self._lexicon.languages
        likely = [job.usual_language or self._last_language, *allowed]
        return self._lexicon.prompt(next(code for code in likely if code in allowed), job.translate)

    def _verify(self, hypothesis: Hypothesis, guess: list[int]) -> None:
        """Feed many guessed tokens at once, and keep the choices up to the first that differs."""
        widths = self._backend.widths
        for first in range(0, min(len(guess), TEXT_POSITIONS - widths[-1]), widths[-1]):
            self._poll()
            fed = guess[first : first + widths[-1]]
            width = next(width for width in widths if width >= len(fed))
            self._position.fill_(first)
            self._record[0, first : first + len(fed), 0].copy_(
                torch.tensor(fed, dtype=torch.float32), non_blocking=True
            )
            self._advance_by[1, width]()
            self._runner.wait()
            for position in range(first + 1, first + len(fed) + 1):
                self._take(hypothesis, 0, position)
                if hypothesis.finished or hypothesis.tokens[-1:] != guess[position : position + 1]:
                    return

    def _continue(self, hypotheses: list[Hypothesis]) -> None:
        """One token a step, all slots together."""
        position = len(hypotheses[0].tokens) - 1
        self._position.fill_(position)
        steps = self._runner.repeat(self._advance_by[len(hypotheses), 1])
        while not all(hypothesis.finished for hypothesis in hypotheses):
            self._poll()
            next(steps)
            position += 1
            for slot, hypothesis in enumerate(hypotheses):
                if not hypothesis.finished:
                    self._take(hypothesis, slot, position)

    def _take(self, hypothesis: Hypothesis, slot: int, position: int) -> None:
        token, log_probability = self._read[slot, position].tolist()
        hypothesis.add(int(token), log_probability)

    def _advance(self, batch: int, width: int) -> None:
        """Feed `width` tokens of each slot, and record the best token to follow each."""
        positions = self._position + self._offsets[:width] if width > 1 else self._position
        logits = self._backend.feed(self._record[:batch, positions, 0].long(), positions)
        self._backend.ops.choose(logits, self._rules[:batch], positions, self._record[:batch])
        self._position += width
        self._record_on_host.copy_(self._record, non_blocking=True)
