"""The steps of a build that need torch. Each runs in a process of its own: see `isolation`."""

import difflib
import re
import time
from collections.abc import Callable
from pathlib import Path

from edged.backends.loading import backend_module, load_transcriber
from edged.build.calibrate import calibrate
from edged.build.checkpoint import Checkpoint
from edged.build.convert import convert
from edged.engine.manifest import Site
from edged.errors import EdgedError
from edged.jobs import Job, Progress
from edged.samples import CHECK, CHECK_TEXT, read_sample
from edged.whisper.dimensions import Dimensions

# The smallest models may miss a word. A wrong kernel or a damaged weight misses most.
_LEAST_SIMILARITY = 0.8


def make_weights(report: Callable[[Progress], None], model: str, folder: Path) -> Dimensions:
    checkpoint = Checkpoint(model, report)
    convert(checkpoint, folder, report)
    calibrate(folder, checkpoint.dimensions(), report)
    return checkpoint.dimensions()


def prepare_backend(report: Callable[[Progress], None], site: Site) -> None:
    backend_module(site.plan.backend).prepare(site, report)


def check_backend(report: Callable[[Progress], None], site: Site) -> float:
    """Transcribes the bundled sample. Returns the seconds that took."""
    report(Progress(f"Checking the {site.plan.backend} engine"))
    transcriber = load_transcriber(site)
    job = Job(read_sample(CHECK), languages=("en",), partial=True)
    for _ in ("cold", "warm"):
        started = time.perf_counter()
        (transcript,) = transcriber.transcribe([job])
        seconds = time.perf_counter() - started
        heard, said = (re.findall(r"\w+", text.lower()) for text in (transcript.text, CHECK_TEXT))
        if difflib.SequenceMatcher(None, heard, said).ratio() < _LEAST_SIMILARITY:
            raise EdgedError(
                f"The engine failed its check, hearing {transcript.text[:80]!r} for "
                f"{CHECK_TEXT!r}; choose a checkpoint that can transcribe English."
            )
    return seconds
