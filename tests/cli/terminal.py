"""A command in a pseudo-terminal, and what a terminal would show of it."""

import os
import pty
import select
import struct
import subprocess
from fcntl import ioctl
from termios import TIOCSWINSZ

import pyte

from tests.rigs.daemon import PATIENCE_SECONDS, until


class Terminal:
    def __init__(self, command, env, columns=80, rows=24):
        self._keyboard, device = pty.openpty()
        self.screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self.screen)
        self.resize(columns, rows)
        env = {name: value for name, value in env.items() if name not in ("COLUMNS", "LINES")}
        # pyte emulates the Linux console.
        env |= {"TERM": "linux", "LC_ALL": "C.UTF-8"}
        # Tests that a script runs in the background inherit an ignored SIGINT.
        command = ["setsid", "--ctty", "env", "--default-signal=INT", *command]
        self.process = subprocess.Popen(
            command, env=env, stdin=device, stdout=device, stderr=device
        )
        self._device = device

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print("\n".join(self.lines()))
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)
        os.close(self._device)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        ioctl(self._keyboard, TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def lines(self):
        while select.select([self._keyboard], [], [], 0)[0]:
            self._stream.feed(os.read(self._keyboard, 65536))
        return lines_of(self.screen)

    def shows(self, *texts):
        """Waits for one line with all of `texts`."""
        return until(lambda: next((x for x in self.lines() if all(t in x for t in texts)), None))

    def wait(self):
        return self.process.wait(PATIENCE_SECONDS)


def lines_of(screen):
    return "\n".join(line.rstrip() for line in screen.display).rstrip().splitlines()
