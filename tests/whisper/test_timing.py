from itertools import pairwise

import numpy as np
import pytest
import torch

from edged.jobs import SAMPLE_RATE, Job
from edged.whisper.reader import Reader
from edged.whisper.timing import time_words
from tests.recordings import samples_of
from tests.rigs.daemon import silence
from tests.rigs.engines import cpu_backend
from tests.rigs.sounds import in_a_room


def test_words_lie_where_they_were_spoken_in_every_slot(transcriber):
    door, weather = samples_of("door"), samples_of("weather")
    leads = [0.3, 1.5]
    jobs = [
        Job(in_a_room(silence(lead), door, silence(1), weather), word_times=True) for lead in leads
    ]
    for lead, transcript in zip(leads, transcriber.transcribe(jobs), strict=True):
        words = transcript.words
        assert "".join(word.text for word in words) == transcript.text and len(words) == 13
        assert all(a.start < a.end <= b.start for a, b in pairwise(words))
        assert all(0 < word.confidence <= 1 for word in words)
        door_ends = lead + len(door) / SAMPLE_RATE
        edges = [words[0].start, words[4].end, words[5].start]
        assert edges == pytest.approx([lead, door_ends, door_ends + 1], abs=0.25)


def test_words_come_only_when_asked_for_and_for_any_length(transcriber):
    assert transcriber.transcribe([Job(samples_of("door"))])[0].words is None
    (blip,) = transcriber.transcribe([Job(samples_of("stop")[:100], word_times=True)])
    assert blip.words and all(0 <= word.start <= word.end < 0.01 for word in blip.words)


def test_characters_are_timed_however_tokens_divide_them(transcriber):
    lexicon, text = transcriber.lexicon, "鬱蒼とした森。OK"
    tokens = lexicon.tokens_of(text)
    # Each token looks at its own ten positions.
    scores = 80 * np.eye(len(tokens) + 1, dtype=np.float32).repeat(10, axis=1)[None]
    samples = np.ones(scores.shape[2] * 320, np.float32)
    words = time_words(lexicon, tokens, [-0.5] * len(tokens), scores, samples)
    assert [word.text for word in words] == [*"鬱蒼とした", "森。", "OK"]
    assert (words[0].start, words[-1].end) == (0, pytest.approx(0.2 * len(tokens)))
    assert all(a.start < a.end == b.start for a, b in pairwise(words))
    assert {word.confidence for word in words} == {0.6065}


@torch.inference_mode()
def test_a_text_reads_the_same_in_passes_of_any_width_up_to_the_last_position(site, transcriber):
    prompt, tokens = transcriber.lexicon.prompt("en"), list(range(1000, 1444))
    readings = []
    for widths in [(1, 4, 48), (1, 64)]:
        backend = cpu_backend(site, widths)
        backend.encode(samples_of("door"), 0, full_window=False)
        reader = Reader(backend, lambda: None)
        reader.begin(prompt)
        readings.append(reader.log_probabilities(tokens))
        reader.log_probabilities([*tokens[:5], 7, 8, 9], 5)
        assert reader.log_probabilities(tokens[:20], 9) == pytest.approx(
            readings[0][9:20], abs=0.02
        )
    assert len(readings[0]) == 444 and readings[0] == pytest.approx(readings[1], abs=0.02)
