"""A microphone that delivers, as fast as it can, the float32 written to DOUBLE_DIR/<input>.

A frame of NaN stands for one that the device dropped in an overflow. Its clock runs ahead of the
real one while it is fed, and is never behind.
"""

import os
import select
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from edged.audio.messages import FRAME, Audio, Opened
from edged.channel import connect_to_parent
from edged.jobs import SAMPLE_RATE

FRAME_BYTES = 4 * FRAME


def main():
    parent = connect_to_parent()
    name = parent.receive().source.input
    pipe = os.open(Path(os.environ["DOUBLE_DIR"], name), os.O_RDWR)
    parent.send(Opened(name))
    clock, overflowed = 0, False
    while True:
        while parent.has_message():
            parent.receive()
        # With nothing to say it still sends the odd frame, so as not to be taken for hung.
        has_audio = select.select([pipe], [], [], 0.5)[0]
        data = os.read(pipe, FRAME_BYTES) if has_audio else bytes(FRAME_BYTES)
        samples = np.frombuffer(data, np.float32)
        is_dropped = np.isnan(samples[0])
        clock += FRAME / SAMPLE_RATE
        if not (is_dropped or overflowed):
            clock = max(clock, time.monotonic())
        if not is_dropped:
            parent.send(Audio(samples, clock, overflowed))
        overflowed = is_dropped


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        main()
