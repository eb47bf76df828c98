"""Fixed work for timing: a model's shapes with seeded weights, and a set number of tokens."""

import shutil
from pathlib import Path

import torch
from torch import Tensor

from edged.whisper.lexicon import Lexicon, Task


def write_seeded_checkpoint(template: Path, folder: Path) -> None:
    """`template` holds a checkpoint's JSON files. Its weights are not needed."""
    from transformers import GenerationConfig, WhisperConfig, WhisperForConditionalGeneration

    torch.manual_seed(0)
    with torch.device("cuda"):
        model = WhisperForConditionalGeneration(WhisperConfig.from_pretrained(template))
    model.generation_config = GenerationConfig.from_pretrained(template)
    model.half().save_pretrained(folder)
    for path in template.glob("*"):
        if path.suffix in (".json", ".txt"):
            shutil.copyfile(path, folder / path.name)


class FixedLength(Lexicon):
    """Its rules give exactly `tokens` tokens of text, and then the end token."""

    def __init__(self, folder: Path, tokens: int) -> None:
        super().__init__(folder)
        self._tokens = tokens

    def rules(self, task: Task) -> Tensor:
        usual = super().rules(task)
        end = torch.full_like(usual[-1:], -torch.inf)
        end[0, self.end] = 0
        text = usual[-2:-1].repeat(self._tokens, 1)
        # Seeded weights repeat themselves, which we would stop. So each step has its own choices.
        step = torch.arange(self._tokens)[:, None]
        text[torch.arange(text.shape[1]) % self._tokens != step] = -torch.inf
        return torch.cat([usual[:-2], text, end])
