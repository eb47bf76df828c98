"""Scores what edged publishes, speech detection included. docs/accuracy.md explains each trial.

    python scripts/evaluate.py SPEECH TRIAL... [--model base] [--half held-out] [--peer]

SPEECH holds the corpus folders nonspeech, commands, librispeech, multilingual and spontaneous.
"""

import argparse
import csv
import statistics
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from measure.corpus import HALVES, RATE, Clip, add_noise, read_audio, read_corpus
from measure.engine import load_engine
from measure.live import finals, in_a_room, text_of, utterances
from measure.scoring import Scorer, matching

from edged.config import Settings
from edged.engine.recipes import known_models
from edged.jobs import Job
from edged.speech.stabiliser import Stabiliser
from edged.whisper.transcriber import Transcriber
from edged.words import letters_of, split_words

DISHES = "nonspeech/ambient/doing-the-dishes.flac"
ROOM_TONE = "nonspeech/ambient/background-noise.flac"


@dataclass
class Trials:
    speech: Path
    model: str
    half: str
    count: int | None
    peer: bool

    @cached_property
    def engine(self) -> Transcriber:
        return load_engine(self.model)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(known_models()[self.model].hub_id)

    @cached_property
    def _peer(self) -> Any:
        from measure.peer import Peer

        return Peer(self.model)

    def clips(self, corpus: str, prefix: str = "") -> list[Clip]:
        return read_corpus(self.speech / corpus, self.count, prefix, half=self.half)

    def right(self, clips: list[Clip], texts: list[str]) -> str:
        pairs = zip(clips, texts, strict=True)
        right = sum(not self.scorer.errors([clip], [clip.text], [text])[0] for clip, text in pairs)
        return f"{right} of {len(clips)} right, {texts.count('')} with no text"

    def told(self, clips: list[Clip], **options: Any) -> list[str]:
        return [
            text_of(self.engine, in_a_room(clip.samples), languages=(clip.language,), **options)
            for clip in clips
        ]

    def phantoms(self) -> None:
        clips = self.clips("nonspeech")
        texts = {clip.name: text_of(self.engine, in_a_room(clip.samples)) for clip in clips}
        invented = {name: text for name, text in texts.items() if text}
        print(f"edged: text for {len(invented)} of {len(clips)} clips", invented)
        if self.peer:
            theirs = [self._peer.transcribe(clip.samples, vad_filter=True) for clip in clips]
            print(f"faster-whisper: text for {sum(bool(heard['text']) for heard in theirs)}")

    def room(self) -> None:
        """An hour of room tone and hum, whose level changes each minute."""
        random, minute = np.random.default_rng(0), 60 * RATE
        tone, seconds = read_audio(self.speech / ROOM_TONE), np.arange(minute) / RATE
        minutes = []
        for _ in range(60):
            hum = np.sin(2 * np.pi * 50 * seconds) + np.sin(2 * np.pi * 150 * seconds) / 3
            mixed = add_noise(np.resize(tone / tone.std(), minute), hum, random.integers(99))
            mixed += random.normal(0, random.uniform(0.05, 1), minute)
            minutes.append((mixed * 10 ** (random.uniform(-60, -30) / 20)).astype(np.float32))
        print("Finals in an hour:", [f.text for f in finals(self.engine, np.concatenate(minutes))])

    def commands(self) -> None:
        clips = self.clips("commands")
        print("edged:", self.right(clips, self.told(clips)))
        if self.peer:
            theirs = [self._peer.transcribe(clip.samples, language=clip.language) for clip in clips]
            print("faster-whisper:", self.right(clips, [heard["text"] for heard in theirs]))

    def hard_commands(self) -> None:
        clips = self.clips("commands")
        quiet = [replace(clip, samples=clip.samples * 0.01 / clip.samples.std()) for clip in clips]
        print("At -40 dBFS:", self.right(clips, self.told(quiet)))
        noisy = read_corpus(self.speech / "commands", noise=self.speech / DISHES, half=self.half)
        print("Over washing-up at 5 dB:", self.right(noisy, self.told(noisy)))

    def long_form(self) -> None:
        clips = read_corpus(self.speech / "spontaneous", prefix="longform")
        systems = {"edged": self.told(clips)}
        searches = {"faster-whisper": {}, "faster-whisper, greedy": {"beam_size": 1}}
        for name, options in searches.items() if self.peer else ():
            theirs = [self._peer.transcribe(c.samples, language="en", **options) for c in clips]
            systems[name] = [heard["text"] for heard in theirs]
        for name, texts in systems.items():
            errors, words = self.scorer.errors(clips, [clip.text for clip in clips], texts)
            print(f"{name}: WER {100 * errors / words:.2f} ({errors} of {words} words)")

    def language(self) -> None:
        words = [clip for clip in self.clips("commands") if " " not in clip.text]
        sentences = [clip for clip in self.clips("multilingual") if clip.language != "en"]

        def report(name: str, clips: list[Clip], options: Any) -> None:
            pairs = [
                (final.language, clip.language)
                for clip in clips
                for final in finals(self.engine, in_a_room(clip.samples), **options(clip))
            ]
            print(f"{name}: {sum(heard == said for heard, said in pairs)} of {len(pairs)} right")

        report("One word, first on its source", words, lambda _: {})
        report("One word, after its language", words, lambda c: {"usual_language": c.language})
        report("A sentence, first on its source", sentences, lambda _: {})
        report("A sentence, after English", sentences, lambda _: {"usual_language": "en"})
        french = [clip for clip in self.clips("commands") if clip.language == "fr"]
        report("A French command, first on its source", french, lambda _: {})
        report("A French command, after English", french, lambda _: {"usual_language": "en"})

    def stability(self) -> None:
        """With a partial every interval, as on a GPU. Word ends come from the final."""
        interval = Settings().partial_interval_ms * RATE // 1000
        foreign = read_corpus(self.speech / "multilingual", half=self.half)
        unspaced = [clip for clip in foreign if clip.language in ("zh", "ja")]
        for name, clips in ("English", self.clips("librispeech")), ("zh and ja", unspaced):
            waits, stable_words, contradicted, final_words = [], 0, 0, 0
            for clip in clips:
                for span in utterances(in_a_room(clip.samples)):
                    job = Job(span.samples, (clip.language,), voice=span.voice, word_times=True)
                    final = self.engine.transcribe([job])[0].words or ()
                    stabiliser, guess, stable, since = Stabiliser(), None, [], []
                    for end in range(
                        span.start - span.origin + interval, len(job.samples), interval
                    ):
                        part = Job(job.samples[:end], job.languages, guess, True, span.voice)
                        (guess,) = self.engine.transcribe([part])
                        stable = split_words(stabiliser.update(guess.text)[1])
                        since += [end / RATE] * (len(stable) - len(since))
                    kept = matching(_keys(stable), _keys([word.text for word in final]))
                    waits += [since[early] - final[late].end for early, late in kept]
                    stable_words += len(stable)
                    contradicted += len(stable) - len(kept)
                    final_words += len(final)
            print(
                f"{name}: stable {statistics.median(waits):.2f} s after the word "
                f"(p90 {np.percentile(waits, 90):.2f}); {stable_words} of {final_words} words "
                f"were stable before the final, which contradicted {contradicted}"
            )

    def vocabulary(self) -> None:
        """One list for all clips: each word said in them that is not one token to Whisper."""
        clips, lexicon = self.clips("librispeech"), self.engine.lexicon
        said = [self.scorer.units(clip.text, "en").split() for clip in clips]
        spoken = sorted({word for words in said for word in words if word.isalpha()})
        terms = tuple(word for word in spoken if not lexicon.is_common(word))
        print(f"{len(terms)} terms, said {sum(word in terms for w in said for word in w)} times")
        for name, listed in ("Without", ()), ("With", terms):
            missed, others, false = 0, 0, 0
            for words, text in zip(said, self.told(clips, vocabulary=listed), strict=True):
                heard = self.scorer.units(text, "en").split()
                right = dict(matching(words, heard))
                wrong = [word for place, word in enumerate(words) if place not in right]
                missed += sum(word in terms for word in wrong)
                others += sum(word not in terms for word in wrong)
                false += sum(w in terms and n not in right.values() for n, w in enumerate(heard))
            print(f"{name}: {missed} terms and {others} other words missed, {false} false terms")
        noise = [
            text_of(self.engine, in_a_room(clip.samples), vocabulary=terms)
            for clip in self.clips("nonspeech")
        ]
        false = sum(letters_of(word) in terms for text in noise for word in split_words(text))
        print(f"Terms heard in {len(noise)} wordless clips: {false}")

    def word_times(self) -> None:
        with (self.speech / "spontaneous/ami-words.tsv").open(encoding="utf-8") as table:
            rows = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
        rows.sort(key=lambda row: float(row["start"]))
        errors: dict[str, list[tuple[float, float]]] = {}
        for clip in self.clips("spontaneous", "ami"):
            said = [row for row in rows if row["file"] == clip.name]
            ours = finals(self.engine, clip.samples, languages=("en",), word_times=True)
            systems = {"edged": [(w.text, w.start, w.end) for f in ours for w in f.words]}
            if self.peer:
                theirs = self._peer.transcribe(clip.samples, language="en", word_timestamps=True)
                systems["faster-whisper"] = theirs["words"]
            for name, heard in systems.items():
                pairs = matching(_keys([r["word"] for r in said]), _keys([w[0] for w in heard]))
                errors.setdefault(name, []).extend(
                    (heard[h][1] - float(said[s]["start"]), heard[h][2] - float(said[s]["end"]))
                    for s, h in pairs
                )
        for name, found in errors.items():
            starts, ends = 1000 * np.percentile(np.abs(found), [50, 90], axis=0).T.round(3)
            print(f"{name}: {len(found)} words; median and p90 in ms: starts {starts}, ends {ends}")


def _keys(words: list[str]) -> list[str]:
    return [letters_of(word) or "-" for word in words]


def main() -> None:
    trials = (
        "phantoms room commands hard_commands long_form language stability vocabulary word_times"
    )
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("trials", nargs="+", choices=trials.split())
    parser.add_argument("--model", choices=known_models(), default="base")
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--count", type=int, help="use this many clips of each set, evenly spread")
    parser.add_argument("--peer", action="store_true", help="score faster-whisper too")
    arguments = vars(parser.parse_args())
    names = arguments.pop("trials")
    runner = Trials(**arguments)
    for name in names:
        print(f"# {name}: {runner.model}, {runner.half}", flush=True)
        getattr(runner, name)()


if __name__ == "__main__":
    main()
