import array

import numpy as np
import pytest

from edged.audio.pcm import PcmFormat, read_pcm
from edged.errors import EdgedError
from tests.recordings import samples_of
from tests.rigs.pcm import pcm_bytes

DOOR = samples_of("door")
SHORTS = (DOOR * 2**15).astype(np.int16)


def decoded(chunks, *form):
    return np.concatenate(list(read_pcm(chunks, PcmFormat(*form))))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_bytes_may_be_split_anywhere(width, channels):
    data = pcm_bytes(DOOR, 16000, width, channels)
    chunks = [b"", *(data[at : at + 1001] for at in range(0, len(data), 1001))]
    assert (
        np.abs(decoded(chunks, 16000, width, channels) - DOOR).max() <= 2 ** (1 - 8 * width) + 1e-6
    )


@pytest.mark.parametrize(
    "samples",
    [
        DOOR.tolist(),
        DOOR.astype(">f8"),
        SHORTS,
        array.array("h", SHORTS.tobytes()),
        np.stack([DOOR * 2, DOOR * 0], axis=1),
        memoryview(SHORTS),
    ],
    ids=["list", "doubles", "int16", "array", "stereo", "buffer"],
)
def test_an_array_says_its_own_width_and_channels(samples):
    assert (decoded([samples], 16000, 2, 1) == DOOR).all()


@pytest.mark.parametrize(
    ("chunk", "form", "said"),
    [
        (b"", (16, 2, 1), "rate cannot be 16"),
        (b"", (16000, 16, 1), "width cannot be 16"),
        (b"", (16000, 2, 0), "channels cannot be 0"),
        ("hello", (16000, 2, 1), "type str"),
        (np.stack([DOOR, DOOR]), (16000, 2, 1), "shape"),
        (SHORTS.astype(float), (16000, 2, 1), "from -1 to 1"),
        (SHORTS.tolist(), (16000, 2, 1), "int64"),
        (DOOR * np.nan, (16000, 2, 1), "from -1 to 1"),
    ],
    ids=range(8),
)
def test_what_would_be_heard_as_noise_is_refused(chunk, form, said):
    with pytest.raises(EdgedError, match=said):
        decoded([chunk], *form)
