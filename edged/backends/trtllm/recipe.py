"""The data in engines/trtllm.toml."""

from dataclasses import dataclass
from typing import Literal

from edged.engine.recipes import read_recipe

Stack = Literal["encoder", "decoder"]
"""Each is one TensorRT engine, in a folder of that name."""
ENGINE_FILE = "rank0.engine"


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    marker_file: str
    marker: str
    """Text in `marker_file` that no other release of this version has."""
    architectures: tuple[str, ...]


@dataclass(frozen=True)
class Recipe:
    release: Release
    flags: dict[Stack, dict[str, int | str]]


def recipe() -> Recipe:
    return read_recipe("trtllm", Recipe)
