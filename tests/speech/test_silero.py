import os
import subprocess
import sys

LISTEN = """
import os, numpy
from edged.config import Settings
from edged.speech.detector import SpeechDetector
before = len(os.listdir('/proc/self/task'))
SpeechDetector(Settings()).feed(numpy.zeros(5120, 'f'))
print(len(os.listdir('/proc/self/task')) - before, os.environ['OMP_THREAD_LIMIT'])
"""


def printed(script):
    env = os.environ | {"OMP_THREAD_LIMIT": "7"}
    return subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split()


def test_it_uses_one_thread_and_leaves_the_environment_as_it_was():
    assert printed(LISTEN) == ["0", "7"]


def test_it_does_so_after_torch_too_and_leaves_torch_its_threads():
    script = f"import torch; torch.set_num_threads(3){LISTEN}print(torch.get_num_threads())"
    assert printed(script) == ["0", "7", "3"]
