from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.audio.messages import FRAME
from edged.config import Settings
from edged.jobs import MAX_JOB_SAMPLES, SAMPLE_RATE
from edged.speech.detector import SpeechDetector
from edged.speech.pieces import find_utterances, pack
from edged.speech.segmenter import Began, Ended, Paused, Resumed, Segmenter
from tests.recordings import samples_of
from tests.rigs.daemon import silence
from tests.rigs.sounds import fan, hiss, in_a_room

seeded = settings(derandomize=True, deadline=None, database=None)


def audible(name):
    samples = samples_of(name)
    loud = np.flatnonzero(np.abs(samples) > 0.01)
    return samples[loud[0] : loud[-1]]


def utterances(audio, **options):
    return list(find_utterances([audio], Settings(**options)))


TALK = in_a_room(silence(0.3), samples_of("stop"), silence(0.6), samples_of("door"), silence(0.2))


@settings(seeded, max_examples=40)
@given(st.lists(st.integers(0, len(TALK)), max_size=60))
def test_any_split_into_blocks_gives_the_same_utterances(cuts):
    def summary(blocks):
        spans = find_utterances(blocks, Settings())
        return [(span.start, span.end, span.samples.tobytes()) for span in spans]

    whole = summary([TALK])
    assert len(whole) == 2 and summary(np.split(TALK, sorted(cuts))) == whole


@settings(seeded, max_examples=300)
@given(
    st.lists(st.tuples(st.integers(1, 40), st.sampled_from([0, 0.3, 0.9]), st.integers(0, 4))),
    st.sampled_from([100, 200, 500, 2000]),
)
def test_whatever_the_detector_says_the_decisions_are_consistent(stretches, silence_ms):
    segmenter = Segmenter(Settings(silence_ms=silence_ms, max_utterance_seconds=2))
    decisions, index = [], 0
    for frames, probability, quietness in stretches:
        for _ in range(frames):
            frame = np.full(FRAME, 10.0**-quietness, np.float32)
            # Marks each frame with its place, too faintly to change its level.
            frame[0] = index * 2.0**-40
            decisions += segmenter.feed(frame, probability)
            index += 1
    decisions += segmenter.interrupt()

    allowed = {Began: (Paused, Ended), Paused: (Resumed, Ended), Resumed: (Paused, Ended)}
    taken, began = -1, None
    for before, decision in pairwise([None, *decisions]):
        assert isinstance(decision, allowed.get(type(before), Began))
        if isinstance(decision, Began):
            began = decision.start
        if isinstance(decision, Ended):
            span = decision.span
            assert not isinstance(before, Paused) or before.span is span
            places = (span.samples[::FRAME] * 2.0**40).tolist()
            assert places == list(range(int(places[0]), int(places[-1]) + 1)) and places[0] > taken
            assert places[0] * FRAME <= began == span.start < span.end <= (places[-1] + 1) * FRAME
            assert len(span.samples) <= 2 * SAMPLE_RATE
            taken = places[-1]
    assert not decisions or isinstance(decisions[-1], Ended)


@pytest.mark.parametrize("offset", range(0, FRAME, 64))
def test_short_pauses_join_long_ones_part_and_no_onset_is_lost(offset):
    door, weather, lead = audible("door"), audible("weather"), silence(1 + offset / SAMPLE_RATE)
    assert len(utterances(in_a_room(lead, door, silence(0.4), weather, silence(1)))) == 1
    assert len(utterances(in_a_room(lead, door, silence(0.65), weather, silence(1)))) == 2

    (stop,) = utterances(in_a_room(lead, samples_of("stop"), silence(1)))
    first_sample = stop.end - len(stop.samples)
    assert first_sample < len(lead) - 0.1 * SAMPLE_RATE


@pytest.mark.parametrize("noise", [0, 0.003])
@pytest.mark.parametrize("name", ["door", "weather", "story"])
def test_the_end_comes_when_the_silence_has_lasted_not_a_hangover_later(name, noise):
    speech = np.concatenate([silence(1), audible(name)])
    detector = SpeechDetector(Settings())
    for block in np.array_split(
        audio := in_a_room(speech, silence(1), noise=noise), len(audio) // 64
    ):
        if any(isinstance(decision, Ended) for decision in detector.feed(block)):
            break
    assert 0.42 < (detector.position - len(speech)) / SAMPLE_RATE < 0.55


def test_unbroken_speech_is_cut_in_a_quiet_place_and_nothing_is_lost():
    audio = in_a_room(*[audible("story"), silence(0.1)] * 9)
    spans = utterances(audio)
    assert len(spans) == 3 and all(len(span.samples) <= MAX_JOB_SAMPLES for span in spans)
    joined = np.concatenate([span.samples for span in spans])
    assert len(joined) > len(audio) - 0.1 * SAMPLE_RATE and (joined == audio[: len(joined)]).all()
    assert all(np.abs(span.samples[:160]).max() < 0.02 for span in spans[1:])


@pytest.mark.parametrize("peak_db", [-40, -50])
def test_a_quiet_word_is_found(peak_db):
    stop = samples_of("stop") / np.abs(samples_of("stop")).max() * 10 ** (peak_db / 20)
    (span,) = utterances(in_a_room(silence(1), stop, silence(1), noise=3e-5))
    assert span.voice > 0.99


@pytest.mark.parametrize("minutes", [2, pytest.param(60, marks=pytest.mark.thorough)])
def test_quiet_speech_is_heard_for_as_long_as_it_goes_on_between_loud_bursts(minutes):
    turn = [hiss(0.5, 0.3), silence(4), samples_of("stop") * 0.05, silence(5)]
    period = sum(map(len, turn))
    found = utterances(in_a_room(*turn * 6 * minutes, noise=1e-4))
    heard = {span.start // period for span in found if span.start % period > 4 * SAMPLE_RATE}
    assert len(heard) == 6 * minutes


def test_speech_over_a_fan_ends_on_time():
    speech = np.concatenate([silence(2), audible("weather")])
    audio = np.concatenate([speech, silence(3)])
    *_, last = utterances(audio + fan(len(audio) / SAMPLE_RATE + 1, 0.01)[: len(audio)])
    assert abs(last.end - len(speech)) < 0.3 * SAMPLE_RATE


def test_noise_is_not_speech():
    assert utterances(in_a_room(silence(20), noise=0.02)) == []


def test_neighbours_are_packed_up_to_a_limit_and_not_across_a_long_pause():
    said = [samples_of("door"), silence(0.8)]
    found = utterances(in_a_room(*said * 3, silence(3), *said))
    assert len(found) == 4
    bounds = [(piece.start, piece.end) for piece in pack(found, 5 * SAMPLE_RATE)]
    assert bounds == [(found[0].start, found[1].end), *[(s.start, s.end) for s in found[2:]]]
