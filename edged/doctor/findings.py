"""What a check answers."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "skipped", "warning", "failed"]
    """edged works despite a warning, though slower or with less to show."""
    detail: str
    """One line. Unless all is well, it gives the cause and then the remedy."""


NOT_A_JETSON = Finding("skipped", "This is not a Jetson.")
