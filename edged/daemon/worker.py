"""The engine worker: the one process that holds the model. It speaks the messages of `jobs`."""

import gc
import sys
import time

from edged.build.builder import Builder
from edged.build.selection import select
from edged.channel import Channel, connect_to_parent
from edged.engine.failures import explain, explain_no_translation
from edged.engine.recipes import backend_recipes
from edged.errors import EdgedError
from edged.jobs import Batch, Done, EngineRequest, Failed, Progress, Ready


class _CancelledError(Exception):
    pass


def serve(link: Channel) -> None:
    request: EngineRequest = link.receive()
    selection = select(request)
    builder = Builder(request.state_dir, selection, link.send)
    if request.translate and not (dimensions := builder.dimensions()).can_translate:
        raise EdgedError(explain_no_translation(selection.model, dimensions.is_multilingual))
    site = builder.fastest()
    link.send(Progress(f"Loading {selection.model}"))

    # Not before the build, whose own processes need the memory.
    from edged.backends.loading import load_transcriber

    def poll() -> None:
        # While a batch runs, the only thing that the supervisor sends is Cancel.
        if link.has_message():
            raise _CancelledError

    transcriber = load_transcriber(site, poll, request.full_window)
    # Nothing loaded so far will die, and searching it for cycles would stall some later final.
    gc.freeze()
    plan, note = site.plan, selection.note
    if site.kernels != (best := backend_recipes()[plan.backend].kernels[0]):
        note = f"The {best} kernels failed their check, so this is slower; run `edged doctor`."
    link.send(
        Ready(
            backend=plan.backend,
            model=selection.model,
            languages=tuple(transcriber.lexicon.languages),
            batch=plan.batch,
            kernels=site.kernels,
            planned_mib=plan.total_mib,
            note=note,
            can_translate=site.dimensions.can_translate,
            can_time_words=transcriber.can_time_words,
        )
    )
    while True:
        message = link.receive()
        if isinstance(message, Batch):
            started = time.perf_counter()
            try:
                transcripts = transcriber.transcribe(message.jobs)
            except _CancelledError:
                transcripts = None
            link.send(Done(transcripts, time.perf_counter() - started))


def main() -> None:
    link = connect_to_parent()
    try:
        serve(link)
    except (EOFError, ConnectionError):
        pass
    except Exception as error:
        # A CUDA fault poisons the process for good, so every failure ends it.
        link.send(Failed(explain(error)))
        sys.exit(1)


if __name__ == "__main__":
    main()
