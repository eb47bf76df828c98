"""Sizes an engine to a memory budget. Pure arithmetic on the model's dimensions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from edged.engine.recipes import BackendRecipe, Basis, backend_recipes
from edged.whisper.dimensions import AUDIO_POSITIONS, POOL, TEXT_POSITIONS, Dimensions

MIB = 1 << 20
_SUPERVISOR_MIB = 130
_WIDEST_DRAFT = 64


@dataclass(frozen=True)
class Item:
    name: str
    mib: int
    basis: Basis


@dataclass(frozen=True)
class Plan:
    backend: str
    batch: int
    buckets: tuple[int, ...]
    """The numbers of live positions that the encoder can run at, ascending to 1500."""
    serving: tuple[Item, ...]
    building: tuple[Item, ...]
    chosen_budget_mib: int | None = None
    """The budget, if the user set it."""

    @property
    def total_mib(self) -> int:
        return sum(item.mib for item in self.serving)

    @property
    def build_mib(self) -> int:
        return sum(item.mib for item in self.building)


def plans(backend: str, dimensions: Dimensions) -> Iterator[Plan]:
    """From the fastest to the smallest: giving up batch, then buckets, then the padding cache."""
    recipe = backend_recipes()[backend]
    sizes = [(batch, recipe.buckets[0]) for batch in recipe.batches]
    sizes += [(recipe.batches[-1], buckets) for buckets in recipe.buckets[1:]]
    for batch, buckets in sizes:
        serving = _serving(recipe, dimensions, batch, buckets)
        yield Plan(backend, batch, buckets, serving, _building(recipe, dimensions, serving))


def best_plan(backend: str, dimensions: Dimensions, budget_mib: int) -> Plan:
    """The fastest plan that fits the budget or, if none does, the smallest."""
    choices = list(plans(backend, dimensions))
    return next((plan for plan in choices if plan.total_mib <= budget_mib), choices[-1])


def weight_bytes(recipe: BackendRecipe, dimensions: Dimensions) -> tuple[int, int]:
    """The encoder's, and the decoder's."""
    width, float_bytes = dimensions.width, recipe.float_bytes
    # A scale and a bias for each row, and the norms, which come to about half as much again.
    vector_bytes = 3 * float_bytes
    square = width * (width + vector_bytes)
    # A layer's last matrix has rows four times as long, which are close to whole blocks.
    filler = -width % recipe.weight_block
    convolutions = 3 * (dimensions.mels + width)
    encoder = dimensions.encoder_layers * (12 * square + 8 * width * filler)
    encoder += (convolutions + AUDIO_POSITIONS) * width * float_bytes
    decoder = dimensions.decoder_layers * (16 * square + 12 * width * filler)
    decoder += TEXT_POSITIONS * width * float_bytes
    decoder += dimensions.vocabulary * (width * recipe.embedding_bytes + filler + vector_bytes)
    return encoder, decoder


def padding_bytes(dimensions: Dimensions, fewest_live: int) -> int:
    """Keys and values in float16, for every layer."""
    cached = AUDIO_POSITIONS - fewest_live
    rows = dimensions.encoder_layers * cached + dimensions.decoder_layers * (cached // POOL)
    return rows * 2 * dimensions.width * 2


def _computed(name: str, size_bytes: int) -> Item:
    return Item(name, math.ceil(size_bytes / MIB), "computed")


def _serving(
    recipe: BackendRecipe, dimensions: Dimensions, batch: int, buckets: tuple[int, ...]
) -> tuple[Item, ...]:
    row_bytes = dimensions.width * recipe.float_bytes
    decoder_rows = 2 * dimensions.decoder_layers * (AUDIO_POSITIONS + TEXT_POSITIONS)
    # The full window's activations at their widest, and a draft's logits with their masks.
    workspace = recipe.activations * AUDIO_POSITIONS * row_bytes
    workspace += 2 * _WIDEST_DRAFT * dimensions.vocabulary * 4
    graphs = len(buckets) * dimensions.encoder_layers * recipe.graph_kib_a_layer * 1024
    items = (
        _computed("weights", sum(weight_bytes(recipe, dimensions))),
        _computed("padding cache", padding_bytes(dimensions, buckets[0])),
        _computed("decoder caches", batch * decoder_rows * row_bytes),
        Item("workspace", recipe.workspace.mib, recipe.workspace.basis)
        if recipe.workspace
        else _computed("workspace", workspace),
        Item("CUDA graphs", math.ceil(graphs / MIB), recipe.runtime.basis),
        Item("worker's runtime", recipe.runtime.mib, recipe.runtime.basis),
        Item("supervisor and one capture process", _SUPERVISOR_MIB, "measured"),
    )
    return tuple(item for item in items if item.mib)


def _building(
    recipe: BackendRecipe, dimensions: Dimensions, serving: tuple[Item, ...]
) -> tuple[Item, ...]:
    if copies := recipe.builder_weight_copies:
        # The compiler has exited before the check loads the engine, which needs less.
        held_mib = math.ceil(copies * max(weight_bytes(recipe, dimensions)) / MIB)
        return (
            Item(f"{copies} copies of one engine's weights", held_mib, recipe.builder.basis),
            Item("compiler's runtime", recipe.runtime.mib, recipe.runtime.basis),
            Item("compiler, and our waiting processes", recipe.builder.mib, recipe.builder.basis),
        )
    return (
        Item("the engine, loaded for its check", sum(item.mib for item in serving), "computed"),
        Item("conversion and tuning", recipe.builder.mib, recipe.builder.basis),
    )
