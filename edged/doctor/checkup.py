"""Which checks apply to this machine and these settings, in the order in which to mend them."""

from collections.abc import Callable, Iterator
from functools import partial

from edged import client
from edged.board.summary import summary
from edged.config import DEFAULT_SOURCE, Settings
from edged.doctor import gpu
from edged.doctor.access import check_groups
from edged.doctor.engine import check_engine, check_memory, check_served_engine
from edged.doctor.findings import Finding
from edged.doctor.jetson import check_jetpack, check_power_mode
from edged.doctor.microphone import check_served_source, check_source
from edged.engine import machine
from edged.engine.failures import explain
from edged.errors import EdgedError
from edged.protocol import BoardStatus, Status

_Checks = Iterator[tuple[str, Finding]]


def examine(settings: Settings) -> _Checks:
    """Each check's name and finding, as soon as it is known."""
    yield "jetpack", _guarded(check_jetpack)
    yield "power mode", _guarded(check_power_mode)
    yield "groups", _guarded(check_groups)
    yield from _examine_gpu(settings.backend)
    try:
        report = client.status(client.Local(settings.runtime_dir))
    except EdgedError as error:
        is_absent = isinstance(error, client.UnreachableError)
        yield "daemon", Finding("skipped" if is_absent else "failed", str(error))
        yield from _examine_at_rest(settings)
    else:
        yield from _examine_daemon(report)


def _examine_gpu(backend: str) -> _Checks:
    cuda = _guarded(partial(gpu.check_cuda, backend))
    yield "cuda", cuda
    for name, check in (("compiler", gpu.check_compiler), ("triton", gpu.check_triton)):
        is_used = cuda.state == "ok"
        yield name, _guarded(check) if is_used else Finding("skipped", "It needs CUDA.")
    yield "tensorrt-llm", _guarded(partial(gpu.check_tensorrt_llm, backend))


def _examine_at_rest(settings: Settings) -> _Checks:
    for name, source in settings.sources.items():
        yield _microphone(name), _guarded(partial(check_source, source))
    yield "memory", _guarded(partial(check_memory, settings.engine_request()))
    yield "engine", _guarded(partial(check_engine, settings.engine_request()))


def _examine_daemon(report: Status) -> _Checks:
    """A running daemon holds the microphones and the memory, which would look busy and short."""
    if report.history.detail:
        yield "daemon", Finding("failed", report.history.detail)
    else:
        yield "daemon", Finding("ok", f"running as process {report.pid}")
    for source in report.sources:
        yield _microphone(source.name), check_served_source(source)
    if planned_mib := report.engine.planned_mib:
        spare = f"{machine.available_mib()} MiB more are available"
        yield "memory", Finding("ok", f"the daemon has its {planned_mib} MiB; {spare}")
    else:
        yield "memory", Finding("skipped", "The engine is not loaded yet.")
    yield "engine", check_served_engine(report.engine)
    yield "board", _check_board(report.board)


def _check_board(board: BoardStatus) -> Finding:
    if board.state == "ok":
        return Finding("ok", summary(board))
    if board.state == "starting":
        return Finding("skipped", "jtop has not answered yet.")
    return Finding("skipped" if board.state == "absent" else "warning", board.detail)


def _microphone(source: str) -> str:
    return "microphone" if source == DEFAULT_SOURCE else f"microphone {source}"


def _guarded(check: Callable[[], Finding]) -> Finding:
    """What stops one check is that check's finding, and does not cost the others."""
    try:
        return check()
    except (EdgedError, OSError) as error:
        return Finding("failed", explain(error))
