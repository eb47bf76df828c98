"""Numbers, records and sends events."""

import secrets
import socket
from collections.abc import Callable
from itertools import count

from edged.daemon.history import History
from edged.jobs import Transcript
from edged.protocol import Event, Final, Origin, encode


class Publisher:
    def __init__(self, history: History, broadcast: Callable[[list[bytes]], None]) -> None:
        self.host = socket.gethostname()
        self.run = secrets.token_hex(8)
        self._history = history
        self._broadcast = broadcast
        self._utterances = count(1)

    def origin(self, source: str) -> Origin:
        return Origin(host=self.host, run=self.run, source=source)

    def new_utterance(self) -> str:
        return f"{self.run}-{next(self._utterances)}"

    def publish(self, event: Event) -> None:
        self._broadcast([event.topic, encode(event)])

    def final(
        self, source: str, utterance: str, transcript: Transcript, start: float, end: float
    ) -> None:
        event = Final(
            **self.origin(source),
            utterance=utterance,
            text=transcript.text,
            language=transcript.language,
            confidence=round(transcript.confidence, 4),
            start=start,
            end=end,
            epoch=self._history.epoch,
            seq=self._history.latest.get(source, 0) + 1,
            words=transcript.words,
        )
        self._history.record(event)
        self.publish(event)
