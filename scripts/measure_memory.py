"""Compares the cuda back end's memory plan with what a real worker takes, for several budgets.

    python scripts/measure_memory.py CHECKPOINT_FOLDER 4000 2300

It needs a discrete GPU that nothing else is using. Seeded weights will do: the check is skipped.
"""

import argparse
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from edged.bench.engine import start_worker
from edged.build import builder
from edged.build.isolation import run_step
from edged.build.selection import select
from edged.config import load_settings
from edged.engine.machine import kib_field
from edged.jobs import SAMPLE_RATE, Job
from edged.samples import CHECK, read_sample


def gpu_mib() -> int:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(query))


def in_use(pid: int, idle_gpu_mib: int) -> dict[str, int]:
    status = Path(f"/proc/{pid}/status")
    host = {name: kib_field(status, name) // 1024 for name in ("RssAnon", "RssShmem", "RssFile")}
    return {"GPU": gpu_mib() - idle_gpu_mib} | host


def run_step_unchecked(name: str, *arguments: object) -> object:
    return 0.0 if name == "check_backend" else run_step(name, *arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("budgets", type=int, nargs="+", metavar="MIB")
    arguments = parser.parse_args()
    settings = load_settings(model=arguments.checkpoint, backend="cuda")
    idle_gpu_mib = gpu_mib()
    for budget in arguments.budgets:
        request = replace(settings.engine_request(), memory_mib=budget)
        with mock.patch.object(builder, "run_step", run_step_unchecked):
            part = builder.Builder(request.state_dir, select(request), lambda _: None).build("cuda")
        started = time.monotonic()
        with start_worker(request, lambda _: None) as worker:
            seconds_to_ready = time.monotonic() - started
            at_start = in_use(worker.pid, idle_gpu_mib)
            for seconds in range(1, 31):
                job = Job(np.resize(read_sample(CHECK), seconds * SAMPLE_RATE))
                drafted = replace(job, draft=worker.transcribe([job] * (1 + seconds % 4))[0])
                worker.transcribe([drafted])
            at_end = in_use(worker.pid, idle_gpu_mib)
        plan = part.plan
        *workers, supervisor = plan.serving
        # Mapped library code is left out, as MemAvailable leaves it out: the kernel can drop it.
        measured = sum(at_end.values()) - at_end["RssFile"]
        print(f"Budget {budget} MiB: batch {plan.batch}, buckets {plan.buckets}, {part.kernels}")
        print(f"  ready in {seconds_to_ready:.1f} s with {at_start}; after every length {at_end}")
        print(
            f"  worker planned {sum(item.mib for item in workers)} MiB, measured {measured} MiB; "
            f"the plan adds {supervisor.mib} for the {supervisor.name}"
        )


if __name__ == "__main__":
    main()
