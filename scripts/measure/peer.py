"""faster-whisper in int8 on the CPU, converted from the same checkpoint as edged's engine."""

import hashlib
import json
import os
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import numpy as np
from faster_whisper import WhisperModel
from huggingface_hub import hf_hub_download

from edged.engine.recipes import known_models

CACHE = Path.home() / ".cache/edged-reference"


class Peer:
    def __init__(self, model: str) -> None:
        self._hub_id = known_models()[model].hub_id
        self._folder = CACHE / f"ctranslate2-{model}"
        self._results = CACHE / f"faster-whisper-{model}"

    @cached_property
    def model(self) -> WhisperModel:
        if not self._folder.exists():
            converter = Path(sys.executable).with_name("ct2-transformers-converter")
            options = ["--model", self._hub_id, "--output_dir", self._folder]
            subprocess.run([converter, *options, "--quantization", "int8"], check=True)
            for name in ("tokenizer.json", "preprocessor_config.json"):
                fetched = Path(hf_hub_download(self._hub_id, name))
                (self._folder / name).write_bytes(fetched.read_bytes())
        cores = len(os.sched_getaffinity(0))
        return WhisperModel(str(self._folder), "cpu", compute_type="int8", cpu_threads=cores)

    def transcribe(self, samples: np.ndarray, **options: object) -> dict:
        """With its own defaults, but for `options`. Cached on disk."""
        key = hashlib.sha256(samples.tobytes() + repr(sorted(options.items())).encode())
        entry = self._results / f"{key.hexdigest()}.json"
        if not entry.exists():
            segments, info = self.model.transcribe(samples, **options)
            segments = list(segments)
            result = {
                "text": "".join(segment.text for segment in segments).strip(),
                "language": info.language,
                "words": [(w.word, w.start, w.end) for s in segments for w in s.words or ()],
            }
            self._results.mkdir(parents=True, exist_ok=True)
            entry.write_text(json.dumps(result))
        return json.loads(entry.read_text())
