"""Times the cpu back end beside faster-whisper (int8, greedy), on real weights and recordings.

    python scripts/benchmark_cpu.py CORPUS --model base               # utterances of about 5 s
    python scripts/benchmark_cpu.py CORPUS --model base --minutes 60  # one long file

Needs the extra `compare`. Both systems are told the language.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
import wave
from dataclasses import replace
from pathlib import Path

import jiwer
import numpy as np
from faster_whisper import BatchedInferencePipeline
from measure.corpus import RATE, Clip, read_audio, read_corpus
from measure.peer import Peer

from edged.bench.engine import start_worker
from edged.config import load_settings
from edged.engine.machine import kib_field
from edged.engine.recipes import known_models
from edged.jobs import Job

GREEDY = {"language": "en", "beam_size": 1, "temperature": 0, "without_timestamps": True}
PLAIN = jiwer.Compose(
    [jiwer.ToLowerCase(), jiwer.RemovePunctuation(), jiwer.RemoveMultipleSpaces()]
)


def report(truth: str, results: dict[str, tuple[float, str]]) -> None:
    for name, (seconds, text) in results.items():
        print(f"{name:<24}{seconds:8.3f} s   WER {jiwer.wer(PLAIN(truth), PLAIN(text)):.1%}")
    print(f"{results['faster-whisper'][0] / results['edged'][0]:.1f} times faster-whisper")


def time_utterances(model: str, clips: list[Clip]) -> None:
    peer = Peer(model).model
    request = replace(load_settings().engine_request(), model=model, backend="cpu")
    runs: dict[str, list[tuple[float, str]]] = {}

    def timed(name: str, began: float, text: str) -> None:
        runs.setdefault(name, []).append((time.perf_counter() - began, text))

    with start_worker(request, lambda _: None) as worker:
        for clip in [clips[0], *clips]:  # The first turn warms both up.
            job, began = Job(clip.samples, ("en",)), time.perf_counter()
            (transcript,) = worker.transcribe([job])
            timed("edged", began, transcript.text)
            job, began = replace(job, draft=transcript), time.perf_counter()
            timed("edged, correct draft", began, worker.transcribe([job])[0].text)
            began = time.perf_counter()
            segments, _ = peer.transcribe(clip.samples, **GREEDY)
            timed("faster-whisper", began, "".join(segment.text for segment in segments))
        peak_mib = kib_field(Path(f"/proc/{worker.pid}/status"), "VmHWM") // 1024
    results = {}
    for name, turns in runs.items():
        seconds, texts = zip(*turns[1:], strict=True)
        results[name] = statistics.median(seconds), " ".join(texts)
    report(" ".join(clip.text for clip in clips), results)
    print(f"Worker's peak {peak_mib} MiB; planned for all of edged {worker.ready.planned_mib} MiB")


def time_file(model: str, clips: list[Clip], minutes: float) -> None:
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        said = []
        with wave.open(file.name, "wb") as recording:
            recording.setparams((1, 2, RATE, 0, "NONE", ""))
            for clip in itertools.cycle(clips):
                if recording.tell() >= minutes * 60 * RATE:
                    break
                recording.writeframes((clip.samples * 32767).astype(np.int16).tobytes())
                said.append(clip.text)

        command = [sys.executable, "-m", "edged", "transcribe", file.name, "--model", model]
        began = time.perf_counter()
        with subprocess.Popen(
            [*command, "--backend", "cpu", "--language", "en"], stdout=subprocess.PIPE, text=True
        ) as ours:
            lines, peaks = [], []
            for line in ours.stdout:
                lines.append(line.strip())
                peaks.append(resident_mib(ours.pid))
        results = {"edged": (time.perf_counter() - began, " ".join(lines))}
        quarters = [max(quarter) for quarter in np.array_split(peaks, 4)]
        print("edged's resident MiB, by quarter of the file:", *quarters)

        pipeline = BatchedInferencePipeline(Peer(model).model)
        began = time.perf_counter()
        # faster-whisper's own reader passes an option that recent PyAV releases refuse.
        segments, _ = pipeline.transcribe(read_audio(Path(file.name)), **GREEDY)
        text = "".join(segment.text for segment in segments)
        results["faster-whisper"] = time.perf_counter() - began, text
    report(" ".join(said), results)


def resident_mib(pid: int) -> int:
    """Of a process and its children."""
    listing = subprocess.check_output(["ps", "-o", "rss=", "--pid", f"{pid}", "--ppid", f"{pid}"])
    return sum(map(int, listing.split())) // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", choices=known_models(), default="base")
    parser.add_argument("--count", type=int, default=15, help="how many utterances")
    parser.add_argument("--minutes", type=float, help="join the clips into a file this long")
    arguments = parser.parse_args()
    clips = [clip for clip in read_corpus(arguments.corpus) if clip.language == "en"]
    if arguments.minutes:
        time_file(arguments.model, clips, arguments.minutes)
    else:
        clips.sort(key=lambda clip: abs(len(clip.samples) - 5 * RATE))
        time_utterances(arguments.model, clips[: arguments.count])


if __name__ == "__main__":
    main()
