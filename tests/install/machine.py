"""What a user does at the machine in the container."""

import json

from tests.rigs.daemon import until

USER = "pilot"
CLONE = f"/home/{USER}/edged"
CONFIG = "/etc/edged/config.toml"


def install(machine, options=""):
    return machine.run(f"sudo --preserve-env {CLONE}/scripts/install {options}", USER)


def status(machine):
    return json.loads(machine.run("edged status --json", USER, check=False).stdout or "{}")


def unit_property(machine, name):
    return machine.output(f"systemctl show edged --value --property {name}")


def await_ready(machine):
    until(lambda: status(machine).get("state") == "ready")
