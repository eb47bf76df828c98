"""From an engine on disk to a `Transcriber`."""

import ctypes
import gc
import importlib
from collections.abc import Callable
from typing import cast

from edged.backends.interface import BackendModule
from edged.engine.manifest import Site
from edged.whisper.lexicon import Lexicon
from edged.whisper.transcriber import Transcriber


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
