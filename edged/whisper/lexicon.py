"""Tokens: the prompt, the languages, and which token may follow where."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from tokenizers import Tokenizer
from torch import Tensor

from edged.errors import EdgedError
from edged.jobs import Job
from edged.whisper.dimensions import ENGLISH_ONLY_VOCABULARY
from edged.whisper.weights import Part
from edged.words import letters_of

_SPACE = "Ġ"  # How byte-level BPE spells it.
# In nats. One word rarely gives another language this much of a lead, and a sentence does.
_USUAL_LANGUAGE_BONUS = 2.0


class Task(NamedTuple):
    """The parts of a job that its rules depend on."""

    languages: tuple[str, ...] = ()
    usual_language: str | None = None
    translate: bool = False

    @classmethod
    def of(cls, job: Job) -> "Task":
        return cls(job.languages, job.usual_language, job.translate)


class Lexicon:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        # A user's term that spells a special token is still only text.
        self._tokenizer.encode_special_tokens = True
        self._suppressed = Part.read(folder, "lexicon").tensors["suppressed"].clone()
        self._size = len(self._suppressed)
        self._multilingual = self._size > ENGLISH_ONLY_VOCABULARY
        self.end = self._id("<|endoftext|>")
        self._start = self._id("<|startoftranscript|>")
        # The languages lie between the start token and the tasks.
        codes = {
            str(self._tokenizer.id_to_token(token)).strip("<|>"): token
            for token in range(self._start + 1, self._id("<|translate|>"))
        }
        self.languages: dict[str, int] = codes if self._multilingual else {"en": codes["en"]}
        self._codes = {token: code for code, token in self.languages.items()}
        self.prompt_length = len(self.prompt("en"))

    def prompt(self, language: str, translate: bool = False) -> list[int]:
        task = self._id("<|translate|>" if translate else "<|transcribe|>")
        middle = [self.languages[language], task] if self._multilingual else []
        return [self._start, *middle, self._id("<|notimestamps|>")]

    def context(self, text: str, most_tokens: int) -> list[int]:
        """What goes before the prompt, to say that the speech follows `text`."""
        return [self._id("<|startofprev|>"), *self.tokens_of(f" {text}")[-most_tokens:]]

    def language_of(self, prompt: Sequence[int]) -> str:
        return self._codes[prompt[1]] if self._multilingual else "en"

    def spelling_of(self, tokens: Sequence[int]) -> str:
        """With the space that usually comes first."""
        # A sequence may stop inside a character, which decodes as U+FFFD.
        text: str = self._tokenizer.decode(list(tokens))
        return text.replace("\ufffd", "")

    def text_of(self, tokens: Sequence[int]) -> str:
        return self.spelling_of(tokens).strip()

    def tokens_of(self, spelling: str) -> list[int]:
        tokens: list[int] = self._tokenizer.encode(spelling, add_special_tokens=False).ids
        return tokens

    def is_part_of_a_word(self, token: int) -> bool:
        is_allowed = token < self.end and not self._suppressed[token]
        return is_allowed and bool(letters_of(self.spelling_of([token])))

    def is_common(self, word: str) -> bool:
        """Whether Whisper has one token for it."""
        return any(len(self.tokens_of(f" {form}")) == 1 for form in (word, word.title()))

    def rules(self, task: Task) -> Tensor:
        """Masks to add to the logits: [prompt length + 1, vocabulary].

        Row n is for what follows position n, and the last row for all later positions. So the
        prompt, with its choice among the task's languages, is decoded like any other token.
        """
        if unknown := [code for code in task.languages if code not in self.languages]:
            known = ", ".join(sorted(self.languages))
            raise EdgedError(f"This model has no language {unknown[0]!r}; choose from {known}.")
        rules = torch.full((self.prompt_length + 1, self._size), -torch.inf)
        for language in task.languages or self.languages:
            rules[range(self.prompt_length - 1), self.prompt(language, task.translate)[1:]] = 0
        if task.usual_language in self.languages:
            rules[0, self.languages[task.usual_language]] += _USUAL_LANGUAGE_BONUS
        rules[-2:, : self.end + 1] = 0
        rules[-2:, self._suppressed] = -torch.inf
        rules[-2, [self._id(_SPACE), self.end]] = -torch.inf
        return rules

    def _id(self, token: str) -> int:
        number: int | None = self._tokenizer.token_to_id(token)
        if number is None:
            raise EdgedError(f"The tokenizer has no {token}; use the one that came with Whisper.")
        return number
