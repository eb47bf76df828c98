"""Tokens: the prompt, the languages, and which token may follow where."""

from collections.abc import Sequence
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor

from edged.errors import EdgedError
from edged.whisper.weights import Part

_SPACE = "Ġ"  # How byte-level BPE spells it.
_ENGLISH_ONLY_SIZE = 51864


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        suppressed = Part.read(folder, "vocabulary").tensors["suppressed"]
        self._suppressed = suppressed.clone()
        self._size = len(suppressed)
        self._multilingual = self._size > _ENGLISH_ONLY_SIZE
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

    def prompt(self, language: str) -> list[int]:
        task = [self.languages[language], self._id("<|transcribe|>")] if self._multilingual else []
        return [self._start, *task, self._id("<|notimestamps|>")]

    def language_of(self, prompt: Sequence[int]) -> str:
        return self._codes[prompt[1]] if self._multilingual else "en"

    def text_of(self, tokens: Sequence[int]) -> str:
        # A sequence may stop inside a character, which decodes as U+FFFD.
        text: str = self._tokenizer.decode(list(tokens))
        return text.replace("\ufffd", "").strip()

    def rules(self, languages: Sequence[str]) -> Tensor:
        """Masks to add to the logits: [prompt length + 1, vocabulary].

        Row n is for what follows position n, and the last row for all later positions. So the
        prompt, with its choice among `languages` (or all), is decoded like any other token.
        """
        if unknown := [code for code in languages if code not in self.languages]:
            known = ", ".join(sorted(self.languages))
            raise EdgedError(f"This model has no language {unknown[0]!r}; choose from {known}.")
        rules = torch.full((self.prompt_length + 1, self._size), -torch.inf)
        for language in languages or self.languages:
            rules[range(self.prompt_length - 1), self.prompt(language)[1:]] = 0
        rules[-2:, : self.end + 1] = 0
        rules[-2:, self._suppressed] = -torch.inf
        rules[-2, [self._id(_SPACE), self.end]] = -torch.inf
        return rules

    def _id(self, token: str) -> int:
        number: int | None = self._tokenizer.token_to_id(token)
        if number is None:
            raise EdgedError(f"The tokenizer has no {token}; use the one that came with Whisper.")
        return number
