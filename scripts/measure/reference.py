"""The yardstick for accuracy: `transformers` in float32, full window, greedy, cached on disk."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from .corpus import RATE

MAX_TOKENS = 224


class Reference:
    def __init__(self, hub_id: str, cache: Path) -> None:
        self._hub_id = hub_id
        self._cache = cache / hub_id.replace("/", "--")
        self._cache.mkdir(parents=True, exist_ok=True)

    def transcribe(self, samples: np.ndarray) -> tuple[str, str]:
        """The text, and the language that the model detected."""
        entry = self._cache / f"{hashlib.sha256(samples.tobytes()).hexdigest()}.json"
        if not entry.exists():
            entry.write_text(json.dumps(self._run(samples)))
        text, language = json.loads(entry.read_text())
        return text, language

    @cached_property
    def _processor(self) -> Any:
        return WhisperProcessor.from_pretrained(self._hub_id)

    @cached_property
    def _model(self) -> Any:
        transformers.logging.set_verbosity_error()  # It warns of our token limit on every clip.
        torch.backends.cudnn.allow_tf32 = False
        model = WhisperForConditionalGeneration.from_pretrained(self._hub_id, dtype=torch.float32)
        return model.to("cuda" if torch.cuda.is_available() else "cpu")

    @torch.inference_mode()
    def _run(self, samples: np.ndarray) -> tuple[str, str]:
        features = self._processor(samples, sampling_rate=RATE, return_tensors="pt").input_features
        encoded = self._model.get_encoder()(features.to(self._model.device))
        language = self._processor.decode(self._model.detect_language(encoder_outputs=encoded))
        tokens = self._model.generate(
            encoder_outputs=encoded, language=language, task="transcribe", max_new_tokens=MAX_TOKENS
        )
        text = self._processor.decode(tokens[0], skip_special_tokens=True)
        return text.strip(), language.strip("<|>")
