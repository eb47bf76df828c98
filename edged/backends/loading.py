"""From an engine on disk to a `Transcriber`."""

import ctypes
import gc
import importlib
from collections.abc import Callable
from typing import Protocol, cast

from edged.engine.manifest import Site
from edged.jobs import Progress
from edged.whisper.backend import Backend
from edged.whisper.lexicon import Lexicon
from edged.whisper.transcriber import Transcriber


class BackendModule(Protocol):
    def prepare(self, site: Site, report: Callable[[Progress], None]) -> None:
        """Fill `site.folder`, without the network. The folder is renamed afterwards."""

    def load(self, site: Site, poll: Callable[[], None]) -> Backend:
        """`poll` is for calling during long work; it raises if that work is no longer wanted."""


def backend_module(name: str) -> BackendModule:
    return cast(BackendModule, importlib.import_module(f"edged.backends.{name}"))


def load_transcriber(
    site: Site, poll: Callable[[], None] = lambda: None, full_window: bool = False
) -> Transcriber:
    backend = backend_module(site.plan.backend).load(site, poll)
    transcriber = Transcriber(backend, Lexicon(site.weights), poll, full_window)
    # Loading leaves freed memory in glibc's heap, which the rest of the board could use.
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return transcriber
