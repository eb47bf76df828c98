"""`edged transcribe`: files and pipes."""

import sys
import time
from enum import Enum
from typing import Annotated

import msgspec
import typer

from edged import client
from edged.cli import options
from edged.cli.connection import address
from edged.config import Settings, load_settings
from edged.errors import EdgedError
from edged.protocol import Transcribe


class Format(str, Enum):
    text = "text"
    json = "json"
    srt = "srt"
    vtt = "vtt"


def transcribe(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Audio or video files; - is standard input."),
    ],
    form: Annotated[Format, typer.Option("--format", help="How to write the words.")] = Format.text,
    json: options.Json = False,
    config: options.Config = None,
    model: options.Model = None,
    backend: options.Backend = None,
    language: options.Language = None,
    translate: Annotated[
        bool | None, typer.Option("--translate/--no-translate", help="Write it in English.")
    ] = None,
    word_times: Annotated[
        bool | None, typer.Option("--word-times/--no-word-times", help="Time each word.")
    ] = None,
    connect: options.Connect = None,
    server_key: options.ServerKey = None,
    key_file: options.KeyFile = None,
) -> None:
    """Transcribe files, through the running daemon if there is one."""
    import asyncio

    from edged.cli.logs import start_logging
    from edged.cli.recordings import transcribe_files
    from edged.client.engine import shared_engine
    from edged.daemon.private import private_engine

    start_logging()
    settings = load_settings(
        config,
        model=model,
        backend=backend,
        language=language,
        translate=translate,
        word_times=word_times,
    )
    form = Format.json if json else form
    if form in (Format.srt, Format.vtt) and len(files) > 1:
        raise EdgedError("Subtitles are for one recording. Give one file at a time.")
    if files.count("-") > 1:
        raise EdgedError("Standard input can be read only once. Give - once.")
    # What neither a flag nor a setting asks for is left to the daemon.
    request = Transcribe(
        languages=settings.languages() or (() if language else None),
        translate=settings.translate or translate,
        word_times=settings.word_times or word_times,
    )

    daemon = address(config, connect, server_key, key_file)
    if isinstance(daemon, client.Local) and not daemon.find("control"):
        # The engine would refuse to start for a microphone's options, which do not apply here.
        engine = private_engine(msgspec.structs.replace(settings, sources={}))
    else:
        _check_engine(daemon, settings, bool(model), bool(backend))
        engine = shared_engine(daemon)
    is_well = asyncio.run(transcribe_files(files, settings, request, engine, form.value))
    raise typer.Exit(0 if is_well else 1)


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
