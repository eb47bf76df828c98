"""Plays a corpus's recordings to a real daemon, in real time, and times the finals.

    python scripts/benchmark_live.py CORPUS [--count 20] [--prefix test-clean]

The model, the back end and the timing come from the usual settings, such as EDGED_MODEL.
"""

import argparse
from pathlib import Path

import jiwer
from measure.corpus import read_corpus

from edged.bench.live import measure_live
from edged.cli.bench import live_rows, print_rows
from edged.config import load_settings

IDLE_SECONDS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--prefix", default="")
    arguments = parser.parse_args()
    clips = read_corpus(arguments.corpus, arguments.count, arguments.prefix)
    live = measure_live(load_settings(), [clip.samples for clip in clips], IDLE_SECONDS)
    plain = jiwer.Compose([jiwer.ToLowerCase(), jiwer.RemovePunctuation()])
    error = jiwer.wer(plain(" ".join(clip.text for clip in clips)), plain(" ".join(live.texts)))
    print_rows(live_rows(live) | {"WER at the subscriber": f"{error:.1%}"})
    print("Delays in ms:", *(round(delay) for delay in live.delays_ms))


if __name__ == "__main__":
    main()
