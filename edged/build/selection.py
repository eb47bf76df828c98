"""Decides what to build: which model, for which back ends, within what budget."""

from dataclasses import dataclass, replace

from edged.backends.trtllm.release import release_refusal
from edged.engine import machine
from edged.engine.plan import Plan, best_plan
from edged.engine.recipes import backend_recipes, known_models, modules
from edged.errors import EdgedError
from edged.jobs import EngineRequest
from edged.whisper.dimensions import Dimensions

GPU_MODEL = "turbo"
CPU_MODEL = "base"
# Assumed for a board that we cannot ask: JetPack without a desktop.
_SYSTEM_MIB = 900


@dataclass(frozen=True)
class Selection:
    model: str
    backends: tuple[str, ...]
    """Those that may serve. The first is the quickest to build."""
    budget_mib: int
    budget_is_chosen: bool
    free_mib: int
    """What a build may use: it is brief, so it may take the reserve too."""
    note: str

    def plan(self, backend: str, dimensions: Dimensions) -> Plan:
        plan = best_plan(backend, dimensions, self.budget_mib)
        return replace(plan, chosen_budget_mib=self.budget_mib) if self.budget_is_chosen else plan

    def refusal(self, plan: Plan) -> str | None:
        """Why `plan` cannot be had, if it cannot."""
        for task, needed, allowed in self._demands(plan):
            if needed > allowed:
                largest = self._largest_model(plan.backend)
                remedy = f"the largest model that fits is {largest}" if largest else "no model fits"
                return (
                    f"{task} {self.model} on {plan.backend} needs {needed} MiB, {needed - allowed} "
                    f"more than the {allowed} there are; {remedy}. "
                    "Free some memory, or change memory_mib or reserve_mib."
                )
        return None

    def _demands(self, plan: Plan) -> list[tuple[str, int, int]]:
        return [
            ("Serving", plan.total_mib, self.budget_mib),
            ("Building", plan.build_mib, self.free_mib),
        ]

    def _largest_model(self, backend: str) -> str | None:
        for name, model in known_models().items():
            demands = self._demands(self.plan(backend, model.dimensions))
            if all(needed <= allowed for _, needed, allowed in demands):
                return name
        return None


def select(request: EngineRequest, module: str | None = None) -> Selection:
    """With `module`, for that board instead of this machine."""
    if module is None:
        backends, free_mib = _usable_backends(request.backend), machine.available_mib()
    elif module in modules():
        backends = ("cuda",) if request.backend == "auto" else (request.backend,)
        free_mib = modules()[module].memory_mib - _SYSTEM_MIB
    else:
        raise EdgedError(f"There is no module {module!r}; choose from {', '.join(modules())}.")
    on_gpu = backend_recipes()[backends[0]].gpu
    note = ""
    if request.model is None and not on_gpu:
        cause = "No NVIDIA GPU was found" if request.backend == "auto" else "The back end is cpu"
        note = f"{cause}, so the model is {CPU_MODEL}, which keeps up on a CPU."
    model = request.model or (GPU_MODEL if on_gpu else CPU_MODEL)
    short_names = {known.hub_id: name for name, known in known_models().items()}
    model = short_names.get(model, model)
    if "/" not in model and model not in known_models():
        raise EdgedError(
            f"There is no model {model!r}; choose from {', '.join(known_models())}, "
            "or give a hub id or a folder."
        )
    chosen = request.memory_mib
    budget_mib = max(0, free_mib - request.reserve_mib) if chosen is None else chosen
    return Selection(model, backends, budget_mib, chosen is not None, free_mib, note)


def _usable_backends(wanted: str) -> tuple[str, ...]:
    if wanted == "cpu":
        return ("cpu",)
    if wanted == "trtllm" and (refusal := release_refusal()):
        raise EdgedError(refusal)
    if machine.find_gpu():
        if wanted != "auto":
            return (wanted,)
        return ("cuda",) if release_refusal() else ("cuda", "trtllm")
    if machine.is_jetson():
        raise EdgedError(
            "This Jetson's GPU cannot be opened; put this user in the video and render groups, "
            "and run `edged doctor`."
        )
    if wanted != "auto":
        raise EdgedError(f"The {wanted} back end needs an NVIDIA GPU; pass --backend cpu.")
    return ("cpu",)
