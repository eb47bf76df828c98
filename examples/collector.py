"""Gathers a fleet's finals and gaps as JSON lines: python collector.py fleet.toml >> heard.jsonl"""

import sys
from pathlib import Path

import msgspec

from edged.client import Final, Gap, Remote, subscribe

path = Path(sys.argv[1])
fleet = msgspec.toml.decode(path.read_bytes())
key_file = path.parent / fleet["key_file"]
boards = [Remote(url, server_key, key_file) for url, server_key in fleet["boards"].items()]

# A board that is off holds up no other. When it is back, what it heard meanwhile is fetched.
for event in subscribe(*boards):
    if isinstance(event, Final | Gap):
        print(msgspec.json.encode(event).decode(), flush=True)
