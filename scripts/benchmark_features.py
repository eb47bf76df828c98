"""Times each option of a job, with real weights, on the 15 recordings nearest to a length.

    python scripts/benchmark_features.py CORPUS [--model base] [--seconds 5]

The terms are the corpus's words that are not one token to Whisper.
"""

import argparse
import statistics
import time
from pathlib import Path

from measure.corpus import RATE, read_corpus
from measure.engine import load_engine

from edged.jobs import Context, Job

CLIPS = 15
FEW_TERMS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", default="base")
    parser.add_argument("--seconds", type=float, default=5)
    arguments = parser.parse_args()
    engine, clips = load_engine(arguments.model), read_corpus(arguments.corpus)
    words = sorted({word for clip in clips for word in clip.text.lower().split()})
    terms = tuple(word for word in words if not engine.lexicon.is_common(word))
    clips.sort(key=lambda clip: abs(len(clip.samples) - arguments.seconds * RATE))
    variants = {
        "A partial, with no second look": {"partial": True},
        "Plain": {},
        "Phantom check and usual language": {"voice": 0.99, "usual_language": "en"},
        "Context": {"context": Context(" ".join(clip.text for clip in clips[-20:]).lower(), "en")},
        "Word times": {"word_times": True},
        f"{FEW_TERMS} terms": {"vocabulary": terms[:: max(1, len(terms) // FEW_TERMS)][:FEW_TERMS]},
        f"{len(terms)} terms": {"vocabulary": terms},
    }
    seconds: dict[str, list[float]] = {name: [] for name in variants}
    for clip in clips[:CLIPS] * 2:  # The first turn warms up.
        for name, options in variants.items():
            began = time.perf_counter()
            engine.transcribe([Job(clip.samples, **options)])
            seconds[name].append(time.perf_counter() - began)
    for name, turns in seconds.items():
        median, slowest = (1000 * pick(turns[CLIPS:]) for pick in (statistics.median, max))
        print(f"{name:<34}{median:8.1f} ms, at most {slowest:.1f}")


if __name__ == "__main__":
    main()
