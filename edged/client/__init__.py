"""Typed events for Python apps.

    for event in subscribe():
        if isinstance(event, Final):
            print(event.text)

`async for` works on the same object. Importing this loads neither numpy, torch nor PortAudio.
"""

from edged.client.address import Address, Local, Remote
from edged.client.audio import Transcription, transcribe, transcribe_stream
from edged.client.calls import RefusedError, UnreachableError, status, status_async
from edged.client.control import (
    PushToTalk,
    get_vocabulary,
    get_vocabulary_async,
    mute,
    mute_async,
    push_to_talk,
    set_vocabulary,
    set_vocabulary_async,
    unmute,
    unmute_async,
)
from edged.client.subscription import Subscription, subscribe
from edged.errors import EdgedError
from edged.protocol import Discard, Event, Final, Gap, Heartbeat, Partial, Start, Status, Word

__all__ = [
    "Address",
    "Discard",
    "EdgedError",
    "Event",
    "Final",
    "Gap",
    "Heartbeat",
    "Local",
    "Partial",
    "PushToTalk",
    "RefusedError",
    "Remote",
    "Start",
    "Status",
    "Subscription",
    "Transcription",
    "UnreachableError",
    "Word",
    "get_vocabulary",
    "get_vocabulary_async",
    "mute",
    "mute_async",
    "push_to_talk",
    "set_vocabulary",
    "set_vocabulary_async",
    "status",
    "status_async",
    "subscribe",
    "transcribe",
    "transcribe_stream",
    "unmute",
    "unmute_async",
]
