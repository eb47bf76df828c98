from edged.jobs import SAMPLE_RATE, Context, Transcript
from edged.speech.context import RunningText


def say(said, text, at, language="en"):
    said.add(Transcript(text, language, 1, ()), at * SAMPLE_RATE, (at + 1) * SAMPLE_RATE)
    return said.before((at + 2) * SAMPLE_RATE)


def test_a_long_pause_or_another_language_starts_afresh():
    said = RunningText()
    assert said.before(0) is None
    say(said, "One.", at=0)
    assert say(said, "Two.", at=2) == Context("One. Two.", "en")
    assert said.before(7 * SAMPLE_RATE) is None
    assert say(said, "Three.", at=7) == Context("Three.", "en")
    assert say(said, "Vier.", at=9, language="de") == Context("Vier.", "de")


def test_only_the_latest_text_is_kept():
    said = RunningText()
    for at in range(2000):
        latest = say(said, f"Number {at}.", at)
    assert len(latest.text) <= 1000 and latest.text.endswith("Number 1998. Number 1999.")
