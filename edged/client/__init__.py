"""Typed events for Python apps.

    for event in subscribe():
        if isinstance(event, Final):
            print(event.text)

`async for` works on the same object. Needs neither numpy, torch nor PortAudio.
"""

from edged.client.address import Address, Local, Remote
from edged.client.calls import RefusedError, UnreachableError, status, status_async
from edged.client.subscription import Subscription, subscribe
from edged.errors import EdgedError
from edged.protocol import Discard, Event, Final, Gap, Heartbeat, Partial, Start, Status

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
    "RefusedError",
    "Remote",
    "Start",
    "Status",
    "Subscription",
    "UnreachableError",
    "status",
    "status_async",
    "subscribe",
]
