"""Where one model's engine lives: `weights/`, which is portable, and a folder for each back end."""

import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from edged.engine.machine import environment
from edged.engine.manifest import (
    MANIFEST,
    BackendManifest,
    Site,
    UnusableError,
    WeightsManifest,
    hash_of,
    read_manifest,
)

_STAGING = ".staging"


def source_stamp(model: str) -> str:
    """Changes when a local checkpoint does. Empty for a hub model, or a folder that has gone."""
    files = sorted(Path(model).glob("*.safetensors")) if Path(model).is_absolute() else []
    return ";".join(f"{file.stat().st_size}@{file.stat().st_mtime_ns}" for file in files)


class EngineFolder:
    def __init__(self, state_dir: Path, model: str) -> None:
        self.model = model
        name = model
        if "/" in model:
            tag = hashlib.sha256(os.fsencode(model)).hexdigest()[:8]
            name = re.sub(r"[^\w.-]", "_", Path(model).name[:64]) + f"-{tag}"
        self.path = state_dir / "engines" / name
        self.weights = self.path / "weights"

    def read_weights(self) -> WeightsManifest:
        manifest = read_manifest(self.weights, WeightsManifest)
        if source_stamp(self.model) not in ("", manifest.source):
            raise UnusableError("is older than its checkpoint")
        return manifest

    def weights_hash(self) -> str:
        return hash_of(self.weights / MANIFEST)

    def read_backend(self, backend: str) -> BackendManifest:
        manifest = read_manifest(self.path / backend, BackendManifest)
        if manifest.weights != self.weights_hash():
            raise UnusableError("was built from other weights")
        for name, now in environment(backend).items():
            if (then := manifest.environment.get(name)) != now:
                raise UnusableError(f"was built for {name} {then}, and this machine has {now}")
        return manifest

    def site(self, weights: WeightsManifest, part: BackendManifest) -> Site:
        folder = self.path / part.plan.backend
        return Site(self.weights, folder, weights.dimensions, part.plan, part.kernels)

    @contextmanager
    def building(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Excludes every other build in this state folder: two at once would not fit in memory."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = os.open(self.path.parent, os.O_RDONLY)
        try:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)

    @contextmanager
    def staging(self, part: str) -> Iterator[Path]:
        """An empty folder that becomes `part` if the block succeeds. Use it within `building`."""
        staging = self.path.parent / _STAGING
        shutil.rmtree(staging, ignore_errors=True)  # Left by a build that was killed.
        new = staging / "new"
        new.mkdir(parents=True)
        try:
            yield new
            for path in new.rglob("*"):
                flush(path)
            self.path.mkdir(exist_ok=True)
            if (self.path / part).exists():
                (self.path / part).rename(staging / "old")
            new.rename(self.path / part)
            flush(self.path)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def flush(path: Path) -> None:
    """Robots lose power without warning."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
