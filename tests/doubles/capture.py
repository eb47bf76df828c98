"""A microphone that delivers, as fast as it can, the float32 written to DOUBLE_DIR/<input>."""

import os
import select
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from edged.audio.messages import FRAME, Audio, Opened
from edged.channel import connect_to_parent

FRAME_BYTES = 4 * FRAME


def main():
    parent = connect_to_parent()
    name = parent.receive().source.input
    pipe = os.open(Path(os.environ["DOUBLE_DIR"], name), os.O_RDWR)
    parent.send(Opened(name))
    while True:
        while parent.has_message():
            parent.receive()
        # With nothing to say it still sends the odd frame, so as not to be taken for hung.
        has_audio = select.select([pipe], [], [], 0.5)[0]
        data = os.read(pipe, FRAME_BYTES) if has_audio else bytes(FRAME_BYTES)
        parent.send(Audio(np.frombuffer(data, np.float32), time.monotonic()))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        main()
