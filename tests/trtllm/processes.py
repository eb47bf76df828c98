"""The real command line and the real engine worker, as children of a test."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from edged import channel
from edged.jobs import Batch, Job, Progress, Ready


def edged(*arguments, **environment):
    command = [sys.executable, "-m", "edged", *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@dataclass
class Worker:
    process: subprocess.Popen
    link: channel.Channel
    ready: Ready

    def ask(self, samples):
        """Its answer: `Done`, or `Failed`."""
        self.link.send(Batch((Job(samples),)))
        return self.link.receive()


@contextmanager
def running_worker(request):
    process, connection = channel.spawn("edged.daemon.worker")
    try:
        link = channel.Channel(connection)
        link.send(request)
        while isinstance(message := link.receive(), Progress):
            pass
        assert isinstance(message, Ready), message
        yield Worker(process, link, message)
    finally:
        process.kill()
        process.wait()
        connection.close()
