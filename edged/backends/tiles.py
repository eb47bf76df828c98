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
    """Words of weight a step. For attention: how many programs share the keys."""
    warps: int
    stages: int


AUDIO_PRODUCT = (
    Tile(64, 128, 64, 4, 3),
    Tile(64, 128, 64, 4, 2),
    Tile(64, 256, 32, 4, 3),
    Tile(128, 128, 32, 4, 3),
    Tile(64, 64, 64, 4, 4),
    Tile(32, 128, 64, 4, 3),
)
TOKEN_PRODUCT = (
    Tile(8, 64, 64, 4, 4),
    Tile(8, 128, 64, 4, 4),
    Tile(8, 32, 64, 2, 4),
    Tile(8, 32, 128, 2, 4),
    Tile(8, 64, 128, 4, 4),
    Tile(8, 16, 128, 1, 6),
)
DRAFT_PRODUCT = (
    Tile(32, 128, 64, 4, 3),
    Tile(32, 64, 128, 4, 3),
    Tile(16, 64, 64, 4, 4),
    Tile(16, 32, 128, 2, 4),
)
CONVOLUTION = (Tile(64, 64, 64, 4, 3), Tile(128, 128, 32, 4, 3))
AUDIO_ATTENTION = (Tile(64, 64, 1, 2, 3), Tile(128, 64, 1, 4, 3), Tile(64, 128, 1, 4, 3))
CROSS_ATTENTION = (
    Tile(16, 64, 1, 1, 4),
    Tile(16, 64, 2, 1, 3),
    Tile(16, 128, 6, 4, 2),
    Tile(16, 128, 12, 4, 1),
    Tile(32, 64, 2, 2, 3),
)
SELF_ATTENTION = (Tile(16, 64, 1, 2, 2),)
