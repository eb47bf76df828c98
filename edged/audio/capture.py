"""The capture child: one source's audio, sent to the supervisor as it happens."""

import time
from contextlib import suppress
from itertools import count

from edged.audio import microphone
from edged.audio.files import read_file
from edged.audio.messages import Audio, CaptureRequest, Finished, InputError, Opened, Unavailable
from edged.channel import Channel, connect_to_parent
from edged.config import SourceSettings, names_a_file
from edged.errors import first_line
from edged.jobs import SAMPLE_RATE

_RETRY_SECONDS = 1


def _record(parent: Channel, source: SourceSettings) -> None:
    for attempt in count():
        try:
            if attempt:
                microphone.rescan()
            for message in microphone.record(source):
                parent.send(message)
        except InputError as error:
            parent.send(Unavailable(error.fault, str(error)))
        time.sleep(_RETRY_SECONDS)


def _play(parent: Channel, request: CaptureRequest) -> None:
    path = request.source.input
    position = 0
    began = None
    for samples in read_file(path, request.source.channel):
        position += len(samples)
        if position <= request.played:
            continue
        if began is None:
            parent.send(Opened(path))
            parent.receive()
            began = time.monotonic() - request.played / SAMPLE_RATE
        due = began + position / SAMPLE_RATE
        time.sleep(max(0, due - time.monotonic()))
        parent.send(Audio(samples, due))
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
