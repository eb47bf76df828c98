"""The tile sizes that the tuner chooses from. All fit Orin's shared memory.

The first of each list that suits a shape serves where nothing has been tuned.
"""

from typing import NamedTuple


class Tile(NamedTuple):
    """The share of a launch that one program takes."""

    rows: int
    columns: int
    """For attention: keys a step."""
    depth: int
    """Words of weight a step. Attention has no use for it."""
    warps: int
    stages: int
    splits: int = 1
    """How many warps share each sum of a product, or programs the keys of attention."""


AUDIO_PRODUCT = (
    Tile(64, 128, 64, 4, 3),
    Tile(64, 128, 64, 4, 2),
    Tile(64, 256, 32, 4, 3),
    Tile(128, 128, 32, 4, 3),
    Tile(32, 64, 64, 2, 4),
    Tile(32, 128, 64, 4, 3),
    Tile(32, 128, 128, 4, 3),
)
TOKEN_PRODUCT = (
    Tile(8, 64, 64, 4, 4),
    Tile(8, 128, 64, 4, 4),
    Tile(8, 32, 64, 2, 4),
    Tile(8, 32, 128, 2, 4),
    Tile(8, 64, 128, 4, 4),
    Tile(8, 16, 128, 2, 6, 2),
    Tile(8, 16, 256, 4, 6, 4),
)
DRAFT_PRODUCT = (
    Tile(32, 128, 64, 4, 3),
    Tile(32, 64, 128, 4, 3),
    Tile(16, 64, 64, 4, 4),
    Tile(16, 32, 128, 2, 4),
)
CONVOLUTION = (Tile(64, 64, 64, 4, 3), Tile(128, 128, 32, 4, 3))
AUDIO_ATTENTION = (Tile(64, 64, 0, 2, 3), Tile(128, 64, 0, 4, 3), Tile(64, 128, 0, 4, 3))
CROSS_ATTENTION = (
    Tile(16, 64, 0, 1, 4),
    Tile(16, 64, 0, 1, 3, 2),
    Tile(16, 128, 0, 4, 2, 6),
    Tile(16, 32, 0, 1, 1, 24),
    Tile(32, 64, 0, 2, 3, 2),
)
SELF_ATTENTION = (Tile(16, 32, 0, 1, 1),)
