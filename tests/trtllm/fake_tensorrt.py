"""What TensorRT-LLM's real Python source needs beneath it, to run with no GPU and no binaries."""

import ctypes
import dataclasses
import enum
import importlib.machinery
import json
import math
import os
import sys
from unittest.mock import MagicMock

import torch
from torch.overrides import TorchFunctionMode

from tests.trtllm.stand_in import pretend

ABSENT = (
    *("tensorrt_llm.bindings", "tensorrt_llm.hlapi", "tensorrt_llm.tools", "cuda", "datasets"),
    *("h5py", "lark", "mpi4py", "onnx", "pandas", "PIL", "pulp", "requests"),
    *("sentencepiece", "transformers", "yaml"),
)
# Each is named as in torch, and has TensorRT's own name as an alias.
_OURS = ("float16", "float32", "bfloat16", "fp8", "int8", "int32", "int64", "bool")
_THEIRS = ("HALF", "FLOAT", "BF16", "FP8", "INT8", "INT32", "INT64", "BOOL")
DataType = enum.Enum("DataType", list(zip(_OURS + _THEIRS, _OURS * 2, strict=True)))

executions = []
"""For each run of an engine, what was bound to each of its tensors."""


class Engine:
    """Made from JSON: each input's dtype and least and greatest shape, and each output's dtype."""

    streamable_weights_size = device_memory_size_v2 = 0
    num_optimization_profiles = 1
    create_engine_inspector = MagicMock()

    def __init__(self, serialised):
        described = json.loads(bytes(serialised))
        self.inputs, self.outputs = described["inputs"], described["outputs"]
        self.tensors = self.inputs | self.outputs
        self.num_io_tensors = len(self.tensors)

    def get_tensor_name(self, index):
        return list(self.tensors)[index]

    def get_tensor_mode(self, name):
        modes = sys.modules["tensorrt"].TensorIOMode
        return modes.INPUT if name in self.inputs else modes.OUTPUT

    def get_tensor_dtype(self, name):
        return DataType[self.tensors[name][0]]

    def create_execution_context(self):
        return Context(self)

    create_execution_context_without_device_memory = create_execution_context


class Context:
    nvtx_verbosity = None
    set_optimization_profile_async = set_device_memory = MagicMock()

    def __init__(self, engine):
        self.engine = engine
        self.shapes = {name: shape for name, (_, shape) in engine.outputs.items()}
        self.addresses = {}
        self.get_tensor_address = self.addresses.get
        self.set_tensor_address = self.addresses.__setitem__

    def get_tensor_shape(self, name):
        return self.shapes.get(name.replace("present", "past"), [-1])

    def set_input_shape(self, name, shape):
        _, least, greatest = self.engine.inputs[name]
        assert all(a <= b <= c for a, b, c in zip(least, shape, greatest, strict=True)), name
        self.shapes[name] = list(shape)
        return True

    def execute_async_v3(self, stream):
        executions.append({name: self._describe(name) for name in self.engine.tensors})
        return True

    def _describe(self, name):
        """Integers are read through the bare pointer, as TensorRT would read them."""
        address, shape = self.addresses[name], self.get_tensor_shape(name)
        assert address, name
        dtype = getattr(torch, self.engine.tensors[name][0])
        values = None
        # The contents of encoder_max_input_length are never set, and never read.
        if not dtype.is_floating_point and name != "encoder_max_input_length":
            memory = bytearray(ctypes.string_at(address, math.prod(shape) * dtype.itemsize))
            values = torch.frombuffer(memory, dtype=dtype).tolist()
        is_cache = "present" in name
        in_place = is_cache and address == self.addresses[name.replace("present", "past")]
        return {"shape": shape, "values": values, "in_place": in_place}


class OnCpu(TorchFunctionMode):
    """Whatever is put on a GPU stays on the CPU."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        is_move = function is torch.Tensor.to and str(arguments[-1]).startswith("cuda")
        if is_move or function is torch.Tensor.cuda:
            return arguments[0]
        options = dict(options or {})
        if "device" in options:
            options["device"] = "cpu"
        return function(*arguments, **options)


class _AbsentModules:
    def find_spec(self, name, path, target=None):
        if any(f"{name}.".startswith(f"{absent}.") for absent in ABSENT):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return MagicMock(__path__=[])

    def exec_module(self, module):
        pass


class _StrEnum(str, enum.Enum):
    __str__ = str.__str__

    def _generate_next_value_(name, *_):
        return name


def install(checkout):
    """Changes this process for good, so that it can import tensorrt_llm from `checkout`."""
    os.environ["TRT_LLM_NO_LIB_INIT"] = "1"
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(checkout))
    sys.meta_path.insert(0, _AbsentModules())
    sys.modules["strenum"] = MagicMock(StrEnum=_StrEnum, LowercaseStrEnum=_StrEnum)
    sys.modules["huggingface_hub"] = MagicMock()  # Before 1.0, it needs the real requests.
    sys.modules["psutil"] = MagicMock()
    sys.modules["psutil"].Process().memory_info().rss = 0
    tensorrt = MagicMock(__version__="10.3.0", DataType=DataType, **DataType.__members__)
    tensorrt.ITimingCache = MagicMock
    tensorrt.ICudaEngine = Engine
    tensorrt.Runtime().deserialize_cuda_engine = Engine
    sys.modules["tensorrt"] = tensorrt

    pretend.gpu(setattr)
    torch.cuda.get_device_capability = lambda *_: (8, 7)
    torch.cuda.get_device_name = lambda *_: "Orin"
    torch.cuda.device_count = lambda: 1
    torch.cuda.current_device = torch.cuda.set_device = torch.cuda.nvtx = MagicMock()

    def dataclass(cls=None, /, strict=dataclasses.dataclass, **options):
        """As in Python 3.10, which allows a LoraConfig as a default value."""
        is_default = getattr(cls, "__name__", "") == "LoraConfig"
        return strict(cls, **options, **({"unsafe_hash": True} if is_default else {}))

    dataclasses.dataclass = dataclass
