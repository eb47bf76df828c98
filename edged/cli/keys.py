"""`edged keys`: key pairs for TCP."""

from pathlib import Path
from typing import Annotated

import typer

from edged.keys import create_key_file, read_key_file


def keys(file: Annotated[Path, typer.Argument(help="Where the key pair is kept.")]) -> None:
    """Make a key pair for TCP, unless FILE holds one already, and print its public key."""
    print((read_key_file(file) if file.exists() else create_key_file(file)).public)
