"""trtllm-build, as a child that dies with its parent. All that it prints goes to standard error."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from edged.channel import connect_to_parent


def main() -> None:
    sys.argv[:] = ["trtllm-build", *connect_to_parent().receive()]
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # No flag caps its memory. If that runs out, it must go before the user's other programs.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")

    # What the trtllm-build command calls. That may not be on a service's PATH.
    from tensorrt_llm.commands import build

    build.main()


if __name__ == "__main__":
    main()
