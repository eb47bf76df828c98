"""`edged`, with the modules named in DOUBLE_WORKER and DOUBLE_CAPTURE as its children.

SIGUSR1 blocks its main thread, as a stuck call would. DOUBLE_QUEUE shortens subscribers' queues,
and DOUBLE_GROUP names the group that shares the sockets.
"""

import os
import signal
import time
from functools import partial

from edged.cli.main import main
from edged.daemon import sockets, supervisor

if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, lambda *_: time.sleep(3600))
    if "DOUBLE_QUEUE" in os.environ:
        sockets._QUEUED_PER_SUBSCRIBER = int(os.environ["DOUBLE_QUEUE"])
    sockets.GROUP = os.environ.get("DOUBLE_GROUP", sockets.GROUP)
    supervisor.serve = partial(
        supervisor.serve,
        worker_module=os.environ["DOUBLE_WORKER"],
        capture_module=os.environ["DOUBLE_CAPTURE"],
    )
    main()
