"""`edged bench`: this device's speed."""

import statistics
from typing import TYPE_CHECKING

import msgspec

from edged import client
from edged.cli import options
from edged.cli.build import progress_display
from edged.cli.text import printable
from edged.config import load_settings
from edged.errors import EdgedError

if TYPE_CHECKING:
    from edged.bench.live import LiveFigures

_SENTENCES = 4
_IDLE_SECONDS = 3


def bench(
    config: options.Config = None,
    model: options.Model = None,
    backend: options.Backend = None,
    json: options.Json = False,
) -> None:
    """Measure this device's speed, on bundled speech. Takes about a minute."""
    from edged.bench.engine import start_worker, time_engine
    from edged.bench.live import measure_live
    from edged.jobs import Progress
    from edged.samples import CHECK, read_sample

    settings = load_settings(config, model=model, backend=backend)
    if client.Local(settings.runtime_dir).find("query"):
        raise EdgedError(
            "A daemon is running, and a second engine might not fit beside it; stop it first."
        )
    with progress_display() as report:
        with start_worker(settings.engine_request(), report) as worker:
            report(Progress("Timing the engine"))
            engine_ms = time_engine(worker)
        report(Progress("Timing the daemon, in real time"))
        live = measure_live(settings, [read_sample(CHECK)] * _SENTENCES, _IDLE_SECONDS)

    ready = worker.ready
    if json:
        engine = {"model": ready.model, "backend": ready.backend, "kernels": ready.kernels}
        print(msgspec.json.encode(engine | {"engine_ms": engine_ms, "live": live}).decode())
        return
    print(f"{printable(ready.model)} on {ready.backend} ({ready.kernels} kernels)")
    rows = {f"Engine, {name}": f"{ms:.1f} ms" for name, ms in engine_ms.items()}
    print_rows(rows | live_rows(live))


def live_rows(live: "LiveFigures") -> dict[str, str]:
    delays = sorted(live.delays_ms)
    delay = "no final arrived"
    if delays:
        p95 = delays[round(0.95 * (len(delays) - 1))]
        delay = f"median {statistics.median(delays):.0f} ms, p95 {p95:.0f} ms, of {len(delays)}"
    idle = f"{live.idle_core_share:.1%} of a core, engine {live.idle_engine_seconds:.3f} s"
    return {
        "Start-up to ready": f"{live.ready_seconds:.1f} s",
        f"Speech end to final ({live.silence_ms} ms silence)": delay,
        "Engine busy during steady talk": f"{live.engine_busy_share:.1%}",
        "Idle in a quiet room": idle,
        "Peak resident memory": ", ".join(f"{n} {mib} MiB" for n, mib in live.resident_mib.items()),
    }


def print_rows(rows: dict[str, str]) -> None:
    for name, value in rows.items():
        print(f"{name:<39}{value}")
