"""CURVE key pairs, and the files that hold them."""

import os
import struct
from pathlib import Path
from typing import Literal

import msgspec
import zmq
from zmq.utils import z85

from edged.errors import EdgedError

_KEY_BYTES = 32


class KeyPair(msgspec.Struct, frozen=True):
    format: Literal[1]
    public: str
    secret: str


def create_key_file(path: Path) -> KeyPair:
    public, secret = zmq.curve_keypair()
    pair = KeyPair(1, public.decode(), secret.decode())
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(msgspec.toml.encode(pair))
    except OSError as error:
        raise EdgedError(f"Cannot create {path}: {error.strerror}. Choose another path.") from None
    return pair


def read_key_file(path: Path) -> KeyPair:
    try:
        pair = msgspec.toml.decode(path.read_bytes(), type=KeyPair)
    except OSError as error:
        raise EdgedError(
            f"Cannot read the key file {path}: {error.strerror}. Check its path and its owner."
        ) from None
    except (msgspec.DecodeError, UnicodeDecodeError):
        pair = None
    if pair is None or not (_is_key(pair.public) and _is_key(pair.secret)):
        raise EdgedError(f"{path} is not a key file of format 1. Make one with `edged keys FILE`.")
    return pair


def public_key(text: str) -> bytes:
    """A key as ZeroMQ takes it."""
    if not _is_key(text):
        raise EdgedError(
            f"{text!r} is not a public key. Give the 40 characters that `edged keys FILE` prints."
        )
    return text.encode()


def _is_key(text: str) -> bool:
    try:
        return len(z85.decode(text)) == _KEY_BYTES
    except (ValueError, KeyError, struct.error):
        return False
