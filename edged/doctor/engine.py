"""Checks that the configured engine fits in memory, and is built, whole and current."""

from edged.build.builder import Builder
from edged.build.selection import select
from edged.doctor.findings import Finding
from edged.engine.manifest import UnusableError
from edged.engine.recipes import backend_recipes
from edged.engine.store import EngineFolder
from edged.jobs import EngineRequest
from edged.protocol import EngineStatus


def check_memory(request: EngineRequest) -> Finding:
    selection = select(request)
    dimensions = Builder(request.state_dir, selection, lambda _: None).dimensions()
    plan = selection.plan(selection.backends[0], dimensions)
    if refusal := selection.refusal(plan):
        return Finding("failed", refusal)
    return Finding("ok", f"{selection.model} needs {plan.total_mib} of {selection.budget_mib} MiB")


def check_engine(request: EngineRequest) -> Finding:
    selection = select(request)
    folder = EngineFolder(request.state_dir, selection.model)
    parts, faults = [], []
    try:
        folder.read_weights()
    except UnusableError as reason:
        faults.append(reason)
    for backend in () if faults else selection.backends:
        try:
            parts.append(folder.read_backend(backend))
        except UnusableError as reason:
            faults.append(reason)
    if not parts:
        return Finding("failed", f"{folder.path} {faults[0]}. Run `edged build`.")
    part = min(parts, key=lambda part: part.check_seconds)
    return _sound_engine(selection.model, part.plan.backend, part.kernels)


def check_served_engine(engine: EngineStatus) -> Finding:
    if engine.state == "ready" and engine.model and engine.backend and engine.kernels:
        return _sound_engine(engine.model, engine.backend, engine.kernels)
    if engine.state == "starting":
        return Finding("warning", f"It is not ready yet: {engine.detail}. Wait, and ask again.")
    return Finding("failed", engine.detail)


def _sound_engine(model: str, backend: str, kernels: str) -> Finding:
    detail = f"{model} on {backend}, with {kernels} kernels"
    if kernels != (best := backend_recipes()[backend].kernels[0]):
        return Finding("warning", f"{detail}, which are slower. Mend {best}; run `edged build`.")
    return Finding("ok", detail)
