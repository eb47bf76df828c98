"""What a source has just said, for as long as the talk runs on. No I/O and no clock."""

from edged.jobs import SAMPLE_RATE, Context, Transcript

_LONGEST_PAUSE = 3 * SAMPLE_RATE
# More than the engine reads, in any script.
_MOST_CHARACTERS = 1000


class RunningText:
    """Times are in samples of the source."""

    def __init__(self) -> None:
        self._context: Context | None = None
        self._end = 0

    def before(self, start: int) -> Context | None:
        return self._context if start - self._end <= _LONGEST_PAUSE else None

    def add(self, final: Transcript, start: int, end: int) -> None:
        earlier, text = self.before(start), final.text
        if earlier and earlier.language == final.language:
            text = f"{earlier.text} {text}"
        self._context, self._end = Context(text[-_MOST_CHARACTERS:], final.language), end
