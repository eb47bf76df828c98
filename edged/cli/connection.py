"""Which daemons a command's options point to."""

from itertools import zip_longest
from pathlib import Path

from edged.client import Address, Local, Remote
from edged.config import load_settings
from edged.errors import EdgedError


def addresses(
    config: Path | None, urls: list[str] | None, server_keys: list[str] | None, key: Path | None
) -> list[Address]:
    if (server_keys or key) and len(server_keys or ()) != len(urls or [None]):
        raise EdgedError(
            "The keys do not match the addresses. Give one --server-key per --connect."
        )
    if not urls:
        if server_keys:
            raise EdgedError("Keys are for a daemon over TCP. Name it with --connect.")
        return [Local(load_settings(config).runtime_dir)]
    return [Remote(url, theirs, key) for url, theirs in zip_longest(urls, server_keys or ())]


def address(
    config: Path | None, urls: list[str] | None, server_keys: list[str] | None, key: Path | None
) -> Address:
    first, *others = addresses(config, urls, server_keys, key)
    if others:
        raise EdgedError("This command talks to one daemon. Give --connect once.")
    return first
