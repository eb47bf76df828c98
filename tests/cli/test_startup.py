"""What the command does before any subcommand runs."""

import os
import subprocess
import sys
from pathlib import Path

import msgspec

from tests.cli.terminal import Terminal
from tests.rigs.daemon import ROOT, until


def test_the_version_is_the_projects():
    version = msgspec.toml.decode((ROOT / "pyproject.toml").read_bytes())["project"]["version"]
    printed = subprocess.check_output([sys.executable, "-m", "edged", "--version"], text=True)
    assert printed == f"edged {version}\n"


def test_status_loads_no_other_command_and_leaves_the_collector_on(tmp_path):
    program = (
        "import atexit, gc, sys; from edged.cli.main import main;"
        "atexit.register(lambda: print(gc.isenabled(), *sys.modules)); main()"
    )
    env = os.environ | {"EDGED_RUNTIME_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", program, "status"], env=env, capture_output=True)
    collects, *loaded = result.stdout.decode().split()
    assert collects == "True" and "edged.cli.status" in loaded
    assert not {"edged.cli.run", "edged.cli.bench", "rich", "curses", "numpy"} & set(loaded)


def test_bash_completes_commands_options_and_values(tmp_path):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "HOME": str(tmp_path), "PS1": "$ "}
    with Terminal(["bash", "--norc"], env) as terminal:
        terminal.type("edged --install-completion && . ~/.bashrc\n")
        terminal.shows("bash completion installed")
        # Keys typed before the prompt would be echoed twice.
        until(lambda: terminal.lines()[-1] == "$")
        terminal.type("edged bu\t--back\ttr\t--model tu\t")
        terminal.shows("$ edged build --backend trtllm --model turbo")
