"""`edged`, with the modules named in DOUBLE_WORKER and DOUBLE_CAPTURE as its children.

SIGUSR1 blocks its main thread, as a stuck call would. DOUBLE_QUEUE shortens subscribers' queues.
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
    supervisor.serve = partial(
        supervisor.serve,
        worker_module=os.environ["DOUBLE_WORKER"],
        capture_module=os.environ["DOUBLE_CAPTURE"],
    )
    main()
