"""Brings an engine up to date. Needs no torch itself: the heavy steps run in other processes."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from edged.build.isolation import run_step
from edged.build.selection import Selection
from edged.engine import machine
from edged.engine.manifest import (
    BACKEND_FORMAT,
    WEIGHTS_FORMAT,
    BackendManifest,
    Site,
    UnusableError,
    WeightsManifest,
    hash_folder,
    write_manifest,
)
from edged.engine.plan import Plan
from edged.engine.recipes import backend_recipes, known_models
from edged.engine.store import EngineFolder, source_stamp
from edged.errors import EdgedError
from edged.jobs import Progress
from edged.whisper.dimensions import Dimensions


class Builder:
    def __init__(
        self, state_dir: Path, selection: Selection, report: Callable[[Progress], None]
    ) -> None:
        _configure_libraries(state_dir)
        self._engine = EngineFolder(state_dir, selection.model)
        self._selection = selection
        self._report = report
        self._weights: WeightsManifest | None = None

    def dimensions(self) -> Dimensions:
        """Downloads at most the model's config.json."""
        if known := known_models().get(self._engine.model):
            return known.dimensions
        with suppress(UnusableError):
            return self._read_weights().dimensions
        from edged.build.checkpoint import Checkpoint

        return Checkpoint(self._engine.model, self._report).dimensions()

    def fastest(self) -> Site:
        """The fastest engine that is built, sound and within the budget. Builds one if none is."""
        parts = []
        for backend in self._selection.backends:
            with suppress(UnusableError):
                parts.append(self._read_servable(backend))
        part = min(parts, key=lambda part: part.check_seconds) if parts else None
        part = part or self.build(self._selection.backends[0])
        return self._engine.site(self._read_weights(), part)

    def build(self, backend: str) -> BackendManifest:
        """Does only what is missing, stale or damaged."""
        plan = self._selection.plan(backend, self.dimensions())
        if refusal := self._selection.refusal(plan):
            raise EdgedError(refusal)
        with self._engine.building(lambda: self._report(Progress("Waiting for another build"))):
            try:
                self._read_weights()
            except UnusableError as reason:
                self._report(Progress(f"The engine for {self._engine.model} {reason}"))
                return self._build_whole(plan)
            try:
                return self._read_as_planned(plan)
            except UnusableError as reason:
                self._report(Progress(f"The {backend} engine {reason}"))
                return self._build_backend(plan)

    def _read_weights(self) -> WeightsManifest:
        self._weights = self._weights or self._engine.read_weights()
        return self._weights

    def _read_as_planned(self, plan: Plan) -> BackendManifest:
        part = self._engine.read_backend(plan.backend)
        if part.plan != plan:
            raise UnusableError("was sized for another budget")
        if part.kernels != backend_recipes()[plan.backend].kernels[0]:
            raise UnusableError(f"has only {part.kernels} kernels")
        return part

    def _read_servable(self, backend: str) -> BackendManifest:
        """A budget given to `edged build` holds until another is given, or it no longer fits."""
        dimensions = self._read_weights().dimensions
        part = self._engine.read_backend(backend)
        wanted = self._selection.plan(backend, dimensions)
        if part.plan.total_mib > self._selection.budget_mib:
            raise UnusableError("no longer fits")
        kept = part.plan.chosen_budget_mib is not None and not self._selection.budget_is_chosen
        if kept or _same_size(part.plan, wanted) or self._selection.refusal(wanted):
            return part
        raise UnusableError("was sized for another budget")

    def _build_whole(self, plan: Plan) -> BackendManifest:
        self._build_weights()
        try:
            return self._build_backend(plan)
        except BaseException:
            # Weights that nothing has checked are half an engine.
            shutil.rmtree(self._engine.path)
            self._weights = None
            raise

    def _build_weights(self) -> None:
        model = self._engine.model
        with self._engine.staging("weights") as folder:
            stamp = source_stamp(model)
            dimensions = run_step("make_weights", self._report, model, folder)
            weights = WeightsManifest(WEIGHTS_FORMAT, model, stamp, dimensions, hash_folder(folder))
            write_manifest(folder, weights)
        self._weights = weights

    def _build_backend(self, plan: Plan) -> BackendManifest:
        *preferred, last = backend_recipes()[plan.backend].kernels
        for kernels in preferred:
            try:
                return self._build_with(plan, kernels)
            except EdgedError as error:
                self._report(Progress(f"The {kernels} kernels are set aside. {error}"))
        return self._build_with(plan, last)

    def _build_with(self, plan: Plan, kernels: str) -> BackendManifest:
        with self._engine.staging(plan.backend) as folder:
            site = Site(
                self._engine.weights, folder, self._read_weights().dimensions, plan, kernels
            )
            run_step("prepare_backend", self._report, site)
            seconds = run_step("check_backend", self._report, site)
            part = BackendManifest(
                format=BACKEND_FORMAT,
                weights=self._engine.weights_hash(),
                environment=machine.environment(plan.backend),
                plan=plan,
                kernels=kernels,
                check_seconds=seconds,
                hashes=hash_folder(folder),
            )
            write_manifest(folder, part)
        return part


def _configure_libraries(state_dir: Path) -> None:
    """For this process and its children. It takes effect only before torch is imported."""
    # Triton compiles into a cache, and a service has no home to keep one in.
    os.environ.setdefault("TRITON_CACHE_DIR", str(state_dir / "triton"))
    # By default an OpenMP thread spins for milliseconds while it waits for the others. On a
    # machine that is busy with other programs, that makes each token tens of times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def _same_size(first: Plan, second: Plan) -> bool:
    return (first.batch, first.buckets) == (second.batch, second.buckets)
