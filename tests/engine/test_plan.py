import json
import subprocess
import sys
from itertools import pairwise

import pytest

from edged.build.checkpoint import Checkpoint
from edged.build.selection import select
from edged.engine import machine
from edged.engine.failures import explain
from edged.engine.plan import best_plan, plans
from edged.engine.recipes import known_models
from edged.errors import EdgedError
from edged.jobs import EngineRequest

TURBO = known_models()["turbo"].dimensions


def edged_plan(*options):
    command = [sys.executable, "-m", "edged", "build", "--plan", "--json", *options]
    result = subprocess.run(command, capture_output=True, text=True)
    return result.returncode, json.loads(result.stdout)


def test_a_reader_that_leaves_early_is_not_called_an_engine_failure():
    command = [sys.executable, "-u", "-m", "edged", "build", "--plan", "--module", "orin-nano-8gb"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_shrinking_budget_gives_up_batch_then_buckets_then_the_padding_cache():
    choices = list(plans("cuda", TURBO))
    assert all(first.total_mib > second.total_mib for first, second in pairwise(choices))
    assert [best_plan("cuda", TURBO, plan.total_mib) for plan in choices] == choices
    given_up = [
        "batch" if a.batch > b.batch else "cache" if a.buckets[0] < b.buckets[0] else "buckets"
        for a, b in pairwise(choices)
    ]
    assert list(dict.fromkeys(given_up)) == ["batch", "buckets", "cache"]


def test_plans_turbo_for_another_board_within_2560_mib():
    status, plan = edged_plan("--module", "orin-nano-8gb", "--memory-mib", "2560")
    assert (status, plan["fits"], plan["model"], plan["backend"]) == (0, True, "turbo", "cuda")
    assert plan["total_mib"] == sum(item["mib"] for item in plan["serving"]) <= 2560
    assert plan["buckets"][0] < 400


def test_a_plan_that_does_not_fit_names_the_shortfall_and_a_model_that_does():
    status, plan = edged_plan("--module", "orin-nano-8gb", "--memory-mib", "1900")
    assert (status, plan["fits"]) == (1, False)
    assert f"{plan['total_mib'] - 1900} more" in plan["reason"]
    model = plan["reason"].split("fits is ")[1].split(". ")[0]
    assert edged_plan("--module", "orin-nano-8gb", "--memory-mib", "1900", "--model", model)[0] == 0


@pytest.mark.parametrize("model", ["tiny", "tiny.en", "base", "small", "turbo"])
def test_the_recipes_agree_with_the_hub(model):
    assert Checkpoint(model, print).dimensions() == known_models()[model].dimensions


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


MEMINFO = {"proc/meminfo": "MemFree: 1024 kB\nMemAvailable: 4096000 kB\nSwapFree: 9000000 kB\n"}
GIB = 1 << 30


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 4000),
        ({"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "max\n"}, 4000),
        (
            {
                "proc/self/cgroup": "0::/a/b\n",
                "sys/fs/cgroup/a/memory.max": f"{3 * GIB}\n",
                "sys/fs/cgroup/a/memory.stat": f"anon {GIB}\nfile {GIB}\n",
            },
            2048,
        ),
        (
            {
                "proc/self/cgroup": "4:memory:/a\n2:cpu,cpuacct:/\n",
                "sys/fs/cgroup/memory/a/memory.limit_in_bytes": f"{GIB}\n",
            },
            1024,
        ),
    ],
)
def test_the_budget_heeds_cgroups_and_ignores_swap(tmp_path, files, expected):
    assert machine.available_mib(lay_out(tmp_path, MEMINFO | files)) == expected


@pytest.mark.parametrize(
    ("compatible", "module"),
    [
        ("nvidia,p3768-0000+p3767-0005-super\0nvidia,p3767-0005\0", "orin-nano-8gb"),
        ("nvidia,p3768-0000+p3767-0004\0", "orin-nano-4gb"),
        ("nvidia,p3768-0000+p3767-0001\0", "orin-nx-8gb"),
        ("nvidia,p3768-0000+p3767-0000\0", "orin-nx-16gb"),
        ("nvidia,p3737-0000+p3701-0004\0", "agx-orin-32gb"),
        ("nvidia,p3737-0000+p3701-0005\0", "agx-orin-64gb"),
    ],
)
def test_names_the_module_from_the_device_tree(tmp_path, compatible, module):
    assert not machine.is_jetson(tmp_path)
    lay_out(tmp_path, {"proc/device-tree/compatible": compatible + "nvidia,tegra234\0"})
    assert machine.is_jetson(tmp_path)
    assert machine.find_module(tmp_path) == module


def test_without_a_gpu_a_laptop_gets_base_and_a_jetson_an_error(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "find_gpu", lambda: None)
    monkeypatch.setattr(machine, "is_jetson", lambda: False)
    selection = select(EngineRequest(tmp_path))
    assert (selection.model, selection.backends) == ("base", ("cpu",))
    assert "base" in selection.note
    monkeypatch.setattr(machine, "is_jetson", lambda: True)
    with pytest.raises(EdgedError, match="GPU cannot be opened"):
        select(EngineRequest(tmp_path))


def test_tegras_nvml_assertion_is_called_what_it_is():
    error = RuntimeError('NVML_SUCCESS == r INTERNAL ASSERT FAILED at "CUDACachingAllocator.cpp"')
    assert "ran out of memory" in explain(error)
