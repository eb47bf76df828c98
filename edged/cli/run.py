"""`edged run`: the daemon."""

from typing import Annotated

import msgspec
import typer

from edged.cli import options
from edged.config import DEFAULT_SOURCE, SOURCE_NAME, load_settings, split_lists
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
NoInput = Annotated[
    bool, typer.Option("--no-input", help="Use no microphone: serve only clients' audio.")
]
Translate = Annotated[
    bool | None, typer.Option("--translate/--no-translate", help="Translate into English.")
]
WordTimes = Annotated[
    bool | None,
    typer.Option("--word-times/--no-word-times", help="Give each word's time in finals."),
]
Vocabulary = Annotated[
    list[str] | None,
    typer.Option(
        "--vocabulary", metavar="TERMS", help="Names to favour. Comma-separated, repeatable."
    ),
]
Wyoming = Annotated[
    str | None,
    typer.Option("--wyoming", metavar="tcp://HOST:PORT", help="Serve Home Assistant here."),
]
WyomingAllow = Annotated[
    list[str] | None,
    typer.Option(
        "--wyoming-allow",
        metavar="ADDRESS",
        help="An address or network that may use --wyoming. Repeatable.",
    ),
]
Metrics = Annotated[
    str | None,
    typer.Option("--metrics", metavar="HOST:PORT", help="Serve Prometheus metrics here."),
]


def run(
    config: options.Config = None,
    inputs: Inputs = None,
    no_input: NoInput = False,
    channel: Channel = None,
    wait: Wait = None,
    model: options.Model = None,
    backend: options.Backend = None,
    language: options.Language = None,
    translate: Translate = None,
    word_times: WordTimes = None,
    vocabulary: Vocabulary = None,
    memory_mib: options.MemoryMib = None,
    wyoming: Wyoming = None,
    wyoming_allow: WyomingAllow = None,
    metrics: Metrics = None,
) -> None:
    """Listen, transcribe and publish. Builds the engine first if it must."""
    import asyncio

    from edged.cli.logs import start_logging
    from edged.daemon.service import journal_handler
    from edged.daemon.supervisor import serve

    if inputs and no_input:
        raise EdgedError("--input and --no-input contradict each other. Give one.")
    settings = load_settings(
        config,
        sources=_sources(inputs or []) if inputs or no_input else None,
        wait_for_microphone=wait,
        model=model,
        backend=backend,
        language=language,
        translate=translate,
        word_times=word_times,
        vocabulary=split_lists(vocabulary) if vocabulary else None,
        memory_mib=memory_mib,
        wyoming=wyoming,
        wyoming_allow=split_lists(wyoming_allow) if wyoming_allow else None,
        metrics=metrics,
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
