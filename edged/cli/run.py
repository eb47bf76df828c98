"""`edged run`: the daemon."""

from typing import Annotated

import msgspec
import typer

from edged.cli import options
from edged.config import DEFAULT_SOURCE, SOURCE_NAME, load_settings
from edged.errors import EdgedError

Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        metavar="[NAME=]DEVICE_OR_FILE",
        help="Part of a microphone's name, or a file to play in real time. Repeatable.",
    ),
]
Channel = Annotated[
    int | None,
    typer.Option("--channel", metavar="N", min=0, max=63, help="Hear only this channel, from 0."),
]
Wait = Annotated[
    bool | None,
    typer.Option("--wait/--no-wait", help="Wait for a missing microphone, or fail at once."),
]


def run(
    config: options.Config = None,
    inputs: Inputs = None,
    channel: Channel = None,
    wait: Wait = None,
    model: options.Model = None,
    backend: options.Backend = None,
    language: options.Language = None,
    memory_mib: options.MemoryMib = None,
) -> None:
    """Listen, transcribe and publish. Builds the engine first if it must."""
    import asyncio

    from edged.cli.logs import start_logging
    from edged.daemon.service import journal_handler
    from edged.daemon.supervisor import serve

    settings = load_settings(
        config,
        sources=_sources(inputs) if inputs else None,
        wait_for_microphone=wait,
        model=model,
        backend=backend,
        language=language,
        memory_mib=memory_mib,
    )
    if channel is not None:
        replace = msgspec.structs.replace
        sources = {name: replace(each, channel=channel) for name, each in settings.sources.items()}
        settings = replace(settings, sources=sources)
    start_logging(journal_handler())
    asyncio.run(serve(settings))


def _sources(inputs: list[str]) -> dict[str, dict[str, str]]:
    sources = {}
    for text in inputs:
        name, separator, device = text.partition("=")
        # ALSA's own names, such as sysdefault:CARD=Mic, hold an equals sign too.
        if not (separator and SOURCE_NAME.fullmatch(name)):
            name, device = DEFAULT_SOURCE, text
        if name in sources:
            raise EdgedError(f"Two inputs are named {name!r}. Name each, as --input NAME=DEVICE.")
        sources[name] = {"input": device}
    return sources
