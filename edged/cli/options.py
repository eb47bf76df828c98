"""Options that several commands share. Each defaults to None, which leaves it to the settings."""

from pathlib import Path
from typing import Annotated

import typer


def _models() -> list[str]:
    from edged.engine.recipes import known_models

    return list(known_models())


def _backends() -> list[str]:
    from edged.engine.recipes import backend_recipes

    return ["auto", *backend_recipes()]


Config = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The settings file, in place of the usual one."),
]
Model = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="MODEL",
        help="turbo, small, base, tiny, a hub id or a folder.",
        autocompletion=_models,
    ),
]
Backend = Annotated[
    str | None,
    typer.Option(
        "--backend", metavar="BACKEND", help="auto, trtllm, cuda or cpu.", autocompletion=_backends
    ),
]
Language = Annotated[
    str | None,
    typer.Option("--language", metavar="CODES", help="auto, a code, or a list such as en,de."),
]
MemoryMib = Annotated[
    int | None,
    typer.Option("--memory-mib", metavar="N", help="The memory budget for all of edged."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Connect = Annotated[
    list[str] | None,
    typer.Option(
        "--connect", metavar="URL", help="A daemon's tcp://HOST:PORT, not this machine's."
    ),
]
ServerKey = Annotated[
    list[str] | None,
    typer.Option("--server-key", metavar="KEY", help="The public key of each --connect, in order."),
]
KeyFile = Annotated[
    Path | None, typer.Option("--key-file", metavar="FILE", help="Your key, from `edged keys`.")
]
