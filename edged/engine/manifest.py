"""What each part of an engine says about itself, and whether that is still true."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from edged.engine.plan import Plan
from edged.whisper.dimensions import Dimensions

WEIGHTS_FORMAT = 4
"""Raise this when the portable part changes. It is then rebuilt from the checkpoint."""
BACKEND_FORMAT = 2
"""Raise this when what a back end prepares changes. That is then rebuilt offline."""

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class WeightsManifest:
    format: int
    model: str
    source: str
    """For a local checkpoint, a stamp that changes with its files; otherwise empty."""
    dimensions: Dimensions
    hashes: dict[str, str]


@dataclass(frozen=True)
class BackendManifest:
    format: int
    weights: str
    """The hash of the portable part's manifest."""
    environment: dict[str, str]
    """The GPU and the library versions that it was built with."""
    plan: Plan
    kernels: str
    check_seconds: float
    """How long the bundled sample took."""
    hashes: dict[str, str]


@dataclass(frozen=True)
class Site:
    """Everything that one back end's part of an engine is made from, or loaded from."""

    weights: Path
    """The portable part."""
    folder: Path
    """The back end's own part."""
    dimensions: Dimensions
    plan: Plan
    kernels: str


class UnusableError(Exception):
    """Why a part must be built again, as the end of "The engine ..."."""


_Manifest = TypeVar("_Manifest", WeightsManifest, BackendManifest)


def hash_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def hash_folder(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): hash_of(path) for path in files if path.name != MANIFEST}


def write_manifest(folder: Path, manifest: WeightsManifest | BackendManifest) -> None:
    (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))


def read_manifest(folder: Path, shape: type[_Manifest]) -> _Manifest:
    """Raises `UnusableError` unless the part has this release's format and its files are whole."""
    try:
        manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=shape)
    except FileNotFoundError:
        raise UnusableError("is not built yet") from None
    except msgspec.DecodeError:
        raise UnusableError("has a damaged manifest, or one from another release") from None
    if manifest.format != (WEIGHTS_FORMAT if shape is WeightsManifest else BACKEND_FORMAT):
        raise UnusableError("was built by another release of edged")
    if differing := hash_folder(folder).items() ^ manifest.hashes.items():
        raise UnusableError(f"is corrupt ({min(differing)[0]} fails its hash)")
    return manifest
