"""Small files in the state folder, each replaced whole or not at all."""

from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from edged.engine.store import flush
from edged.errors import EdgedError, first_line


class Stored(msgspec.Struct, frozen=True):
    format: Literal[1]


_Value = TypeVar("_Value", bound=Stored)


def load(path: Path, kind: type[_Value]) -> _Value | None:
    """None if nothing was ever saved. An `EdgedError` gives the cause, for the caller to finish."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise EdgedError(f"Cannot read {path} ({error.strerror})") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise EdgedError(f"{path} is damaged or of a later format ({first_line(error)})") from None


def save(path: Path, value: Stored) -> str:
    """Returns a warning if it could not, and otherwise nothing."""
    draft = path.with_name(f"{path.name}.new")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(msgspec.json.encode(value))
        flush(draft)
        draft.replace(path)
        flush(path.parent)
    except OSError as error:
        return (
            f"Cannot write {path} ({error.strerror}), so the change is in effect but a restart "
            "would undo it. Check the folder's space and permissions."
        )
    return ""
