"""What this machine has: its Jetson module, its GPU and its memory."""

import ctypes
import platform
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from edged.engine.plan import MIB
from edged.engine.recipes import backend_recipes, modules

ROOT = Path("/")

# From CUdevice_attribute, in cuda.h.
_MULTIPROCESSOR_COUNT = 16
_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76


@dataclass(frozen=True)
class Gpu:
    name: str
    architecture: str
    multiprocessors: int
    driver: int


@cache
def find_gpu() -> Gpu | None:
    """Asks the driver itself, which takes no context, no torch and no NVML."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    device, version = ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        return None

    def attribute(number: int) -> int:
        value = ctypes.c_int()
        driver.cuDeviceGetAttribute(ctypes.byref(value), number, device)
        return value.value

    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDriverGetVersion(ctypes.byref(version))
    architecture = f"sm_{attribute(_CAPABILITY_MAJOR)}{attribute(_CAPABILITY_MINOR)}"
    return Gpu(name.value.decode(), architecture, attribute(_MULTIPROCESSOR_COUNT), version.value)


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def is_jetson(root: Path = ROOT) -> bool:
    compatible = _read(root / "proc/device-tree/compatible")
    return "nvidia,tegra" in compatible or (root / "etc/nv_tegra_release").exists()


def find_module(root: Path = ROOT) -> str | None:
    compatible = _read(root / "proc/device-tree/compatible")
    for name, module in modules().items():
        if any(number in compatible for number in module.part_numbers):
            return name
    return None


def kib_field(path: Path, name: str) -> int:
    """A line such as "MemAvailable: 123 kB" in a file of /proc."""
    fields = dict(line.split(":", 1) for line in path.read_text().splitlines())
    return int(fields[name].split()[0])


def available_mib(root: Path = ROOT) -> int:
    """What could be taken without swap. cudaMemGetInfo would miss Tegra's reclaimable cache."""
    available = kib_field(root / "proc/meminfo", "MemAvailable") * 1024
    return min([available, *_cgroup_headroom(root)]) // MIB


def _cgroup_headroom(root: Path) -> list[int]:
    """Bytes left under each limit on our cgroup and its ancestors, in either cgroup version."""
    headroom = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers == "":
            mount, limits, used = "", ["memory.max", "memory.high"], "anon"
        elif "memory" in controllers.split(","):
            mount, limits, used = "memory", ["memory.limit_in_bytes"], "total_rss"
        else:
            continue
        group = Path(path.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / mount / part for part in (group, *group.parents)):
            counters = dict(map(str.split, _read(folder / "memory.stat").splitlines()))
            for limit in (_read(folder / name).strip() for name in limits):
                if limit.isdigit():
                    headroom.append(int(limit) - int(counters.get(used, 0)))
    return headroom


def installed_version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def environment(backend: str) -> dict[str, str]:
    """All that a back end's part of an engine depends on, besides the weights."""
    recipe = backend_recipes()[backend]
    facts = {name: installed_version(name) or "none" for name in recipe.libraries}
    facts["processor"] = platform.machine()
    if recipe.gpu and (gpu := find_gpu()):
        facts["GPU"] = f"{gpu.name}, {gpu.architecture}, {gpu.multiprocessors} SMs"
        facts["CUDA driver"] = str(gpu.driver)
        facts["L4T"] = _read(ROOT / "etc/nv_tegra_release").partition(", GCID")[0].strip("# ")
    return facts
