"""The `trtllm` back end: TensorRT-LLM W8A16 engines, driven through plain `Session` objects.

The imports wait, because choosing a back end reads `release` in a process that has no torch.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from edged.backends.trtllm.release import release_refusal
from edged.engine.manifest import Site
from edged.errors import EdgedError
from edged.jobs import Progress

if TYPE_CHECKING:
    from edged.whisper.backend import Backend


def prepare(site: Site, report: Callable[[Progress], None]) -> None:
    _require_release()
    from edged.backends.trtllm.build import build_engines

    build_engines(site, report)


def load(site: Site, poll: Callable[[], None]) -> "Backend":
    _require_release()
    from edged.backends.trtllm.backend import TrtllmBackend

    return TrtllmBackend(site, poll)


def _require_release() -> None:
    if refusal := release_refusal():
        raise EdgedError(refusal)
