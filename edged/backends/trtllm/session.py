"""One TensorRT engine, checked against its bindings. `Session.run` itself checks nothing."""

import json
import mmap
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from edged.backends.trtllm.bindings import Bindings
from edged.backends.trtllm.recipe import ENGINE_FILE, Stack
from edged.errors import EdgedError, first_line
from edged.whisper.dimensions import AUDIO_POSITIONS, TEXT_POSITIONS

# What the bindings take for granted, by its place in the config.json beside an engine.
_MODE: dict[str, object] = {
    "pretrained_config.quantization.quant_algo": "W8A16",
    # Several ranks would share GPU memory through CUDA IPC, which Tegra lacks.
    "pretrained_config.mapping.world_size": 1,
    "build_config.speculative_decoding_mode": 1,  # None. Lookahead is 8.
    "build_config.max_batch_size": 1,
    "build_config.max_beam_width": 1,
    "build_config.plugin_config.paged_kv_cache": False,
    "build_config.plugin_config.remove_input_padding": False,
}
_MODES: dict[Stack, dict[str, object]] = {
    "encoder": _MODE,
    "decoder": _MODE
    | {
        "build_config.max_seq_len": TEXT_POSITIONS,
        "build_config.max_encoder_input_len": AUDIO_POSITIONS,
    },
}


class CheckedSession:
    def __init__(self, folder: Path, stack: Stack, bindings: Bindings, stream: int) -> None:
        """`folder` holds both engines. `stream` is a CUDA stream's handle."""
        self._folder = folder
        self._stack = stack
        self._bindings = bindings
        self._stream = stream
        self._declared: dict[str, tuple[int, ...]] | None = None
        self._check_mode()
        self._library = _import_library()
        self._session = self._deserialise()
        self._check_tensors()

    def run(self) -> None:
        """Enqueues the work. A CUDA fault surfaces here or at the next wait, as an exception."""
        if self._declared != self._bindings.declared:
            self._declare_shapes()
        if not self._session.run(self._bindings.inputs, self._bindings.outputs, self._stream):
            raise EdgedError(
                f"TensorRT could not run the {self._stack}; if that recurs, pass --backend cuda."
            )

    def _check_mode(self) -> None:
        config = json.loads((self._folder / self._stack / "config.json").read_bytes())
        for place, needed in _MODES[self._stack].items():
            found = config
            for key in place.split("."):
                found = found.get(key) if isinstance(found, dict) else None
            if found != needed:
                raise self._unfit(f"was built with {key} = {found}, not {needed}")

    def _deserialise(self) -> Any:
        # Mapped, since reading it would put a second copy of the weights in unified memory.
        with (
            (self._folder / self._stack / ENGINE_FILE).open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as serialised,
        ):
            try:
                return self._library.runtime.Session.from_serialized_engine(serialised)
            # How Session meets TensorRT's None, for the engine and for its context.
            except (AttributeError, AssertionError):
                raise EdgedError(
                    f"TensorRT could not load the {self._stack}; free some memory or, "
                    f"if TensorRT has changed, delete {self._folder} and run `edged build`."
                ) from None

    def _check_tensors(self) -> None:
        engine, ours = self._session.engine, self._bindings.inputs | self._bindings.outputs
        theirs = {engine.get_tensor_name(index) for index in range(engine.num_io_tensors)}
        if missing := ours.keys() - theirs:
            raise self._unfit(f"has no tensor {min(missing)}")
        if unknown := theirs - ours.keys():
            raise self._unfit(f"has an unknown tensor {min(unknown)}")
        for name, tensor in ours.items():
            dtype = engine.get_tensor_dtype(name)
            if dtype != self._library.torch_dtype_to_trt(tensor.dtype):
                raise self._unfit(f"has {name} as {dtype}, not {tensor.dtype}")

    def _declare_shapes(self) -> None:
        describe, engine = self._library.runtime.TensorInfo, self._session.engine
        inputs = [
            describe(name, engine.get_tensor_dtype(name), shape)
            for name, shape in self._bindings.input_shapes().items()
        ]
        try:
            outputs = self._session.infer_shapes(inputs)
        except (RuntimeError, ValueError) as error:
            raise self._unfit(f"refuses an input ({first_line(error)})") from None
        for output in outputs:
            theirs, ours = tuple(output.shape), tuple(self._bindings.outputs[output.name].shape)
            if theirs != ours:
                raise self._unfit(f"would write {output.name} as {theirs}, not {ours}")
        self._declared = dict(self._bindings.declared)

    def _unfit(self, fault: str) -> EdgedError:
        return EdgedError(
            f"The TensorRT-LLM {self._stack} {fault}; restore engines/trtllm.toml if it was "
            f"edited, delete {self._folder} and run `edged build`."
        )


def _import_library() -> ModuleType:
    try:
        # It prints a banner, and sends its later logs to whatever standard output is now.
        with redirect_stdout(sys.stderr):
            import tensorrt_llm.runtime
    except Exception as error:  # It imports dozens of packages and loads native libraries.
        raise EdgedError(
            f"TensorRT-LLM cannot be imported ({first_line(error)}); "
            "see docs/troubleshooting.md, or pass --backend cuda."
        ) from None
    library: ModuleType = tensorrt_llm
    return library
