"""The data in engines/: models, Orin modules and what each back end costs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from edged.whisper.dimensions import Dimensions

_Recipe = TypeVar("_Recipe")


@dataclass(frozen=True)
class KnownModel:
    hub_id: str
    dimensions: Dimensions


@dataclass(frozen=True)
class Module:
    part_numbers: tuple[str, ...]
    memory_mib: int


Basis = Literal["computed", "measured", "assumed"]


@dataclass(frozen=True)
class Cost:
    mib: int
    basis: Basis


@dataclass(frozen=True)
class BackendRecipe:
    gpu: bool
    libraries: tuple[str, ...]
    """Distributions whose upgrade makes an engine stale."""
    kernels: tuple[str, ...]
    """Tried in turn, until one passes the check."""
    batches: tuple[int, ...]
    buckets: tuple[tuple[int, ...], ...]
    """Both from the most generous to the most frugal."""
    float_bytes: int
    runtime: Cost
    graph_kib_a_layer: int
    builder: Cost
    """What building needs beyond the runtime and the computed items."""
    embedding_bytes: int = 1
    """For each value of the token embedding."""
    weight_block: int = 1
    """Packing pads each row of a matrix to a multiple of this."""
    activations: int = 16
    """What a layer holds at once, in tensors of the model's width."""
    workspace: Cost | None = None
    """Given where another library lays out the activations, so that we cannot compute them."""
    builder_weight_copies: int = 0
    """Given where a compiler builds the encoder and then the decoder, holding this many copies."""


def read_recipe(name: str, shape: type[_Recipe]) -> _Recipe:
    path = Path(__file__).parents[1] / "recipes" / f"{name}.toml"
    return msgspec.toml.decode(path.read_bytes(), type=shape)


def known_models() -> dict[str, KnownModel]:
    """Largest first."""
    return read_recipe("models", dict[str, KnownModel])


def modules() -> dict[str, Module]:
    return read_recipe("modules", dict[str, Module])


def backend_recipes() -> dict[str, BackendRecipe]:
    return read_recipe("backends", dict[str, BackendRecipe])
