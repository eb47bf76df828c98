"""Finds a Hugging Face Whisper checkpoint, in a folder or on the hub, and reads its settings."""

import errno
import inspect
import io
import json
import logging
import threading
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import EntryNotFoundError, HFValidationError
from tqdm import tqdm

from edged.engine.recipes import known_models
from edged.errors import EdgedError, first_line
from edged.jobs import Progress
from edged.whisper.dimensions import AUDIO_POSITIONS, HEAD_SIZE, TEXT_POSITIONS, Dimensions

_WEIGHTS = "model.safetensors"


class Checkpoint:
    """Each file is downloaded when it is first asked for."""

    def __init__(self, model: str, report: Callable[[Progress], None]) -> None:
        self.model = model
        self._report = report

    def dimensions(self) -> Dimensions:
        config = self._read_json(self.require("config.json"))
        if config.get("model_type") != "whisper":
            raise EdgedError(
                f"{self.model} is a {config.get('model_type', 'different')} model, not Whisper; "
                "choose a Whisper checkpoint in the Hugging Face format, such as turbo."
            )
        try:
            keys = ("num_mel_bins", "d_model", "encoder_layers", "decoder_layers", "vocab_size")
            dimensions = Dimensions(*(int(config[key]) for key in keys))
        except (KeyError, TypeError, ValueError) as error:
            raise self.damaged("config.json", error) from None
        standard = {
            "encoder_attention_heads": dimensions.width / HEAD_SIZE,
            "decoder_attention_heads": dimensions.width / HEAD_SIZE,
            "max_source_positions": AUDIO_POSITIONS,
            "max_target_positions": TEXT_POSITIONS,
            "activation_function": "gelu",
            "scale_embedding": False,
        }
        for key, value in standard.items():
            if config.get(key, value) != value:
                raise EdgedError(
                    f"{self.model} has {key} = {config[key]}, unlike OpenAI's Whisper models; "
                    "choose a checkpoint of their architecture."
                )
        return dimensions

    def suppressed_tokens(self) -> list[int]:
        """Symbols and sound effects, which the checkpoint's authors keep out of transcripts."""
        return self._generation_config().get("suppress_tokens") or []

    def alignment_heads(self) -> list[tuple[int, int]]:
        """The layer and number of each cross-attention head that follows the speech."""
        dimensions = self.dimensions()
        heads = list(product(range(dimensions.decoder_layers), range(dimensions.heads)))
        # A distilled checkpoint may still list its teacher's.
        listed = self._generation_config().get("alignment_heads") or []
        return [head for head in heads if list(head) in listed] or heads[len(heads) // 2 :]

    def weight_files(self) -> list[Path]:
        if whole := self._find(_WEIGHTS):
            return [whole]
        index = self._find(f"{_WEIGHTS}.index.json") or self.require(_WEIGHTS)
        shards = set(self._read_json(index).get("weight_map", {}).values())
        return [self.require(Path(shard).name) for shard in sorted(shards)]

    def require(self, name: str) -> Path:
        path = self._find(name)
        if path is None:
            raise EdgedError(
                f"{self.model} has no {name}; choose a Whisper checkpoint whose model and "
                "tokenizer were saved by transformers' save_pretrained."
            )
        return path

    def damaged(self, name: str, error: Exception) -> EdgedError:
        return EdgedError(
            f"{name} of {self.model} is damaged or incomplete ({first_line(error)}); "
            "delete it and download it again."
        )

    def _generation_config(self) -> dict[str, Any]:
        return self._read_json(self._find("generation_config.json") or self.require("config.json"))

    def _read_json(self, path: Path) -> dict[str, Any]:
        try:
            return dict(json.loads(path.read_bytes()))
        except (TypeError, ValueError) as error:
            raise self.damaged(path.name, error) from None

    def _find(self, name: str) -> Path | None:
        if not Path(self.model).is_absolute():
            return self._download(name)
        if not Path(self.model).is_dir():
            raise EdgedError(f"There is no folder {self.model}; check the path given as the model.")
        path = Path(self.model, name)
        return path if path.exists() else None

    def _download(self, name: str) -> Path | None:
        known = known_models().get(self.model)
        hub_id = known.hub_id if known else self.model
        report = self._report

        class Reporter(tqdm):  # type: ignore[misc]
            def __init__(self, **options: Any) -> None:
                total, initial = options.get("total"), options.get("initial", 0)
                # On closing it writes a newline, which would be a blank line in the log.
                super().__init__(total=total, initial=initial, file=io.StringIO())

            def display(self, *_: Any, **__: Any) -> None:
                if self.total:
                    report(Progress(f"Downloading {name}", self.n / self.total))

        # From Python 3.14, tqdm's own lock is a named semaphore, which a killed process leaks.
        tqdm.set_lock(threading.RLock())
        # The library's retries and hints would bury our one line.
        logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)
        # A cached file needs no network, and must not wait for one to time out.
        cached = huggingface_hub.try_to_load_from_cache
        try:
            if isinstance(path := cached(hub_id, name), str):
                return Path(path)
            download = huggingface_hub.hf_hub_download
            if "tqdm_class" in inspect.signature(download).parameters:
                return Path(download(hub_id, name, tqdm_class=Reporter))
            # The older release that TensorRT-LLM needs draws a bar of its own, on a terminal.
            report(Progress(f"Downloading {name}"))
            return Path(download(hub_id, name))
        except HFValidationError:
            raise EdgedError(f"{hub_id!r} is neither a folder nor a hub id; check it.") from None
        # The HTTP client and the Xet client each have exceptions of their own.
        except Exception as error:
            # One that is also a FileNotFoundError means that the hub could not be reached.
            if isinstance(error, EntryNotFoundError) and not isinstance(error, FileNotFoundError):
                return None
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EACCES, errno.EROFS):
                raise
            raise EdgedError(
                f"Could not download {name} of {hub_id} ({first_line(error.__cause__ or error)}); "
                "check the model's name and the network, then run the command again."
            ) from None
