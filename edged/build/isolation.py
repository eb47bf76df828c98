"""Runs a step of a build in a process of its own.

That returns the step's memory when it ends, and keeps a CUDA fault from outliving it.
"""

import signal
from collections.abc import Callable
from typing import Any

from edged import channel
from edged.engine.failures import explain
from edged.errors import EdgedError
from edged.jobs import Failed, Progress


def run_step(name: str, report: Callable[[Progress], None], *arguments: object) -> Any:
    """The result of `edged.build.steps.<name>(report, *arguments)`."""
    with channel.run_child("edged.build.isolation") as (child, link):
        try:
            link.send((name, arguments))
            return link.receive_answer(report)
        except (EOFError, ConnectionError):
            status = child.wait()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise EdgedError(
                f"The build's process died ({cause}); if memory ran out, free some or choose a "
                "smaller model, then run the command again."
            ) from None


def main() -> None:
    link = channel.connect_to_parent()
    name, arguments = link.receive()
    try:
        from edged.build import steps

        link.send(getattr(steps, name)(link.send, *arguments))
    except Exception as error:
        link.send(Failed(explain(error)))


if __name__ == "__main__":
    main()
