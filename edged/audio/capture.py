"""The capture child: one source's audio, sent to the supervisor as it happens."""

import time
from contextlib import suppress
from itertools import count, islice

import numpy as np

from edged.audio import microphone
from edged.audio.files import read_file
from edged.audio.messages import (
    FRAME,
    Audio,
    CaptureRequest,
    Finished,
    InputError,
    Opened,
    Pace,
    Unavailable,
)
from edged.channel import Channel, connect_to_parent
from edged.config import SourceSettings, names_a_file
from edged.errors import first_line
from edged.jobs import SAMPLE_RATE

_RETRY_SECONDS = 1


class _Pacer:
    def __init__(self, parent: Channel) -> None:
        self._parent = parent
        self._pace = Pace(1)

    def wait(self) -> None:
        self._pace = self._parent.receive()

    def frames(self) -> int:
        while self._parent.has_message():
            self.wait()
        return self._pace.frames


def _record(parent: Channel, source: SourceSettings) -> None:
    pacer = _Pacer(parent)
    for attempt in count():
        try:
            if attempt:
                microphone.rescan()
            for message in microphone.record(source, pacer.frames):
                parent.send(message)
        except InputError as error:
            parent.send(Unavailable(error.fault, str(error)))
        time.sleep(_RETRY_SECONDS)


def _play(parent: Channel, request: CaptureRequest) -> None:
    path, pacer = request.source.input, _Pacer(parent)
    frames = islice(read_file(path, request.source.channel), -(-request.played // FRAME), None)
    # A file that is not audio must fail before it is reported open.
    block = list(islice(frames, 1))
    parent.send(Opened(path))
    pacer.wait()
    due = time.monotonic()
    while block:
        samples = np.concatenate(block)
        due += len(samples) / SAMPLE_RATE
        time.sleep(max(0, due - time.monotonic()))
        parent.send(Audio(samples, due))
        block = list(islice(frames, pacer.frames()))
    parent.send(Finished())


def main() -> None:
    parent = connect_to_parent()
    with suppress(EOFError, ConnectionError):
        request: CaptureRequest = parent.receive()
        try:
            if names_a_file(request.source.input):
                _play(parent, request)
            else:
                _record(parent, request.source)
        except InputError as error:
            parent.send(Unavailable(error.fault, str(error)))
        except Exception as error:  # Our standard error is closed, since PortAudio can flood it.
            parent.send(Unavailable("failed", f"Capture failed: {first_line(error)}."))


if __name__ == "__main__":
    main()
