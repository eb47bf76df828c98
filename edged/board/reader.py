"""The board child: sends the supervisor a `BoardStatus` for each of jtop's samples.

jtop's client can block for ever on a stopped service, and it is AGPL, so only this process imports
it. A client cannot reconnect, so the first fault is reported and ends the process.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from edged.board.faults import dead, forbidden, mismatched
from edged.channel import connect_to_parent
from edged.errors import first_line
from edged.protocol import BoardStatus

# jtop's own default. The first client sets the pace for all, the user's `jtop` screen included.
_INTERVAL_SECONDS = 1.0


def _samples() -> Iterator[BoardStatus]:
    from jtop import jtop

    board = jtop(interval=_INTERVAL_SECONDS)
    board.start()
    # When the service stops sampling, the client hands out its last sample again and again.
    taken_at = board.uptime
    while board.ok():
        if board.uptime != taken_at:
            taken_at = board.uptime
            yield _figures(board)


def _figures(board: Any) -> BoardStatus:
    ram_kib = board.memory["RAM"]
    loads = [gpu["status"]["load"] for gpu in board.gpu.values() if "load" in gpu["status"]]
    sensors = [sensor["temp"] for sensor in board.temperature.values() if sensor["online"]]
    milliwatts = board.power.get("tot", {}).get("power")
    return BoardStatus(
        state="ok",
        power_mode=None if board.nvpmodel is None else board.nvpmodel.name,
        gpu_percent=max(loads, default=None),
        memory_used_mib=ram_kib["used"] // 1024,
        memory_total_mib=ram_kib["tot"] // 1024,
        celsius=max(sensors, default=None),
        watts=None if milliwatts is None else milliwatts / 1000,
    )


def _fault(error: Exception) -> BoardStatus:
    # jtop raises one type for all of these, sometimes from the error that caused it.
    if isinstance(error.__context__, PermissionError):
        return forbidden()
    if versions := re.search(r"service: \[(.*?)\] and client: \[(.*?)\]", str(error)):
        return mismatched(*versions.groups())
    if isinstance(error.__context__, FileNotFoundError | ConnectionRefusedError):
        return dead("is not running")
    return dead(f"failed ({first_line(error)})")


def main() -> None:
    parent = connect_to_parent()
    try:
        for status in _samples():
            parent.send(status)
        fault = dead("has stopped answering")
    except Exception as error:
        fault = _fault(error)
    with suppress(ConnectionError):
        parent.send(fault)


if __name__ == "__main__":
    main()
