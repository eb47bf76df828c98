"""An engine worker with no model: its transcript is the length of the audio.

It obeys DOUBLE_DIR/behaviour.json, which it reads before each batch, and writes what it was given
to DOUBLE_DIR/batches. Exceptions go through the real worker's handler.
"""

import json
import os
import pickle
import signal
import time
from pathlib import Path

import numpy as np

from edged.daemon import worker
from edged.jobs import SAMPLE_RATE, Batch, Done, Progress, Ready, Transcript
from edged.protocol import Word

FOLDER = Path(os.environ["DOUBLE_DIR"])
BEHAVIOUR = FOLDER / "behaviour.json"


def behaviour():
    try:
        return json.loads(BEHAVIOUR.read_text())
    except FileNotFoundError:
        return {}


def fail(fault):
    if fault == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "cuda":
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    if fault == "memory":
        raise RuntimeError('NVML_SUCCESS == r INTERNAL ASSERT FAILED at "CUDACachingAllocator.cpp"')
    while fault == "hang":
        time.sleep(60)


def transcript(job, wanted):
    text = wanted.get("text", f"heard {len(job.samples)} samples")
    # One "word", from the first loud sample to the last.
    loud = np.flatnonzero(abs(job.samples) > 0.02) / SAMPLE_RATE
    words = (Word(text, float(loud[0]), float(loud[-1]), 0.9),) if len(loud) else ()
    return Transcript(
        text,
        wanted.get("language", job.languages[0] if job.languages else "en"),
        0.9,
        (1,),
        words=words if job.word_times else None,
        language_is_sure=wanted.get("sure", False),
    )


def answer(link, jobs):
    wanted = behaviour()
    if wanted.get("keep_jobs"):
        for job in jobs:
            draft = FOLDER / "job.new"
            draft.write_bytes(pickle.dumps(job))
            draft.replace(FOLDER / f"{time.monotonic_ns():020}.job")
    with (FOLDER / "batches").open("a") as log:
        rows = [[len(job.samples), job.partial, job.draft and job.draft.text] for job in jobs]
        print(json.dumps(rows), file=log)
    if "fault" in wanted and any(len(job.samples) > wanted.get("over", 0) for job in jobs):
        if wanted.get("once"):
            BEHAVIOUR.unlink()
        fail(wanted["fault"])
    while behaviour().get("hold"):
        if link.has_message():
            return None
        time.sleep(0.002)
    return tuple(transcript(job, wanted) for job in jobs)


def serve(link):
    link.receive()
    link.send(Progress("Loading the double"))
    while behaviour().get("building"):
        time.sleep(0.02)
    fail(behaviour().get("fault_at_start"))
    able = {"can_translate": True, "can_time_words": True, "batch": 4, "languages": ("en", "de")}
    able |= behaviour().get("ready", {})
    link.send(Ready("cpu", "double", kernels="none", planned_mib=0, **able))
    while True:
        if isinstance(message := link.receive(), Batch):
            began = time.monotonic()
            transcripts = answer(link, message.jobs)
            link.send(Done(transcripts, behaviour().get("seconds", time.monotonic() - began)))


if __name__ == "__main__":
    worker.serve = serve
    worker.main()
