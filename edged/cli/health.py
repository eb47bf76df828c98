"""A daemon's status in words."""

from datetime import timedelta

from edged.board.summary import summary
from edged.cli.text import printable
from edged.protocol import EngineStatus, SourceStatus, Status

SILENT = "silent: only zeros arrive, so check that it is not muted"


def describe(report: Status) -> str:
    rows = [
        ("edged", report.state, describe_host(report)),
        ("engine", report.engine.state, describe_engine(report.engine)),
        *((source.name, source.state, _describe_source(source)) for source in report.sources),
        ("history", report.history.state, report.history.detail),
        ("board", report.board.state, summary(report.board)),
    ]
    width = max(len(name) for name, _, _ in rows)
    return "\n".join(
        printable(f"{name:<{width}}  {state:<10}  {detail}".rstrip())
        for name, state, detail in rows
    )


def describe_host(report: Status) -> str:
    return f"on {report.host}, up {timedelta(seconds=round(report.uptime_seconds))}"


def describe_engine(engine: EngineStatus) -> str:
    counts = {"restarts": engine.restarts, "utterances lost": engine.dropped_finals}
    parts = [engine.detail or f"{engine.model} on {engine.backend} ({engine.kernels} kernels)"]
    if engine.backlog_seconds:
        parts.append(f"{engine.backlog_seconds:.0f} s waiting")
    return _with_counts(parts, counts)


def _describe_source(source: SourceStatus) -> str:
    parts = [source.detail or source.device or source.input]
    if source.muted:
        parts.append("muted until `edged talk`" if source.push_to_talk else "muted")
    elif source.silent:
        parts.append(SILENT)
    elif source.state == "listening":
        parts.append(f"{round(source.level_db)} dB")
    if source.latency_ms is not None:
        parts.append(f"latency {source.latency_ms:.0f} ms")
    return _with_counts(parts, {"finals": source.seq, "gaps": source.gaps})


def _with_counts(parts: list[str], counts: dict[str, int]) -> str:
    return "; ".join(parts + [f"{name}: {count}" for name, count in counts.items() if count])
