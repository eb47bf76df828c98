"""Times the cuda back end beside a peer, at a model's shapes with seeded weights.

    python scripts/benchmark_gpu.py TEMPLATE WORK            # the whole GPU, beside CTranslate2
    python scripts/benchmark_gpu.py TEMPLATE WORK --sms 8    # beside float16 PyTorch in graphs

TEMPLATE is a folder with the model's config and tokenizer files. WORK keeps what is converted.
"""

import argparse
import gc
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from measure.seeded import FixedLength, write_seeded_checkpoint
from measure.timing import median_ms

from edged.backends import cuda
from edged.backends.graphs import GraphRunner
from edged.backends.native import NativeBackend
from edged.backends.triton_ops import TritonOps
from edged.build.calibrate import calibrate
from edged.build.checkpoint import Checkpoint
from edged.build.convert import convert
from edged.engine.manifest import Site
from edged.engine.plan import MIB, plans
from edged.jobs import MAX_JOB_SAMPLES, SAMPLE_RATE, Job, Samples
from edged.samples import CHECK, read_sample
from edged.whisper.backend import Backend
from edged.whisper.features import LogMel
from edged.whisper.ops import Ops
from edged.whisper.runner import Runner
from edged.whisper.transcriber import Transcriber

SECONDS = 5
TOKENS_A_SECOND = 4


def ignore(*_: object) -> None:
    pass


def speech(seconds: int) -> Samples:
    return np.resize(read_sample(CHECK), seconds * SAMPLE_RATE)


def make_site(template: Path, work: Path, quantise: bool) -> Site:
    if not (work / "checkpoint").exists():
        write_seeded_checkpoint(template, work / "checkpoint")
    checkpoint = Checkpoint(str(work / "checkpoint"), ignore)
    dimensions = checkpoint.dimensions()
    weights = work / ("int8" if quantise else "float")
    if not weights.exists():
        weights.mkdir()
        convert(checkpoint, weights, ignore, quantise)
        calibrate(weights, dimensions, ignore)
    kernels = "triton" if quantise else "pytorch"
    return Site(weights, work, dimensions, next(plans("cuda", dimensions)), kernels)


def time_backend(
    backend: Backend,
    site: Site,
    seconds: int = SECONDS,
    sources: int = 1,
    draft: bool = False,
    full_window: bool = False,
) -> float:
    """From samples in host memory to text, language detection included."""
    tokens = seconds * TOKENS_A_SECOND
    transcriber = Transcriber(backend, FixedLength(site.weights, tokens), ignore, full_window)
    job = Job(speech(seconds), partial=True)
    (plain,) = transcriber.transcribe([job])
    jobs = [replace(job, draft=plain if draft else None)] * sources
    if len(transcriber.transcribe(jobs)[0].tokens) != tokens:
        raise SystemExit(f"The model did not give {tokens} tokens")
    return median_ms(lambda: transcriber.transcribe(jobs))


def time_without_each_lever(site: Site) -> dict[str, float]:
    device = cuda.cuda_device()
    untuned, plain = TritonOps(device, {}), Ops(device, torch.float16)
    variants = {
        "5 s, default tiles": (untuned, GraphRunner(device)),
        "5 s, default tiles, no graphs": (untuned, Runner(device)),
        "5 s, PyTorch's operations": (plain, GraphRunner(device)),
    }
    return {
        name: time_backend(NativeBackend(site, ops, runner, cuda.WIDTHS, ignore), site)
        for name, (ops, runner) in variants.items()
    }


def convert_for_ctranslate2(work: Path) -> Path:
    import ctranslate2

    folder = work / "ctranslate2"
    if not folder.exists():
        converter = ctranslate2.converters.TransformersConverter(str(work / "checkpoint"))
        converter.convert(str(folder), quantization="float16")
    return folder


def time_ctranslate2(site: Site, work: Path) -> dict[str, float]:
    """Given its features and its language, which we have to work out."""
    import ctranslate2

    folder = convert_for_ctranslate2(work)
    window = torch.from_numpy(np.pad(speech(SECONDS), (0, MAX_JOB_SAMPLES - SECONDS * SAMPLE_RATE)))
    mels = LogMel(site.dimensions.mels, window.device)(window).T[None].contiguous().numpy()
    features = ctranslate2.StorageView.from_array(mels)
    tokens = SECONDS * TOKENS_A_SECOND
    lexicon = FixedLength(site.weights, tokens)
    options = {"beam_size": 1, "max_length": 2 * tokens, "suppress_tokens": [lexicon.end]}

    def time_with(compute_type: str) -> float:
        model = ctranslate2.models.Whisper(str(folder), "cuda", compute_type=compute_type)

        def generate() -> int:
            (result,) = model.generate(features, [lexicon.prompt("en")], **options)
            return len(result.sequences_ids[0])

        if generate() != tokens:
            raise SystemExit(f"CTranslate2 gave {generate()} tokens, not {tokens}")
        return median_ms(generate)

    return {f"CTranslate2 {kind}": time_with(kind) for kind in ("float16", "int8_float16")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("template", type=Path)
    parser.add_argument("work", type=lambda text: Path(text).absolute())
    parser.add_argument("--sms", type=int, help="confine this process to so many multiprocessors")
    arguments = parser.parse_args()

    # Keeps Triton from Hopper's own matrix instructions, which Orin lacks.
    os.environ["DISABLE_MMA_V3"] = "1"
    site = make_site(arguments.template, arguments.work, quantise=True)
    if arguments.sms:
        from torch.cuda.green_contexts import GreenContext

        global context  # It must outlive our graphs and buffers.
        context = GreenContext.create(num_sms=arguments.sms, device_id=0)
        context.set_context()
        torch.cuda.set_stream(context.Stream())
    print(torch.cuda.get_device_name(), f"{arguments.sms or 'all'} SMs, torch {torch.__version__}")

    cuda.prepare(site, ignore)
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    backend = cuda.load(site, ignore)
    ours = {"5 s": time_backend(backend, site)}
    print(f"Peak reserved by torch: {torch.cuda.max_memory_reserved() / MIB:.0f} MiB")
    ours["5 s, correct draft"] = time_backend(backend, site, draft=True)
    others = {f"{seconds} s": time_backend(backend, site, seconds) for seconds in (1, 15, 28)}
    others["4 sources of 5 s"] = time_backend(backend, site, sources=4)
    others["5 s, full window"] = time_backend(backend, site, full_window=True)
    others |= time_without_each_lever(site)
    for name, milliseconds in (ours | others).items():
        print(f"edged, {name:<32}{milliseconds:8.2f} ms")

    if arguments.sms:
        plain = make_site(arguments.template, arguments.work, quantise=False)
        milliseconds = time_backend(cuda.load(plain, ignore), plain, full_window=True)
        peers = {"float16 PyTorch in graphs, full window": milliseconds}
    else:
        peers = time_ctranslate2(site, arguments.work)
    for name, milliseconds in peers.items():
        print(f"{name:<39}{milliseconds:8.2f} ms")
    for name, milliseconds in ours.items():
        print(f"{name}: {min(peers.values()) / milliseconds:.1f} times the fastest peer")


if __name__ == "__main__":
    main()
