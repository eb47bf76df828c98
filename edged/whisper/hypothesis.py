"""One utterance's tokens as they are decoded, and when to stop. Pure Python."""

import math
from dataclasses import dataclass, field

from edged.jobs import SAMPLE_RATE
from edged.whisper.dimensions import TEXT_POSITIONS

# Scripts that the tokenizer spells byte by byte need about this many for fast speech.
_TOKENS_A_SECOND = 30
_SPARE_TOKENS = 16
# The GPU runs one step past the last token that is read, and that step writes one further.
_LONGEST = TEXT_POSITIONS - 2

# A loop is this many tokens, and this many turns, of the same phrase. "No, no, no" is neither.
_LOOP_TOKENS = 32
_LOOP_TURNS = 4
_LONGEST_PHRASE = 48


def loop_start(tokens: list[int]) -> int | None:
    """If `tokens` end in a loop, where its second turn begins."""
    for period in range(1, min(_LONGEST_PHRASE, len(tokens) // _LOOP_TURNS) + 1):
        if tokens[-1] != tokens[-1 - period]:
            continue
        span = max(_LOOP_TURNS * period, _LOOP_TOKENS)
        if span <= len(tokens) and tokens[-span:-period] == tokens[period - span :]:
            return len(tokens) - span + period
    return None


@dataclass
class Hypothesis:
    tokens: list[int]
    """From the start token on."""
    prompt_length: int
    end_token: int
    audio_samples: int
    log_probabilities: list[float] = field(default_factory=list)
    """Of the tokens after the prompt, the end token included."""
    language_probability: float = 1
    finished: bool = False
    ran_away: bool = False
    """Stopped by us, for a loop or for more tokens than the audio can hold."""

    @property
    def text_tokens(self) -> list[int]:
        return self.tokens[self.prompt_length :]

    @property
    def confidence(self) -> float:
        return math.exp(sum(self.log_probabilities) / len(self.log_probabilities))

    @property
    def log_likelihood(self) -> float:
        """Of the language and the text together."""
        return math.log(self.language_probability) + sum(self.log_probabilities)

    def add(self, token: int, log_probability: float) -> None:
        if len(self.tokens) >= self.prompt_length:
            self.log_probabilities.append(log_probability)
        else:
            # The rest of the prompt is forced, and so certain.
            self.language_probability *= math.exp(log_probability)
        if token == self.end_token:
            self.finished = True
            return
        self.tokens.append(token)
        allowed = _SPARE_TOKENS + _TOKENS_A_SECOND * self.audio_samples // SAMPLE_RATE
        if (start := loop_start(self.tokens)) is not None:
            del self.tokens[start:]
            self.finished = self.ran_away = True
        elif len(self.tokens) >= min(self.prompt_length + allowed, _LONGEST):
            self.finished = self.ran_away = True
