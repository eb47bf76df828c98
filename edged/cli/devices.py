"""`edged devices`: the microphones."""

import sys

from edged.cli import options
from edged.cli.text import json_line, printable


def devices(json: options.Json = False) -> None:
    """List the microphones. `edged run --input` takes any part of a name."""
    from edged.audio.devices import choose
    from edged.audio.microphone import list_devices

    found = list_devices()
    automatic = choose(found, "auto")
    if json:
        rows = [
            {
                "name": device.name,
                "label": device.label,
                "channels": None if device.is_plugin else device.channels,
                "rate": device.rate,
                "automatic": device is automatic,
            }
            for device in found
        ]
        print(json_line(rows))
        return
    for device in found:
        form = "any format" if device.is_plugin else f"{device.channels} ch, {device.rate} Hz"
        print(f"{'*' if device is automatic else ' '} {printable(device.label)}  [{form}]")
    chosen = "* is the one used by default." if automatic else "No microphone was found."
    print(f"{chosen} A card that is in use, by edged too, is not listed.", file=sys.stderr)
