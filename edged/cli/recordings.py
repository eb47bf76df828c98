"""What `edged transcribe` does with its files, once it knows its engine."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from edged.audio.files import read_file, read_stream
from edged.audio.resample import Blocks
from edged.cli.formats import Writer
from edged.cli.progress import Bar
from edged.cli.text import print_error
from edged.client import RefusedError
from edged.clips.pipeline import Cut, Engine, cut, transcribe_cuts
from edged.clips.reading import Reader
from edged.config import Settings
from edged.errors import EdgedError
from edged.jobs import SAMPLE_RATE
from edged.protocol import Error, Transcribe
from edged.speech.pieces import Cutter

# Times that are shared out by characters drift further in a longer piece.
_LONGEST_UNTIMED_SECONDS = 10


async def transcribe_files(
    paths: Sequence[str],
    settings: Settings,
    request: Transcribe,
    opening: AbstractAsyncContextManager[Engine],
    form: str,
) -> bool:
    """Whether all went well. A file or a piece that fails is reported, and the rest go on."""
    writer = Writer(form, with_source=len(paths) > 1)
    bar = Bar([path for path in paths if not _is_pipe(path)])
    readers = ((path, _reader(path)) for path in paths)
    is_well = True

    def report(error: object) -> None:
        nonlocal is_well
        is_well = False
        with bar.hidden():
            print_error(error)

    # Before the engine, which may have to be built: a bad file is refused at once.
    for first in readers:
        try:
            await first[1].begun()
            break
        except EdgedError as error:
            report(error)
    else:
        return False

    async def cuts() -> AsyncIterator[Cut]:
        for path, reader in chain([first], readers):
            try:
                async with aclosing(reader):
                    async for part in cut(path, reader, Cutter(settings)):
                        yield part
            except EdgedError as error:
                report(error)

    async with opening as engine:
        if form in ("srt", "vtt") and request.word_times is None:
            request = replace(request, word_times=engine.can_time_words)
        if form in ("srt", "vtt") and not request.word_times:
            longest = min(settings.max_utterance_seconds, _LONGEST_UNTIMED_SECONDS)
            settings = replace(settings, max_utterance_seconds=longest)
        print(writer.header, end="", flush=True)
        with bar.shown():
            async with aclosing(transcribe_cuts(cuts(), engine, request)) as results:
                async for result in results:
                    if not isinstance(result, Error):
                        bar.reach(result)
                        with bar.hidden():
                            print(writer.render(result), end="", flush=True)
                    elif result.code == "engine":
                        report(result.message)
                    else:
                        raise RefusedError(result)
    return is_well


def _is_pipe(path: str) -> bool:
    with suppress(OSError):
        return path == "-" or Path(path).is_fifo()
    return False


def _reader(path: str) -> Reader:
    if _is_pipe(path):
        return Reader(_read_pipe(path), may_be_live=True)
    return Reader(read_file(path, frame_size=SAMPLE_RATE))


def _read_pipe(path: str) -> Blocks:
    source, name = (0, "Standard input") if path == "-" else (path, path)
    try:
        # Unbuffered: Python aborts at exit if a thread is blocked in a buffered read.
        with open(source, "rb", buffering=0, closefd=path != "-") as pipe:
            if pipe.isatty():
                raise EdgedError(f"{name} is a terminal. Pipe audio into it, or name a file.")
            yield from read_stream(pipe, name)
    except OSError as error:
        raise EdgedError(f"{name} cannot be read: {error.strerror}. Name a file.") from None
