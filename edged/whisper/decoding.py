"""The greedy decoding loop. Tokens, rules and choices all stay on the back end's device."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import torch

from edged.jobs import Job
from edged.whisper.backend import Backend, width_for
from edged.whisper.dimensions import TEXT_POSITIONS
from edged.whisper.hypothesis import Hypothesis
from edged.whisper.lexicon import Lexicon, Task
from edged.whisper.runner import Work

_REMEMBERED_RULES = 8
# After a difference, a guess is taken up again if it agrees within this many tokens.
_LONGEST_DIFFERENCE = 8
# A guess that was wrong once will be again, and a CPU pays for each token that is fed.
_WIDEST_AFTER_DIFFERENCE = 16


def _nearest(token: int, guess: list[int], place: int) -> int | None:
    """Where `guess` has `token`, if that is near `place`."""
    near = range(max(0, place - _LONGEST_DIFFERENCE), min(len(guess), place + _LONGEST_DIFFERENCE))
    found = (index for index in near if guess[index] == token)
    return min(found, key=lambda index: abs(index - place), default=None)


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

        def captured(batch: int, width: int) -> Work:
            self._position.zero_()
            return self._runner.capture(partial(self._advance, batch, width))

        shapes = [(1, width) for width in reversed(backend.widths)]
        shapes += [(batch, 1) for batch in range(2, backend.slots + 1)]
        self._advance_by = {shape: captured(*shape) for shape in shapes}
        self._skim = backend.skimmer()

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
            self._verify(hypotheses[0], self._guess(jobs[0])[1:])
        else:
            self._record[:, 0, 0] = start
        self._continue(hypotheses)
        self._last_language = lexicon.language_of(hypotheses[-1].tokens)
        return hypotheses

    def decode_after(self, context: list[int], plain: Hypothesis) -> Hypothesis:
        """Slot 0's audio again, with the tokens `context` before the prompt of `plain`."""
        prompt = [*context, *plain.tokens[: plain.prompt_length]]
        self._skim(prompt[:-1])
        hypothesis = Hypothesis(prompt, len(prompt), plain.end_token, plain.audio_samples)
        self.resume(hypothesis, plain.text_tokens)
        return hypothesis

    def resume(self, hypothesis: Hypothesis, guess: list[int]) -> None:
        """Finish a hypothesis of which slot 0 has been fed all but the last token."""
        self._verify(hypothesis, [*guess, hypothesis.end_token])
        self._continue([hypothesis])

    def _guess(self, job: Job) -> list[int]:
        """What the tokens will probably be. Without a draft, that is just the prompt."""
        if job.draft:
            return [*self._lexicon.prompt(job.draft.language, job.translate), *job.draft.tokens]
        allowed = job.languages or self._lexicon.languages
        likely = [job.usual_language or self._last_language, *allowed]
        return self._lexicon.prompt(next(code for code in likely if code in allowed), job.translate)

    def _verify(self, hypothesis: Hypothesis, guess: list[int]) -> None:
        """Feed many guessed tokens at once, and keep the choices up to the first that differs.

        `guess` is what should follow the hypothesis. After a difference, single steps look for it.
        """
        tokens = hypothesis.tokens
        widest, used, unguessed = self._backend.widths[-1], 0, 0
        while used < len(guess) and unguessed < _LONGEST_DIFFERENCE:
            first = len(tokens) - 1
            if first + widest >= TEXT_POSITIONS:
                return
            fed = [tokens[-1], *(() if unguessed else guess[used : used + widest - 1])]
            self._advance_by[1, self._load(fed, first)]()
            self._runner.wait()
            for position in range(first + 1, first + len(fed) + 1):
                self._take(hypothesis, 0, position)
                if hypothesis.finished:
                    return
                place = _nearest(tokens[-1], guess, used)
                is_expected = place == used
                used, unguessed = (used, unguessed + 1) if place is None else (place + 1, 0)
                if not is_expected:
                    widest = min(widest, _WIDEST_AFTER_DIFFERENCE)
                    break

    def _load(self, tokens: list[int], first: int) -> int:
        """Make `tokens` the next that slot 0 is fed. Gives the least width that holds them."""
        self._poll()
        self._position.fill_(first)
        self._record[0, first : first + len(tokens), 0].copy_(
            torch.tensor(tokens, dtype=torch.float32), non_blocking=True
        )
        return width_for(len(tokens), self._backend.widths)

    def _continue(self, hypotheses: list[Hypothesis]) -> None:
        """One token a step, for all slots together, up to the last that is unfinished."""
        position = len(hypotheses[0].tokens) - 1
        for batch in range(len(hypotheses), 0, -1):
            self._position.fill_(position)
            steps = self._runner.repeat(self._advance_by[batch, 1])
            while not hypotheses[batch - 1].finished:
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
