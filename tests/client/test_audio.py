import asyncio
import subprocess
import sys
import threading

import numpy as np
import pytest

from edged import client
from tests.recordings import path_of, samples_of
from tests.rigs.daemon import PATIENCE_SECONDS, Daemon, silence
from tests.rigs.pcm import pcm_bytes

DOOR = samples_of("door")
SAID = np.concatenate([DOOR, silence(0.8)])


@pytest.fixture(scope="module")
def running():
    with Daemon(sources={}) as daemon:
        yield daemon.start()


@pytest.fixture
def daemon(running, monkeypatch):
    for name in ("EDGED_CONFIG", "EDGED_RUNTIME_DIR"):
        monkeypatch.setenv(name, running.env[name])
    running.behave()
    return running


def summary(finals):
    return [(final.text, final.start, final.end) for final in finals]


def test_a_clip_is_the_same_in_any_form(daemon):
    path = path_of("door")
    (final,) = client.transcribe(path)
    assert (final.source, final.seq, final.words) == (str(path), 1, None)
    with path.open("rb") as file:
        for clip in (file, path.read_bytes(), str(path)):
            assert summary(client.transcribe(clip)) == summary([final])
    for samples in (DOOR, pcm_bytes(DOOR)):
        assert summary(client.transcribe(samples, rate=16000)) == summary([final])


def test_options_reach_the_engine_and_words_are_timed_in_the_clip(daemon):
    daemon.behave(keep_jobs=True)
    clip = pcm_bytes(np.concatenate([silence(5), SAID]), 44100, 3, 2)
    options = {"language": "DE,en", "translate": True, "word_times": True}
    (final,) = client.transcribe(clip, rate=44100, width=3, channels=2, **options)
    job = daemon.jobs()[-1]
    assert (job.languages, job.translate) == (("de", "en"), True)
    loud = 5 + np.flatnonzero(abs(DOOR) > 0.02)[[0, -1]] / 16000
    assert [final.words[0].start, final.words[0].end] == pytest.approx(loud, abs=0.02)


def test_a_stream_gives_each_utterance_before_it_is_sent_the_next(daemon):
    heard = threading.Semaphore(0)

    def microphone():
        for _ in range(3):
            yield pcm_bytes(SAID)
            assert heard.acquire(timeout=PATIENCE_SECONDS)

    starts = []
    for final in client.transcribe_stream(microphone(), rate=16000):
        starts.append(final.start)
        heard.release()
    assert starts == pytest.approx([len(SAID) / 16000 * n for n in range(3)], abs=0.2)


def test_async_sources_and_loops_mix_with_plain_ones(daemon):
    async def microphone():
        yield SAID
        yield DOOR

    async def app():
        streamed = [final async for final in client.transcribe_stream(microphone(), rate=16000)]
        listed = [final async for final in client.transcribe_stream([SAID, DOOR], rate=16000)]
        assert len(streamed) == 2 and summary(streamed) == summary(listed)
        assert summary(client.transcribe_stream(microphone(), rate=16000)) == summary(listed)

    asyncio.run(app())


def test_a_source_that_fails_loses_nothing_that_it_gave(daemon):
    def microphone():
        yield DOOR
        raise OSError("unplugged")

    finals = iter(client.transcribe_stream(microphone(), rate=16000))
    assert next(finals).end > 1
    with pytest.raises(OSError, match="unplugged"):
        next(finals)


def test_leaving_the_loop_stops_the_reading(daemon):
    stopped = threading.Event()

    def microphone():
        try:
            while True:
                yield SAID
        finally:
            stopped.set()

    for _ in client.transcribe_stream(microphone(), rate=16000):
        break
    assert stopped.wait(PATIENCE_SECONDS)


def test_mistakes_are_named(daemon, tmp_path):
    with pytest.raises(client.EdgedError, match="rate=16000"):
        client.transcribe(DOOR)
    with pytest.raises(client.EdgedError, match="is not audio"):
        list(client.transcribe(b"Dear diary" * 100))
    with pytest.raises(client.RefusedError, match="language 'xx'"):
        list(client.transcribe(path_of("door"), language="xx"))
    with pytest.raises(client.UnreachableError, match="not running"):
        list(client.transcribe(path_of("door"), client.Local(tmp_path)))
    list(clip := client.transcribe(path_of("door")))
    with pytest.raises(client.EdgedError, match="read already"):
        list(clip)


def test_importing_the_client_loads_nothing_for_audio():
    script = "import sys, edged.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "edged.client.audio" in loaded and not {"numpy", "av", "asyncio"} & set(loaded)
