"""The board in one line."""

from edged.protocol import BoardStatus


def summary(board: BoardStatus) -> str:
    figures = [
        ("{}", board.power_mode),
        ("GPU {:.0f}%", board.gpu_percent),
        (f"{{}} of {board.memory_total_mib} MiB", board.memory_used_mib),
        ("{:.0f} °C", board.celsius),
        ("{:.1f} W", board.watts),
    ]
    shown = [form.format(value) for form, value in figures if value is not None]
    return "; ".join(shown) or board.detail
