"""scripts/install on a machine that already has edged."""

import re

import pytest

from tests.install.machine import CLONE, CONFIG, USER, await_ready, install, status

pytestmark = [pytest.mark.container, pytest.mark.timeout(1200)]

ENGINE_FILES = "find /var/lib/edged/engines -type f -printf '%p %T@\\n' | sort"
VERSIONS = "/opt/edged/venv/bin/pip list --format freeze | grep -E '^(edged|numpy|torch)=='"


@pytest.mark.thorough
def test_an_upgrade_keeps_settings_engine_torch_and_numpy(machine):
    await_ready(machine)
    old_pid = status(machine)["pid"]
    settings, engine = machine.path(CONFIG).read_text(), machine.output(ENGINE_FILES)
    _, *libraries = machine.output(VERSIONS).split()
    project = machine.path(f"{CLONE}/pyproject.toml")
    project.write_text(re.sub(r'(?m)^version = ".*"', 'version = "99"', project.read_text()))

    printed = install(machine).stderr

    assert machine.output(VERSIONS).split() == ["edged==99", *libraries]
    assert machine.path(CONFIG).read_text() == settings
    assert machine.output(ENGINE_FILES) == engine
    report = status(machine)
    assert report["state"] == "ready"
    assert report["pid"] != old_pid
    assert "TensorRT-LLM is not installed: its Jetson release runs only on" in printed
    assert machine.output(f"find {CLONE} ! -user {USER}") == ""


@pytest.mark.parametrize(
    ("user", "options", "complaint"),
    [
        ("root", "--modle tiny", "Unknown option --modle"),
        ("root", "--model --jtop", "--model needs a value"),
        ("root", "--model 'a\"b'", "cannot name a model"),
        ("root", "--model base", "Set the model there"),
        (USER, "--uninstall", "needs root"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(machine, user, options, complaint):
    settings = machine.path(CONFIG).read_text()
    refused = machine.run(f"{CLONE}/scripts/install {options}", user, check=False)
    assert refused.returncode == 1
    (line,) = refused.stderr.splitlines()
    assert complaint in line
    assert machine.path(CONFIG).read_text() == settings


def test_an_old_jetpack_is_refused(machine):
    machine.write("/etc/nv_tegra_release", "# R36 (release), REVISION: 3.0, GCID: 1\n")
    refused = machine.run(f"{CLONE}/scripts/install", check=False)
    machine.run("rm /etc/nv_tegra_release")
    assert refused.returncode == 1
    assert "This board has L4T 36.3. Flash JetPack 6.1" in refused.stderr


def test_uninstall_keeps_settings_and_engine_until_purged(machine):
    settings, engine = machine.path(CONFIG).read_text(), machine.output(ENGINE_FILES)

    install(machine, "--uninstall")

    assert machine.run("pgrep -f '^/opt/edged'", check=False).stdout == ""
    assert machine.output("find /opt /usr/local/bin /etc/systemd -name edged") == ""
    assert not re.search("edged|jtop", machine.output("systemctl list-unit-files"))
    assert machine.path(CONFIG).read_text() == settings
    assert machine.output(ENGINE_FILES) == engine

    install(machine, "--purge")

    assert machine.output("find /etc /var/lib -name 'edged*'") == ""
    assert "edged" not in machine.output("getent passwd; getent group")
