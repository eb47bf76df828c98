"""Counts word errors as Whisper's authors do."""

import json
import re
from pathlib import Path

import jiwer
from huggingface_hub import hf_hub_download
from transformers.models.whisper.english_normalizer import (
    BasicTextNormalizer,
    EnglishTextNormalizer,
)

from .corpus import Clip

_UNSPACED_LANGUAGES = ("zh", "ja")


class Scorer:
    """Whisper's normalisers, then words; or characters, where a language writes no spaces."""

    def __init__(self, hub_id: str) -> None:
        spellings = json.loads(Path(hf_hub_download(hub_id, "normalizer.json")).read_text())
        self._english = EnglishTextNormalizer(spellings)
        self._basic = BasicTextNormalizer()

    def units(self, text: str, language: str) -> str:
        text = (self._english if language == "en" else self._basic)(text)
        unspaced = language in _UNSPACED_LANGUAGES
        return " ".join(re.findall(r"\S" if unspaced else r"\S+", text))

    def errors(self, clips: list[Clip], truths: list[str], texts: list[str]) -> tuple[int, int]:
        """Errors, and the words there were to get right."""
        said, heard = (
            [self.units(text, clip.language) for clip, text in zip(clips, side, strict=True)]
            for side in (truths, texts)
        )
        counts = jiwer.process_words(said, heard)
        missed = counts.substitutions + counts.deletions
        return missed + counts.insertions, missed + counts.hits


def matching(said: list[str], heard: list[str]) -> list[tuple[int, int]]:
    """The places, in each, of the words that were heard right."""
    (chunks,) = jiwer.process_words(" ".join(said), " ".join(heard)).alignments
    return [
        (chunk.ref_start_idx + step, chunk.hyp_start_idx + step)
        for chunk in chunks
        if chunk.type == "equal"
        for step in range(chunk.ref_end_idx - chunk.ref_start_idx)
    ]
