"""Works a door by voice. Say "open the front door", "close the front door" or "stop"."""

import asyncio
import re
from datetime import datetime, timedelta, timezone

from edged.client import Final, subscribe

MOTIONS = {"open the front door": "opening", "close the front door": "closing"}
TRAVEL_SECONDS = 120
LEAST_CONFIDENCE = 0.5
# The client also fetches finals that it missed, and an old command must not move anything.
OLDEST = timedelta(seconds=10)


async def move_door(motion: str) -> None:
    print(f"door {motion}", flush=True)
    try:
        await asyncio.sleep(TRAVEL_SECONDS)  # Your motor runs here.
    finally:
        print("door stopped", flush=True)


def is_trusted(final: Final) -> bool:
    return final.confidence >= LEAST_CONFIDENCE and datetime.now(timezone.utc) - final.time < OLDEST


async def main() -> None:
    moving = None
    with subscribe() as events:
        async for event in events:
            if not isinstance(event, Final):
                continue
            words = [word for word in re.findall(r"\w+", event.text.lower()) if word != "please"]
            # The whole utterance must match, or "don't open the front door" would open it.
            motion = MOTIONS.get(" ".join(words)) if is_trusted(event) else None
            if moving and (motion or "stop" in words):
                moving.cancel()
            if motion:
                moving = asyncio.create_task(move_door(motion))


asyncio.run(main())
