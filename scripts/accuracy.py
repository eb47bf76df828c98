"""Scores a corpus folder with edged's default settings, beside the full-window float32 model.

    python scripts/accuracy.py CORPUS [--model base] [--count 30] [--noise FILE] [--rooms FOLDER]

CORPUS has a manifest.tsv with the columns file, language and text. Both systems detect the
language themselves. Exits with 1 if edged loses more than the allowance.
"""

import argparse
import sys
from pathlib import Path

from measure.corpus import read_corpus
from measure.engine import load_engine
from measure.reference import Reference
from measure.scoring import Scorer

from edged.engine.recipes import known_models
from edged.jobs import Job


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", choices=known_models(), default="base")
    parser.add_argument("--count", type=int, help="score this many clips, evenly spread")
    parser.add_argument("--prefix", default="", help="score the files whose names start so")
    parser.add_argument("--noise", type=Path, help="a recording to mix in at 5 dB")
    parser.add_argument("--rooms", type=Path, help="a folder of room responses to convolve with")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/edged-reference")
    parser.add_argument("--no-reference", action="store_true", help="score edged alone")
    parser.add_argument("--differences", action="store_true", help="print where the two differ")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    clips = read_corpus(
        arguments.corpus, arguments.count, arguments.prefix, arguments.noise, arguments.rooms
    )
    transcriber = load_engine(arguments.model)
    hub_id = known_models()[arguments.model].hub_id
    scorer, truths = Scorer(hub_id), [clip.text for clip in clips]

    def report(name: str, results: list[list[tuple[str, str]]]) -> tuple[list[str], int, int, int]:
        texts = [" ".join(text for text, _ in pieces) for pieces in results]
        errors, words = scorer.errors(clips, truths, texts)
        right = sum(p[0][1] == clip.language for p, clip in zip(results, clips, strict=True))
        print(
            f"{name:<10} WER {100 * errors / words:5.2f} ({errors} of {words} words), "
            f"language right on {right} of {len(clips)}"
        )
        return texts, errors, words, right

    ours = [[transcriber.transcribe([Job(w)])[0] for w in clip.windows()] for clip in clips]
    texts, errors, words, right = report("edged", [[(t.text, t.language) for t in p] for p in ours])
    print(f"{'':<10} {sum(t.retried for p in ours for t in p)} redone with the full window")
    if arguments.no_reference:
        return

    reference = Reference(hub_id, arguments.cache)
    theirs = [[reference.transcribe(window) for window in clip.windows()] for clip in clips]
    their_texts, their_errors, _, their_right = report("reference", theirs)
    differing, their_words = scorer.errors(clips, their_texts, texts)
    same = sum(a[0].language == b[0][1] for a, b in zip(ours, theirs, strict=True))
    print(f"They differ in {differing} of {their_words} words; same language on {same} clips.")
    for clip, text, their_text in zip(clips, texts, their_texts, strict=True):
        if arguments.differences and scorer.errors([clip], [their_text], [text])[0]:
            print(f"{clip.name}\n  edged      {text}\n  reference  {their_text}")
    allowance = max(0.003 * words, 0.05 * their_errors, 2)
    print(f"Words lost: {errors - their_errors}, where {allowance:.1f} are allowed.")
    sys.exit(errors - their_errors > allowance or right < their_right)


if __name__ == "__main__":
    main()
