"""`edged transcribe`: files."""

import sys
import time
from enum import Enum
from typing import Annotated

import msgspec
import typer

from edged import client
from edged.cli import options
from edged.cli.connection import address
from edged.cli.text import print_error
from edged.config import Settings, load_settings
from edged.errors import EdgedError

# A piece becomes one cue, and this is about what a reader can take in at once.
_LONGEST_CUE_SECONDS = 10


class Format(str, Enum):
    text = "text"
    json = "json"
    srt = "srt"
    vtt = "vtt"


def transcribe(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Audio or video files.")],
    form: Annotated[Format, typer.Option("--format", help="How to write the words.")] = Format.text,
    json: options.Json = False,
    config: options.Config = None,
    model: options.Model = None,
    backend: options.Backend = None,
    language: options.Language = None,
    connect: options.Connect = None,
    server_key: options.ServerKey = None,
    key_file: options.KeyFile = None,
) -> None:
    """Transcribe files, through the running daemon if there is one."""
    import asyncio

    from edged.cli.formats import VTT_HEADER, render
    from edged.cli.logs import start_logging
    from edged.offline.engines import private_engine, shared_engine
    from edged.offline.pipeline import transcribe_files

    start_logging()
    settings = load_settings(config, model=model, backend=backend, language=language)
    form = Format.json if json else form
    if form in (Format.srt, Format.vtt):
        if len(files) > 1:
            raise EdgedError("Subtitles are for one recording. Give one file at a time.")
        longest = min(settings.max_utterance_seconds, _LONGEST_CUE_SECONDS)
        settings = msgspec.structs.replace(settings, max_utterance_seconds=longest)

    daemon = address(config, connect, server_key, key_file)
    if isinstance(daemon, client.Local) and not daemon.find("control"):
        engine = private_engine(settings)
    else:
        _check_engine(daemon, settings, bool(model), bool(backend))
        engine = shared_engine(daemon, settings.languages() or (() if language else None))

    errors = []

    def report(error: EdgedError) -> None:
        errors.append(error)
        print_error(error)

    def write(final: client.Final) -> None:
        print(render(final, form.value, with_source=len(files) > 1), flush=True)

    if form is Format.vtt:
        print(VTT_HEADER)
    asyncio.run(transcribe_files(files, settings, engine, write, report))
    raise typer.Exit(1 if errors else 0)


def _check_engine(
    daemon: client.Address, settings: Settings, needs_model: bool, needs_backend: bool
) -> None:
    """A flag must not be ignored, and a second copy of a model can run a board out of memory."""
    from edged.engine.recipes import known_models

    engine = client.status(daemon).engine
    if engine.model is None:
        print("Waiting for the daemon's engine to start.", file=sys.stderr)
    while engine.model is None:
        time.sleep(0.25)
        engine = client.status(daemon).engine
    known = known_models().get(engine.model)
    names = (engine.model, known.hub_id if known else None)
    if (needs_model and settings.model not in names) or (
        needs_backend and settings.backend not in ("auto", engine.backend)
    ):
        raise EdgedError(
            f"The running daemon serves {engine.model} on {engine.backend}. "
            "Leave out --model and --backend, or stop the daemon."
        )
