"""edged's engine in this process, with the user's settings."""

from dataclasses import replace

from edged.backends.loading import load_transcriber
from edged.build.builder import Builder
from edged.build.selection import select
from edged.config import load_settings
from edged.whisper.transcriber import Transcriber


def load_engine(model: str) -> Transcriber:
    request = replace(load_settings().engine_request(), model=model)
    site = Builder(request.state_dir, select(request), lambda _: None).fastest()
    return load_transcriber(site, full_window=request.full_window)
