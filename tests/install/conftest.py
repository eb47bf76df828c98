import os
import shutil

import pytest

from tests.install.checkout import copy_checkout
from tests.install.container import booted
from tests.install.machine import CLONE, CONFIG, USER, install
from tests.recordings import path_of


@pytest.fixture(scope="package")
def container(tmp_path_factory):
    """A machine with a user who may sudo, and that user's clone."""
    if os.geteuid() != 0:
        pytest.skip("A container needs root.")
    with booted(tmp_path_factory.mktemp("container")) as machine:
        machine.run(f"useradd --create-home {USER}")
        machine.write(f"/etc/sudoers.d/{USER}", f"{USER} ALL=(ALL) NOPASSWD:SETENV: ALL\n", 0o440)
        copy_checkout(machine.path(CLONE))
        machine.run(f"chown -R {USER}: {CLONE}; chmod 700 ~{USER}")
        yield machine


@pytest.fixture
def machine(container):
    """That machine, on which edged has been installed, and hears a recording at each start."""
    if container.run(f"grep door.wav {CONFIG}", check=False).returncode:
        install(container, "--model tiny --jtop")
        shutil.copy(path_of("door"), container.path("/srv/door.wav"))
        with container.path(CONFIG).open("a") as config:
            config.write('[sources.default]\ninput = "/srv/door.wav"\n')
        container.run("systemctl restart edged")
    yield container
    # Shown when a test fails.
    print(container.output("journalctl --unit edged --unit jtop --lines 60"))
