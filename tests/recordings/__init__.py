"""Test speech, made with Piper's en_US-ljspeech-medium voice: 16 kHz, mono, 16-bit.

`thanks`, `no` and `name` say "Thank you.", "No, no, no." and "Send the parcel to Zorvana in the
workshop." `german` is eSpeak NG's "Heute ist das Wetter sehr schön, und die Kinder spielen im
Garten."

Piper's takes vary. Keep one in which whisper-tiny prefers each token by a wide margin, since
rounding differs among CPUs and settles a near tie either way.
"""

import re
from pathlib import Path

from edged.samples import read_sample

TEXTS = {
    "door": "Please open the front door.",
    "weather": "What will the weather be like tomorrow morning?",
    "stop": "Stop.",
    "story": "After breakfast the children walked down to the river, where an old man was "
    "painting his boat and singing a song about the sea.",
}


def path_of(name):
    return Path(__file__).parent / f"{name}.wav"


def samples_of(name):
    return read_sample(path_of(name))


def words(text):
    return re.findall(r"[\w']+", text.lower())
