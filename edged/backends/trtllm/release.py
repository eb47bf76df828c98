"""Whether the installed TensorRT-LLM can be used. It is not imported: that is slow and may fail."""

from importlib.util import find_spec
from pathlib import Path

from edged.backends.trtllm.recipe import Release, recipe
from edged.engine import machine

PACKAGE = "tensorrt_llm"


def release_refusal() -> str | None:
    """Why this machine cannot have the `trtllm` back end, if its library is the reason."""
    release, gpu = recipe().release, machine.find_gpu()
    instead = f"pass --backend {'cuda' if gpu or machine.is_jetson() else 'cpu'}"
    needed = f"the trtllm back end needs {release.name}, on JetPack 6.1 or 6.2"
    version = machine.installed_version(PACKAGE)
    if version is None:
        return f"TensorRT-LLM is not installed, and {needed}; install that, or {instead}."
    if version.partition("+")[0] != release.version:
        return f"TensorRT-LLM {version} is installed, but {needed}; {instead}."
    if not _has_marker(release):
        return f"Plain TensorRT-LLM {version} has no kernels for Orin, and {needed}; {instead}."
    if gpu and gpu.architecture not in release.architectures:
        return (
            f"The trtllm back end is for {', '.join(release.architectures)}, "
            f"and this GPU is {gpu.architecture}; {instead}."
        )
    return None


def _has_marker(release: Release) -> bool:
    spec = find_spec(PACKAGE)
    if spec is None or spec.origin is None:
        return False
    path = Path(spec.origin).with_name(release.marker_file)
    return path.is_file() and release.marker.encode() in path.read_bytes()
